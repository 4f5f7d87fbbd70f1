"""The loans as they stand now, held so that one customer's need no read."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.facts import NEVER, dates, known_by
from shamba_featurestore.book.ledger import Ledger
from shamba_featurestore.book.locks import periods_in
from shamba_featurestore.book.money import amounts
from shamba_featurestore.book.standing import standing_in
from shamba_featurestore.calendar import day_from_number, day_number
from shamba_featurestore.ordering import Index, integers
from shamba_scoring.documented import documented
from shamba_scoring.portfolio.rows import records, rows_of

_WEEKS_SHOWN = 26


@documented
@dataclass(frozen=True)
class Loan:
    """A loan as it will stand tonight if nothing more is paid."""

    loan: str
    kind: Literal["paygo", "instalment"]
    start: date
    state: Literal["open", "paid_off", "written_off"]
    financed: Decimal
    paid: Decimal
    arrears: Decimal
    outstanding: Decimal
    days_past_due: int
    """The age of the oldest instalment not paid in full."""
    days_unpaid: int
    locked: bool
    """True for a pay-as-you-go loan with no days in hand."""
    last_paid: date | None


@dataclass(frozen=True)
class Payment:
    """Money received on a day, or in the week that starts on it."""

    day: date
    amount: Decimal


@dataclass(frozen=True)
class LockOut:
    """Days that nobody had paid for, leaving out `end`."""

    start: date
    end: date


class Loans:
    """A ledger, and its standing at the end of one day."""

    def __init__(self, ledger: Ledger, store: Store) -> None:
        self._ledger = ledger
        self._tomorrow = store.today() + timedelta(days=1)
        self._known = known_by(store, self._tomorrow)
        self.standing = standing_in(ledger, self._tomorrow, self._known)

    @classmethod
    def read(cls, store: Store, customers: Collection[str]) -> Self:
        return cls(Ledger.read(store, customers), store)

    def of(self, customer: str) -> list[Loan]:
        return records(Loan, rows_of(self.standing, customer).sort_by("start"))

    def payments(self, customer: str) -> list[Payment]:
        """Give a customer's payments, oldest first."""
        loans = self._positions(customer)
        _, events = self._ledger.events_before(
            loans, np.full(len(loans), day_number(self._tomorrow))
        )
        events = self._payments_among(events)
        return _as_payments(self._ledger.day[events], self._ledger.cents[events])

    def lock_outs(self, customer: str) -> list[LockOut]:
        periods = periods_in(self._ledger, self._positions(customer), self._tomorrow, self._known)
        return records(LockOut, periods)

    @cached_property
    def paid_through(self) -> date | None:
        """The last day with a payment. After it, unpaid may only mean not yet imported."""
        days = self._ledger.day[self._all_payments]
        return day_from_number(int(days.max())) if len(days) else None

    @cached_property
    def weekly_collections(self) -> list[Payment]:
        """The money received in each of the last half year's weeks, from Monday."""
        if self.paid_through is None:
            return []
        monday = day_number(self.paid_through) - self.paid_through.weekday()
        starts = monday + 7 * np.arange(1 - _WEEKS_SHOWN, 1)
        week = (self._ledger.day[self._all_payments] - starts[0]) // 7
        totals = np.zeros(_WEEKS_SHOWN, np.int64)
        np.add.at(totals, week[week >= 0], self._ledger.cents[self._all_payments][week >= 0])
        first = max(int(week.min()), 0)
        return _as_payments(starts[first:], totals[first:])

    @cached_property
    def _all_payments(self) -> Index:
        return self._payments_among(np.flatnonzero(self._ledger.day < day_number(self._tomorrow)))

    def _payments_among(self, events: Index) -> Index:
        standing = (self._ledger.plan[events] < 0) & (self._ledger.replaced[events] == NEVER)
        return events.compress(standing)

    def _positions(self, customer: str) -> Index:
        theirs = rows_of(self.standing, customer)["loan"].combine_chunks()
        return integers(pc.indices_nonzero(pc.is_in(self._ledger.loans, theirs)))


def _as_payments(days: Index, cents: Index) -> list[Payment]:
    return records(Payment, pa.table({"day": dates(days), "amount": amounts(cents)}).sort_by("day"))
