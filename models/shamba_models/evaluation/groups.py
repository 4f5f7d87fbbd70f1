"""The two groups that a lender acts on: near-certain good payers, and the riskiest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.metrics import Floats

MIN_DEFAULTS = 10


@dataclass(frozen=True)
class Group:
    """How a group did on held-out customers."""

    share: Estimate
    precision: Estimate | None
    """None where nobody was in it."""


def good_payer_threshold(labels: Floats, scores: Floats, precision: float) -> float:
    """Give the highest score up to which customers repay at the target rate, or minus infinity.

    One default is added to every count, so that a handful of good payers proves nothing.
    """
    levels, level = np.unique(scores, return_inverse=True)
    members, defaults = np.bincount(level).cumsum(), np.bincount(level, labels).cumsum()
    safe = (defaults + 1) / (members + 2) <= 1 - precision
    return float(levels[safe].max(initial=-np.inf))


def riskiest_threshold(scores: Floats, share: float) -> float:
    """Give the score that at most this share of customers exceeds."""
    return float(np.quantile(scores, 1 - share, method="higher"))


def describe_group(
    members: NDArray[np.bool_], right: NDArray[np.bool_], customers: NDArray[np.int64]
) -> Group:
    """Measure a group's size, and how often its members were what it took them for."""
    share = proportion(members, customers)
    return Group(share, proportion(right[members], customers[members]) if members.any() else None)


def proportion(hits: NDArray[np.bool_], customers: NDArray[np.int64]) -> Estimate:
    """Give a share with Clopper and Pearson's interval, counting each customer once.

    Resampling would claim certainty for a group in which nobody happened to default.
    """
    value, count = float(hits.mean()), len(np.unique(customers))
    yes, no = value * count, (1 - value) * count
    low = float(betaincinv(yes, no + 1, 0.025)) if yes else 0.0
    high = float(betaincinv(yes + 1, no, 0.975)) if no else 1.0
    return Estimate(value, low, high)
