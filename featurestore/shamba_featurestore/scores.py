"""The scores table, to which every change of a customer's score is appended, and their status."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import EPOCH, TIMESTAMP, from_micros, to_micros
from shamba_featurestore.ordering import integers, last_of_each
from shamba_featurestore.selection import one_of, select
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_featurestore.tables import TableSpec

Status = Literal["ok", "stale", "not_enough_data", "no_model"]

# `stored_at` is the moment from which a row was served. `probability` is null until the customer
# has enough days, and `model` is null while no model is live.
SCORES = TableSpec(
    "scores",
    pa.schema(
        {
            "customer": pa.string(),
            "probability": pa.float64(),
            "low": pa.float64(),
            "high": pa.float64(),
            "days_used": pa.int32(),
            "last_day": pa.date32(),
            "model": pa.string(),
            "reasons": pa.list_(pa.struct({"text": pa.string(), "effect": pa.float64()})),
            "cause": pa.string(),
        }
    ),
    sort_by=("customer",),
    rows_per_group=4096,
)
SHADOW_SCORES = replace(SCORES, name="shadow_scores", sort_by=("model", "customer"))
# Each customer's row as it was being served at `through`, so that nobody need read further back.
_CARRIED = replace(
    SCORES,
    name="carried_scores",
    schema=SCORES.schema.append(pa.field("served_at", TIMESTAMP)).append(
        pa.field("through", TIMESTAMP)
    ),
)
# Far enough back to serve the look at a week ago, which gives a score its trend.
_CARRIED_FROM = timedelta(days=8)


def latest_scores(
    store: Store,
    *,
    customers: Sequence[str] | pa.Array | None = None,
    at: datetime | None = None,
    columns: Sequence[str] | None = None,
    shadow: str | None = None,
) -> pa.Table:
    """Give each customer's current row, or the one that was being served at a moment.

    With the id of a `shadow` model, give what that model says instead.
    """
    theirs = select() if customers is None else one_of("customer", customers)
    spec, where = SCORES, select(version=at) & theirs
    if shadow is not None:
        spec, where = SHADOW_SCORES, where & (pc.field("model") == shadow)
    wanted = columns and list(dict.fromkeys(["customer", *columns, "stored_at"]))
    found = spec.stored_schema.empty_table().select(wanted or spec.stored_schema.names)
    if shadow is None:
        found, through = _carried(store, found.column_names, theirs, at)
        where &= pc.field("stored_at") > through
    # A file at a time, so that memory follows the customers and not the length of their history.
    pending: list[pa.Table] = []
    for rows in store.table(spec).scan(wanted, where):
        pending.append(rows)
        if sum(map(len, pending)) > spec.rows_per_file + len(found):
            found, pending = _latest([found, *pending]), []
    return _latest([found, *pending])


def carry_forward(store: Store) -> None:
    """Sum up the older history. The caller holds the scores' lock."""
    scores, table = store.table(SCORES), store.table(_CARRIED)
    # Only the rows up to the table's version are sure never to be joined by others.
    through = min(store.calendar.start_of(store.today() - _CARRIED_FROM), scores.version())
    has_older = any(file.stored[0] <= through for file in scores.files())
    if not has_older or to_micros(through) <= (table.mark("through") or 0):
        return
    rows = latest_scores(store, at=through).rename_columns({"stored_at": "served_at"})
    rows = rows.append_column("through", pa.repeat(pa.scalar(through, TIMESTAMP), len(rows)))
    table.append(rows, marks={"through": to_micros(through)})
    table.rewrite(lambda kept: kept.filter(pc.field("through") == through))


def status_of(
    *,
    model: str | None,
    probability: float | None,
    last_day: date | None,
    today: date,
    settings: Settings,
) -> Status:
    """Say how far a score can be relied on today. Silence changes this, never the probability."""
    if model is None:
        return "no_model"
    if probability is None or last_day is None:
        return "not_enough_data"
    return "stale" if last_day < freshest_needed(today, settings) else "ok"


def with_status(scores: pa.Table, today: date, settings: Settings) -> pa.Table:
    """Add each row's status."""
    # Rows differ in few ways that matter, so the rule is asked once for each.
    rows = scores.select(["model", "probability", "last_day"])
    ways = integers(rows["last_day"]) * 4
    ways += np.asarray(rows["model"].is_null()) * 2 + np.asarray(rows["probability"].is_null())
    _, examples, way = np.unique(ways, return_index=True, return_inverse=True)
    found = [
        status_of(**r, today=today, settings=settings) for r in rows.take(examples).to_pylist()
    ]
    return scores.append_column("status", pa.array(found, pa.string()).take(way))


def freshest_needed(today: date, settings: Settings) -> date:
    """Give the earliest last day of a score that is not stale. Today is open, so cannot count."""
    return today - timedelta(days=settings.stale_after_days)


def _carried(
    store: Store, columns: list[str], theirs: pc.Expression, at: datetime | None
) -> tuple[pa.Table, datetime]:
    """Give rows that stand for all history up to a moment no later than `at`, and that moment."""
    table = store.table(_CARRIED)
    # Only the latest summary is sure to be whole. Any other is on its way out.
    latest = from_micros(table.mark("through") or 0)
    where = theirs & (pc.field("through") == latest) & pc.scalar(at is None or latest <= at)
    names = ["served_at" if name == "stored_at" else name for name in columns]
    rows = table.read([*names, "through"], where)
    through = pc.max(rows["through"]).as_py() or EPOCH
    return rows.select(names).rename_columns(columns), through


def _latest(parts: Sequence[pa.Table]) -> pa.Table:
    return last_of_each(pa.concat_tables(parts), by=["customer"], order=["stored_at"])
