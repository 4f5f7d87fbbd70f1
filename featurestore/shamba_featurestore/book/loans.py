"""Loans. A loan has one plan when it starts, and another for each rescheduling."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shamba_featurestore.book.facts import AsOf, Facts, among
from shamba_featurestore.book.money import MONEY
from shamba_featurestore.ordering import Index
from shamba_featurestore.store import Store

PLANS = Facts.define(
    "loan_history",
    ("loan", "rescheduled_on"),
    loan=pa.string(),
    customer=pa.string(),
    account=pa.string(),
    kind=pa.string(),
    start=pa.date32(),
    rescheduled_on=pa.date32(),
    deposit=MONEY,
    financed=MONEY,  # null in a rescheduling that leaves it as it was
    instalment=MONEY,
    every_days=pa.int32(),
    every_months=pa.int32(),
    first_due=pa.date32(),
    written_off=pa.date32(),
)


def read_loans(
    store: Store, as_of: AsOf = None, *, customers: Collection[str] | None = None
) -> pa.Table:
    """Give every plan. Each loan's first has a null `rescheduled_on`."""
    plans = PLANS.read(store, as_of)
    return plans if customers is None else plans.filter(among("customer", customers))


@dataclass(frozen=True)
class Schedules:
    """When instalments fall due: each `days` or `months` from `anchor`, leaving out `skip`."""

    anchor: Index
    days: Index
    months: Index
    skip: Index

    def take(self, rows: Index) -> Schedules:
        return Schedules(self.anchor[rows], self.days[rows], self.months[rows], self.skip[rows])

    def due_day(self, number: Index) -> Index:
        """Give the day of each schedule's instalment of that number, counting from 0."""
        steps = number + self.skip
        due = self.anchor + steps * self.days
        monthly = np.flatnonzero(self.months)
        due[monthly] = _months_later(self.anchor[monthly], (steps * self.months)[monthly])
        return due

    def count_before(self, day: Index) -> Index:
        """Count the instalments due before a day, as if there were no last one."""
        by_months = (_month(day) - _month(self.anchor)) // np.maximum(self.months, 1)
        by_days = (day - self.anchor) // np.maximum(self.days, 1)
        nearest = np.where(self.months > 0, by_months, by_days) - self.skip
        return np.asarray(np.maximum(nearest + (self.due_day(nearest) < day), 0))


def _month(days: Index) -> Index:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _first_day(months: Index) -> Index:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def _months_later(days: Index, months: Index) -> Index:
    """Keep the day of the month, or take the last day of a month that is too short."""
    month = _month(days)
    same_day = _first_day(month + months) + days - _first_day(month)
    return np.minimum(same_day, _first_day(month + months + 1) - 1)
