"""Pool a customer's days, weighted by recency and coverage."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_models.bundle.manifest import Record
from shamba_models.evaluation.metrics import Floats

NO_DAY = np.iinfo(np.int32).min


@dataclass(frozen=True)
class Timeline:
    """Usable device-days: whose each is (numbered below `cases`), when, and how complete."""

    case: NDArray[np.int64]
    day: NDArray[np.int64]
    coverage: Floats
    cases: int

    @classmethod
    def of(cls, days: pa.Table, case: pa.Array | NDArray[np.int64], cases: int) -> Self:
        """Read a table's `day` and `coverage`."""
        return cls(
            np.asarray(case, np.int64),
            np.asarray(days["day"].cast(pa.int32()), np.int64),
            np.asarray(days["coverage"], float),
            cases,
        )

    @cached_property
    def last_day(self) -> NDArray[np.int64]:
        """Each case's latest day, or `NO_DAY`."""
        last = np.full(self.cases, NO_DAY, np.int64)
        np.maximum.at(last, self.case, self.day)
        return last

    @cached_property
    def age(self) -> NDArray[np.int64]:
        """Days before the customer's own last day. No clock enters, so silence changes nothing."""
        return self.last_day[self.case] - self.day

    def take(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        return type(self)(self.case[rows], self.day[rows], self.coverage[rows], self.cases)

    def total(self, values: NDArray[np.floating]) -> Floats:
        """Add up one value a day by case."""
        return np.bincount(self.case, values, minlength=self.cases).astype(float)

    def days_within(self, window_days: int) -> NDArray[np.int64]:
        """Count each case's dates in its window. Two pumps on one date are one day."""
        inside = self.age < window_days
        # Sorted by hand: `unique` hashes, which is slower on rows nearly in order.
        dates = np.sort(self.case[inside] * window_days + self.age[inside])
        distinct = dates[np.diff(dates, prepend=-1) > 0]
        return np.bincount(distinct // window_days, minlength=self.cases)


class Aggregation(Record):
    """A weighted mean of day logits, pulled towards the typical day while days are few."""

    window_days: int
    half_life_days: float
    shrinkage_days: float
    """How many typical days every customer starts with."""
    typical_logit: float = 0
    day_variance: float = 0
    """Of one customer's logits from day to day."""

    def weights(self, timeline: Timeline) -> Floats:
        decay = 0.5 ** (timeline.age / self.half_life_days)
        return np.where(timeline.age < self.window_days, timeline.coverage * decay, 0)

    def pool(self, timeline: Timeline, departures: NDArray[np.floating]) -> Floats:
        """Pool (days, columns) of departures from the typical day into (cases, columns)."""
        weights = self.weights(timeline)
        totals = [timeline.total(weights * column) for column in departures.T]
        pooled = np.reshape(totals, (len(totals), timeline.cases)) / self._mass(timeline)
        return np.asarray(pooled.T)

    def evidence(self, timeline: Timeline, logits: NDArray[np.floating]) -> Floats:
        """Give how far each case's days lie from the typical day, in log-odds."""
        return self.pool(timeline, logits[:, None] - self.typical_logit)[:, 0]

    def variance(self, timeline: Timeline) -> Floats:
        """Give how much each case's evidence owes to which days happened to be seen."""
        return self.day_variance / self._mass(timeline)

    def _mass(self, timeline: Timeline) -> Floats:
        return timeline.total(self.weights(timeline)) + self.shrinkage_days
