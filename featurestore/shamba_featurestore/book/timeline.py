"""Replay loans event by event, all at once. Every arrears figure and label comes from here.

An account is one loan seen up to one day, with what was known at one moment. Each event leaves
the account in a state that lasts until the next, so a figure for any day needs no loop over days.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shamba_featurestore.book.assignments import EARLIEST, LATEST
from shamba_featurestore.book.facts import NEVER
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.loans import Schedules
from shamba_featurestore.ordering import Index

Measure = Literal["days_unpaid", "days_past_due"]


@dataclass(frozen=True)
class Timeline:
    """One row per event. Its state holds at the end of each day from `day` up to `until`."""

    account: Index
    loan: Index
    """Each account's position in the ledger's `loans`."""
    first: Index
    """The row of each account's first event. Accounts with no loan yet have no rows."""
    last: Index
    is_plan: np.ndarray
    plan: Index
    day: Index
    until: Index
    financed: Index
    paid: Index
    """Cents so far, leaving out the deposit."""
    paid_before_plan: Index
    last_paid: Index
    schedules: Schedules
    oldest_due: Index
    """The day of the oldest instalment that is not paid in full."""
    unpaid_from: Index
    """The first day of the present or coming run of unpaid days."""

    def zero_day(self, measure: Measure) -> Index:
        """Give the day at whose end a measure is 0. It grows by one with each day after."""
        return self.oldest_due if measure == "days_past_due" else self.unpaid_from - 1

    def at_end(self, measure: Measure) -> Index:
        """Give a measure on the last day of each event's state; 0 if that lasted no whole day."""
        late = np.maximum(self.until - 1 - self.zero_day(measure), 0)
        return np.where(self.until > self.day, late, 0)

    @property
    def unpaid_days(self) -> Index:
        """Count the unpaid days while each event's state lasted."""
        return np.maximum(self.until - np.maximum(self.day, self.unpaid_from), 0)

    def each(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce the events' values to one for each account."""
        return combine.reduceat(values, self.first) if len(values) else values


def replay(
    ledger: Ledger, loans: Index, until: Index, known: Index, *, hindsight: bool = False
) -> Timeline:
    """Replay each loan's events before its `until` day, as known at its `known` microsecond.

    With `hindsight`, late payments and corrections count too, but a rescheduling still only if
    it was known in time: backdating one cannot undo arrears.
    """
    account, event = _events(ledger, loans, until, known, hindsight)
    terms = ledger.terms
    opens = np.diff(account, prepend=-1) != 0
    first = np.flatnonzero(opens)
    last = np.flatnonzero(np.diff(account, append=-1))
    opening = _latest(opens)
    is_plan = ledger.plan[event] >= 0
    plan_row = _latest(is_plan)
    plan = ledger.plan[event[plan_row]]

    day = np.maximum(ledger.day[event], ledger.day[event[opening]])  # paying early buys no days
    next_day = np.roll(day, -1)
    next_day[last] = until[account[last]]

    received = np.cumsum(ledger.cents[event])
    paid = np.maximum(received - received[opening] - terms.deposit[plan[opening]], 0)
    financed = terms.financed[plan[_latest(terms.financed[plan] > 0)]]
    paid_off = paid >= financed
    paid_on_plan = np.maximum(np.minimum(paid, financed) - paid[plan_row], 0)
    is_paygo, instalment = terms.is_paygo[plan], terms.instalment[plan]
    every_days, first_due = terms.every_days[plan], terms.first_due[plan]

    # A payment buys days from its own day or from the end of those already bought, whichever is
    # later. Unrolled, that is the days bought so far plus a running maximum.
    bought = np.where(is_plan, 0, np.diff(paid_on_plan * every_days // instalment, prepend=0))
    bought_so_far = np.cumsum(bought)
    bought_so_far -= bought_so_far[opening]
    buys_from = np.where(is_plan, np.maximum(day, first_due), np.where(bought > 0, day, EARLIEST))
    covered_until = bought_so_far + _running_max(buys_from - (bought_so_far - bought), account)

    # Pay-as-you-go is paid in advance, from when the days in hand run out; instalments in arrear.
    is_dated = first_due > EARLIEST
    unless_dated = np.where(is_paygo, covered_until[plan_row], day[plan_row])
    schedules = Schedules(
        anchor=np.where(is_dated, first_due, unless_dated),
        days=every_days,
        months=terms.every_months[plan],
        skip=(~is_dated & ~is_paygo).astype(np.int64),
    )
    oldest_due = schedules.due_day(paid_on_plan // instalment)
    last_paid = _running_max(np.where(is_plan, EARLIEST, ledger.day[event]), account)
    unpaid_from = np.where(is_paygo, covered_until, np.maximum(oldest_due, last_paid + 1))
    return Timeline(
        account=account,
        loan=loans[account[first]],
        first=first,
        last=last,
        is_plan=is_plan,
        plan=plan,
        day=day,
        until=next_day,
        financed=financed,
        paid=paid,
        paid_before_plan=paid[plan_row],
        last_paid=last_paid,
        schedules=schedules,
        oldest_due=np.where(paid_off, LATEST, oldest_due),
        unpaid_from=np.where(paid_off, LATEST, unpaid_from),
    )


def replay_all(
    ledger: Ledger, loans: Index, until: int, known: int, *, hindsight: bool = False
) -> Iterator[Timeline]:
    """Replay loans up to one day and moment, a batch at a time."""
    for batch in ledger.batches(loans):
        limits = (np.full(len(batch), limit) for limit in (until, known))
        yield replay(ledger, loans[batch], *limits, hindsight=hindsight)


def _events(
    ledger: Ledger, loans: Index, until: Index, known: Index, hindsight: bool
) -> tuple[Index, Index]:
    """List each account's events: a position in `loans`, and a position in the ledger."""
    account, event = ledger.events_before(loans, until)
    plan = ledger.plan[event]
    opens_loan = (plan >= 0) & ledger.terms.is_first[plan]
    moment = known[account]
    if hindsight:
        moment = np.where((plan < 0) | opens_loan, NEVER - 1, moment)
    counts_now = (ledger.known[event] <= moment) & (moment < ledger.replaced[event])
    has_loan = np.bincount(account[counts_now & opens_loan], minlength=len(loans)) > 0
    counts_now &= has_loan[account]
    return account[counts_now], event[counts_now]


def _latest(marked: np.ndarray) -> Index:
    """Give, for each row, the latest marked row up to it."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))


def _running_max(days: Index, account: Index) -> Index:
    """Take a running maximum that starts anew with each account."""
    lift = account << 32
    return np.asarray(np.maximum.accumulate(days + lift) - lift)
