"""When pay-as-you-go pumps were locked, by the book: the days that nobody had paid for."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.book.assignments import period_holding
from shamba_featurestore.book.facts import AsOf, CutOff, dates, known_by
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.timeline import Timeline, replay_all
from shamba_featurestore.calendar import day_number
from shamba_featurestore.ordering import Index
from shamba_featurestore.store import Store


def lock_periods(
    store: Store,
    customers: Collection[str] | None = None,
    as_of: AsOf = None,
    *,
    cut_off: CutOff = None,
) -> pa.Table:
    """Give `customer`, `loan`, `start` and `end` (excluded) of each lock-out before `as_of`.

    By default they run to the end of today.
    """
    ledger = Ledger.read(store, customers, cut_off=cut_off)
    stop = store.calendar.day_of(as_of) if isinstance(as_of, datetime) else as_of
    stop = stop or store.today() + timedelta(days=1)
    return periods_in(ledger, np.arange(len(ledger.loans)), stop, known_by(store, as_of))


def periods_in(ledger: Ledger, loans: Index, as_of: date, known: int) -> pa.Table:
    """As `lock_periods`, for some positions in the `loans` of a ledger that is already loaded."""
    lines = replay_all(ledger, loans, day_number(as_of), known)
    return pa.concat_tables(_periods(ledger, line) for line in lines)


def locked_on(periods: pa.Table, customers: pa.Array, days: pa.Array) -> NDArray[np.bool_]:
    """Say whether any loan of each customer was locked on each day."""
    return period_holding(periods, "customer", customers, days) >= 0


def unpaid_spells(line: Timeline) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Give the rows with unpaid days, and mark those that begin a spell."""
    rows = np.flatnonzero(line.unpaid_days)
    start, account = line.until[rows] - line.unpaid_days[rows], line.account[rows]
    begins = np.ones(len(rows), bool)
    begins[1:] = (account[1:] != account[:-1]) | (start[1:] > line.until[rows[:-1]])
    return rows, begins


def _periods(ledger: Ledger, line: Timeline) -> pa.Table:
    rows, begins = unpaid_spells(line)
    is_paygo = ledger.terms.is_paygo[line.plan[rows]]
    first, last = rows[begins & is_paygo], rows[np.roll(begins, -1) & is_paygo]
    return (
        ledger.plans.select(["customer", "loan"])
        .take(line.plan[first])
        .append_column("start", dates((line.until - line.unpaid_days)[first]))
        .append_column("end", dates(line.until[last]))
    )
