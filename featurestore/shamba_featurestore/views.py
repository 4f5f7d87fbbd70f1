"""The views that `shamba sql` and `Store.sql` offer."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from shamba_featurestore import duck, rejects
from shamba_featurestore.book.views import BOOK_VIEWS
from shamba_featurestore.days import require_days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features import backfill
from shamba_featurestore.readings import readings_table
from shamba_featurestore.resolution import resolved_sql
from shamba_featurestore.scores import SCORES, SHADOW_SCORES, latest_scores, with_status
from shamba_featurestore.store import Store

_ATTEMPTS = 3


@dataclass(frozen=True)
class View:
    """`source` gives an Arrow table or dataset, and `sql` the query over it, given its name."""

    meaning: str
    source: Callable[[Store], object]
    sql: Callable[[Store, str], str] = lambda _, source: f"select * from {source}"


def _latest_days_sql(_: Store, source: str) -> str:
    return f"""
        select * exclude (tensor, readings_version, stored_at) from {source}
        semi join (select device, day, max(stored_at) as stored_at from {source} group by all)
        using (device, day, stored_at)
    """


VIEWS = {
    "readings": View(
        "One row per device and time, as now known",
        lambda store: readings_table(store).dataset(),
        lambda store, source: resolved_sql(source, list(store.settings.channels)),
    ),
    "reading_history": View(
        "Every stored row, with the values that were superseded",
        lambda store: readings_table(store).dataset(),
    ),
    "device_days": View(
        "The latest revision of every closed day",
        lambda store: require_days(store).dataset(),
        _latest_days_sql,
    ),
    "day_history": View(
        "Every revision of every closed day",
        lambda store: require_days(store).dataset(),
        lambda _, source: f"select * exclude (tensor) from {source}",
    ),
    "scores": View(
        "The latest score of each customer",
        lambda store: with_status(latest_scores(store), store.today(), store.settings),
    ),
    "score_history": View(
        "Every score, served from its `stored_at`", lambda store: store.table(SCORES).dataset()
    ),
    "shadow_scores": View(
        "What each shadow model last said of each customer",
        lambda store: store.table(SHADOW_SCORES).dataset(),
        lambda _, source: (
            f"select distinct on (model, customer) * from {source} order by stored_at desc"
        ),
    ),
    "rejects": View(
        "What was set aside, and why",
        lambda store: store.table(rejects.REJECTS).dataset(),
        lambda _, source: rejects.distinct_sql(source),
    ),
    "user_features": View(
        "Your own day features, as last backfilled",
        lambda store: store.table(backfill.VALUES).dataset(),
        backfill.wide_sql,
    ),
    **{name: View(*view) for name, view in BOOK_VIEWS.items()},
}


def run_query(store: Store, query: str) -> pa.Table:
    """Run a user's query. Only the views that it mentions are opened."""
    words = set(re.findall(r"\w+", query.lower()))
    lists_them = bool(words & {"show", "information_schema", "duckdb_views"})
    names = [name for name in VIEWS if lists_them or name in words]
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return _run(store, query, names)
        except (duckdb.Error, OSError) as error:
            # Upkeep may sweep a merged file away in mid-query; its rows are in the next version.
            swept = "Failed to open local file" in str(error) or "Path does not exist" in str(error)
            if not (swept and attempts_left):
                raise ShambaError(_explain(error)) from error
    raise AssertionError("the last attempt returns or raises")


def _run(store: Store, query: str, names: list[str]) -> pa.Table:
    with duck.connect() as connection:
        for name in names:
            view, source = VIEWS[name], f"_{name}"
            connection.register(source, view.source(store))
            connection.execute(f"create view {name} as {view.sql(store, source)}")
        result = connection.sql(query)
        return pa.table({}) if result is None else result.to_arrow_table()


def _explain(error: Exception) -> str:
    if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
        return f"{str(error).splitlines()[0]} The views are: {', '.join(VIEWS)}."
    return f"The query failed. {error}"
