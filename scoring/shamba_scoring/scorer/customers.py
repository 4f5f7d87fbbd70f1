"""Work out customers' scores from their days, and find which of them have changed."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.assignments import owners
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.scores import SCORES
from shamba_scoring.scorer.day_scores import RECENT, DayScores

# Below this, two probabilities differ only in the order in which their days were summed.
_SAME = 1e-9


def work_out(
    store: Store, day_scores: DayScores | None, customers: pa.Array, assignments: pa.Table
) -> pa.Table:
    """Give a score for every customer, in their order. Too few days give no probability."""
    rows = pa.table({"customer": customers})
    if day_scores is not None:
        found = _from_recent_days_first(store, day_scores, customers, assignments)
        rows = found.take(pc.index_in(customers, found["customer"]))
        enough = pc.greater_equal(rows["days_used"], store.settings.min_days)
        withheld = ("probability", "low", "high", "reasons")
        rows = with_values(
            rows,
            customer=customers,
            model=day_scores.model.manifest.id,
            **{name: pc.if_else(enough, rows[name], None) for name in withheld},
        )
    rows = SCORES.conform(rows)
    no_reasons = pa.scalar([], rows["reasons"].type)
    return with_values(
        rows,
        days_used=rows["days_used"].fill_null(0),
        reasons=rows["reasons"].fill_null(no_reasons),
    )


def changes(
    scores: pa.Table, before: pa.Table, earliest_new_day: pa.Array, otherwise: str
) -> pa.Table:
    """Keep the scores that differ from what is being served, and say why each does.

    `earliest_new_day` is null for a customer none of whose days changed.
    """
    found = pc.index_in(scores["customer"], before["customer"])
    before = before.take(found)
    new_model = _differs(scores["model"], before["model"])
    moved = pc.greater(pc.abs(pc.subtract(scores["probability"], before["probability"])), _SAME)
    changed = found.is_null()
    for difference in (
        new_model,
        pc.coalesce(moved, _differs(scores["probability"], before["probability"])),
        _differs(scores["days_used"], before["days_used"]),
        _differs(scores["last_day"], before["last_day"]),
    ):
        changed = pc.or_(changed, difference)

    late = pc.less_equal(earliest_new_day, before["last_day"]).fill_null(False)
    by_days = pc.if_else(late, "late_data", "new_days")
    cause = pc.if_else(earliest_new_day.is_valid(), by_days, otherwise)
    return with_values(scores, cause=pc.if_else(new_model, "model", cause)).filter(changed)


def _from_recent_days_first(
    store: Store, day_scores: DayScores, customers: pa.Array, assignments: pa.Table
) -> pa.Table:
    recently = store.today() - RECENT
    recent = _from_days(store, day_scores, customers, assignments, day_scores.first_recent_day())
    recent = recent.filter(pc.field("last_day") >= recently)
    silent = customers.filter(pc.invert(pc.is_in(customers, recent["customer"])))
    if len(silent) == 0:
        return recent
    return pa.concat_tables([recent, _from_days(store, day_scores, silent, assignments, None)])


def _from_days(
    store: Store,
    day_scores: DayScores,
    customers: pa.Array,
    assignments: pa.Table,
    first_day: date | None,
) -> pa.Table:
    theirs = assignments.filter(pc.field("customer").isin(customers))
    days = day_scores.usable(theirs["device"], first_day)
    days = days.append_column("customer", owners(theirs, days["device"], days["day"]))
    return day_scores.model.score_customers(store, days.filter(days["customer"].is_valid()))


def _differs(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> pa.ChunkedArray:
    """Compare, counting null as a value."""
    return pc.coalesce(pc.not_equal(ours, theirs), pc.xor(ours.is_null(), theirs.is_null()))
