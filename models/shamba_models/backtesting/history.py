"""Past applicants, checked and laid out as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

from shamba_featurestore.errors import ShambaError
from shamba_models.exploration import MAX_PROBABILITY
from shamba_models.tabular.fields import as_frame

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

COLUMNS = {
    "probability": "the new model's probability of default",
    "propensity": "the probability with which the applicant was approved at the time",
    "defaulted": "1 or 0, and empty where no loan was made",
}


@dataclass(frozen=True)
class History:
    """One entry for each applicant. `defaulted` is NaN where the outcome was never seen."""

    probability: Floats
    propensity: Floats
    defaulted: Floats
    old_probability: Floats | None

    @cached_property
    def seen(self) -> Mask:
        return ~np.isnan(self.defaulted)

    @cached_property
    def approved(self) -> Mask:
        """Those whom the policy of the time wanted. Anyone else got a loan only by exploration."""
        return self.propensity > MAX_PROBABILITY

    @cached_property
    def rank(self) -> Floats:
        """The place in the new model's order, from 0 to 1. Miscalibration leaves it unchanged."""
        return np.asarray((rankdata(self.probability) - 0.5) / len(self.probability))

    @cached_property
    def outcome_share(self) -> float:
        """The share of sure approvals with an outcome: some loans are not taken, or still run."""
        sure = self.propensity == 1
        return float(self.seen[sure].mean()) if self.seen[sure].any() else 1.0

    @cached_property
    def chance_seen(self) -> Floats:
        return self.propensity * self.outcome_share


def read_history(frame: pd.DataFrame) -> History:
    """Check a table of applicants, and refuse what would silently bias an estimate."""
    frame = as_frame(frame)
    for column, meaning in COLUMNS.items():
        if column not in frame:
            raise ShambaError(f"Backtest: there is no column {column!r}. Add it: {meaning}.")
    if frame.empty:
        raise ShambaError("Backtest: the table has no rows. Give one for each applicant.")

    defaulted = _numbers(frame, "defaulted")
    empty = frame["defaulted"].isna() | frame["defaulted"].isin([""])
    _require(frame, "defaulted", empty | np.isin(defaulted, (0, 1)))
    history = History(
        probability=probabilities(frame, "probability"),
        propensity=probabilities(frame, "propensity"),
        defaulted=defaulted,
        old_probability=(
            probabilities(frame, "old_probability") if "old_probability" in frame else None
        ),
    )
    _require(
        frame,
        "propensity",
        ~history.seen | (history.propensity > 0),
        "above 0 where a loan was made. Leave out loans made against the policy",
    )
    _check_declined_are_empty(history)
    return history


def probabilities(frame: pd.DataFrame, column: str) -> Floats:
    """Read a column that must hold a number from 0 to 1 in every row."""
    values = _numbers(frame, column)
    _require(frame, column, (values >= 0) & (values <= 1), "a number from 0 to 1 in every row")
    return values


def _numbers(frame: pd.DataFrame, column: str) -> Floats:
    return pd.to_numeric(frame[column], errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _require(
    frame: pd.DataFrame, column: str, holds: ArrayLike, rule: str = COLUMNS["defaulted"]
) -> None:
    wrong = np.flatnonzero(~np.asarray(holds))
    if len(wrong):
        value = frame[column].iloc[wrong[0]]
        raise ShambaError(
            f"Applicant {wrong[0] + 1}: {column} is "
            f"{'empty' if pd.isna(value) else value}, but must be {rule}."
        )


def _check_declined_are_empty(history: History) -> None:
    """Catch a table that writes 0 for "no loan", which would make every decline a good payer."""
    declined = ~history.approved
    loans, expected = history.seen[declined].sum(), history.propensity[declined].sum()
    if loans > 2 * expected + 6 * np.sqrt(expected) + 6:
        raise ShambaError(
            f"Backtest: {loans:,} declined applicants have an outcome, but their propensities "
            f"allow for about {expected:,.0f} loans. Leave defaulted empty where no loan was made, "
            "and keep a row for every applicant."
        )
