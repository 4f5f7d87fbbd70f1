"""Who had which device, and when."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.book.facts import AsOf, CutOff, Facts, day_numbers, with_values
from shamba_featurestore.store import Store

ASSIGNMENTS = Facts.define(
    "assignment_history",
    ("device", "start"),
    device=pa.string(),
    customer=pa.string(),
    start=pa.date32(),
    end=pa.date32(),
)

EARLIEST, LATEST = -(2**20), 2**20
"""Day numbers that stand for "since ever" and "for ever"."""


def read_assignments(store: Store, as_of: AsOf = None, *, cut_off: CutOff = None) -> pa.Table:
    """Give `device`, `customer`, `start` and `end`, sorted, with no two periods overlapping.

    A period includes its start and excludes its end; null means open. One with no end of its own
    ends when the device goes to its next customer.
    """
    rows = ASSIGNMENTS.read(store, as_of, cut_off=cut_off)
    if as_of is not None:
        # Imported history holds repossessions that nobody could have known of yet.
        today = store.calendar.day_of(as_of) if isinstance(as_of, datetime) else as_of
        unforeseen = pc.and_(rows["assumed"], pc.greater(rows["end"], today))
        rows = with_values(rows, end=pc.if_else(unforeseen, None, rows["end"]))
    rows = in_sequence(rows)
    rows = with_values(rows, end=pc.min_element_wise(rows["end"], rows["next_start"]))
    return rows.select(["device", "customer", "start", "end"])


def in_sequence(rows: pa.Table) -> pa.Table:
    """Sort periods, drop the empty ones, and add the `next_start` on the same device."""
    rows = rows.filter(pc.not_equal(rows["start"], rows["end"]).fill_null(True))
    rows = with_values(rows, first=day_numbers(rows["start"], null=EARLIEST))
    rows = rows.sort_by([("device", "ascending"), ("first", "ascending")]).drop_columns("first")
    following = np.arange(1, len(rows) + 1)
    below = rows.select(["device", "start"]).take(pa.array(following, mask=following == len(rows)))
    same_device = pc.equal(rows["device"], below["device"])
    return with_values(rows, next_start=pc.if_else(same_device, below["start"], None))


def owners(assignments: pa.Table, devices: pa.Array, days: pa.Array) -> pa.Array:
    """Give the customer who had each device on each day, or null if nobody did."""
    found = period_holding(assignments, "device", devices, days)
    return assignments["customer"].combine_chunks().take(pa.array(found, mask=found < 0))


def period_holding(periods: pa.Table, by: str, ids: pa.Array, days: pa.Array) -> NDArray[np.int64]:
    """Find for each id and day a row of `periods` (`by`, `start`, `end`) that holds it, or -1."""
    if not len(periods):
        return np.full(len(ids), -1)
    known = pc.unique(periods[by])

    def on_one_line(of: pa.Array, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        code = np.asarray(pc.index_in(of.cast(pa.string()), known).fill_null(-1), np.int64)
        return np.asarray(code * 4 * LATEST + numbers)

    starts = on_one_line(periods[by], day_numbers(periods["start"], null=EARLIEST))
    ends = on_one_line(periods[by], day_numbers(periods["end"], null=LATEST))
    points = on_one_line(ids, day_numbers(days, null=LATEST))
    order = np.argsort(starts, kind="stable")
    # Of the periods begun by a day, the one that reaches furthest holds it if any does.
    reach = np.maximum.accumulate(ends[order])
    furthest = np.maximum.accumulate(np.where(ends[order] == reach, np.arange(len(order)), 0))
    begun = np.searchsorted(starts[order], points, side="right") - 1
    return np.where((begun >= 0) & (points < reach[begun]), order[furthest[begun]], -1)
