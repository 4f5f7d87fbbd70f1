"""How long before arrears a model had a defaulter in its riskiest group."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.calendar import day_number
from shamba_featurestore.store import Store
from shamba_models.aggregation.facts import payments_as_of
from shamba_models.aggregation.stage import Facts, as_numbers
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.metrics import Floats, resample
from shamba_models.training.cohort import Cohort
from shamba_models.training.validation import Validation

WEEKS_BACK = 12
_WEEKS_AHEAD = 52
_FEWEST_WARNED = 3


@dataclass(frozen=True)
class Lookback:
    """What every model's warning time needs from the book."""

    cohort: Cohort
    as_of: NDArray[np.int64]
    days_to_arrears: Floats
    """From each case's date until it ceased to be current; NaN unless it defaulted."""
    earlier_payments: list[pa.Table]
    """Every case's payment features one, two, ... weeks before its date."""

    @classmethod
    def fetch(cls, store: Store, cohort: Cohort, current_up_to_days: int) -> Self | None:
        """Read the book. Gives None where it shows no defaulter falling into arrears."""
        if cohort.as_of is None or cohort.payments_at_label is None:
            return None
        bad = np.flatnonzero(cohort.labels == 1)

        def weekly(offsets: NDArray[np.int64], as_of: NDArray[np.int64]) -> pa.Table:
            customers = cohort.cases["customer"].take(np.tile(bad, len(offsets)))
            return payments_as_of(store, customers, (offsets[:, None] + as_of[bad]).ravel())

        ahead = 7 * np.arange(1, _WEEKS_AHEAD + 1)[:, None]
        late = as_numbers(weekly(ahead[:, 0], cohort.as_of)["days_past_due"])
        excess = late.reshape(len(ahead), -1) - current_up_to_days - 1
        # The book knows of no payment after today, so it shows everyone in arrears by then.
        behind = (excess >= 0) & (ahead + cohort.as_of[bad] <= day_number(store.today()))
        first = (ahead - excess.clip(0, 6))[behind.argmax(axis=0), np.arange(len(bad))]
        days = np.full(len(cohort), np.nan)
        days[bad] = np.where(behind.any(axis=0), first, np.nan)
        if np.isnan(days).all():
            return None

        # Only defaulters' rows are read, so the others borrow the first of them.
        row = np.zeros(len(cohort), np.int64)
        row[bad] = np.arange(len(bad))
        back = weekly(-7 * np.arange(1, WEEKS_BACK + 1), cohort.as_of)
        return cls(
            cohort, cohort.as_of, days, [back.take(row + w * len(bad)) for w in range(WEEKS_BACK)]
        )

    def warning_days(self, validation: Validation, risky_above: Floats) -> Estimate | None:
        """Give the mean warning, among the defaulters in the riskiest group on their date.

        It runs from the week since which they had been in that group without a break.
        """
        warned = (validation.probabilities > risky_above) & ~np.isnan(self.days_to_arrears)
        if warned.sum() < _FEWEST_WARNED:
            return None
        days, unbroken = self.days_to_arrears.copy(), warned.copy()
        for weeks in range(1, WEEKS_BACK + 1):
            unbroken &= self._probabilities(validation, weeks) > risky_above
            days += 7 * unbroken
        return resample(
            lambda weights: weights @ days[warned] / weights.sum(axis=1),
            self.cohort.customers[warned],
        )

    def _probabilities(self, validation: Validation, weeks: int) -> Floats:
        """Give the scores of some weeks earlier, and NaN where there would have been none."""
        cohort = self.cohort
        rows = cohort.timeline.day < self.as_of[cohort.timeline.case] - 7 * weeks
        timeline, logits = cohort.timeline.take(rows), validation.logits[:, rows]
        facts: Facts = {**cohort.facts, "payments": self.earlier_payments[weeks - 1]}
        scores = validation.gather(
            [fold.calibration.probabilities(timeline, logits, facts) for fold in validation.folds]
        )
        return np.where(
            timeline.total(np.ones(rows.sum())) >= cohort.settings.min_days, scores, np.nan
        )
