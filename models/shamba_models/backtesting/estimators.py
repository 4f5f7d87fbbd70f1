"""Four ways to estimate the default rate of applicants whose outcome was never seen.

Loans that were made count as they turned out. Only the rest is estimated, from the loans of the
same group: one made with probability p stands for (1 - p) / p applicants who got none.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from shamba_models.backtesting.history import Floats
from shamba_models.evaluation.estimates import Estimate

Z_95 = 1.959964

_LOG_ODDS = np.linspace(-9, 7, 801)
_RATES = expit(_LOG_ODDS)

# How far a group's log odds may lie from the guess, beyond the guess's own doubt: (weight, shift,
# sd). Mostly it is close. Sometimes the new model has picked the very applicants whom it
# misjudges, and then it is far off, on the bad side.
_DISCREPANCIES = ((0.75, 0.05, 0.15), (0.25, 0.8, 0.9))
# A guess that fails is too kind, so the interval leaves less of its 5% above than below.
_INTERVAL = (0.035, 0.985)


@dataclass(frozen=True)
class Evidence:
    """What is known about a group's unseen applicants. Arrays have an entry for each loan."""

    unseen: float
    weights: Floats
    defaulted: Floats
    guessed: Floats
    guessed_rate: float
    guess_sd: float

    @property
    def effective_size(self) -> float:
        """How many equally weighted loans would say as much (Kish)."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights or 1))


def shrunk(evidence: Evidence) -> Estimate:
    """Weigh the doubly robust estimate against the guess, each by how much it knows.

    The guess is a prior with a heavy tail, so loans that contradict it soon overrule it.
    """
    prior = np.zeros_like(_LOG_ODDS)
    for weight, shift, sd in _DISCREPANCIES:
        spread = np.hypot(sd, evidence.guess_sd)
        distance = (_LOG_ODDS - logit(evidence.guessed_rate) - shift) / spread
        prior += weight / spread * np.exp(-(distance**2) / 2)

    rate = _corrected_rate(evidence) if evidence.effective_size else evidence.guessed_rate
    fit = evidence.effective_size * (rate * np.log(_RATES) + (1 - rate) * np.log1p(-_RATES))
    posterior = prior * np.exp(fit - fit.max())
    posterior /= posterior.sum()
    low, high = np.interp(_INTERVAL, posterior.cumsum() - posterior / 2, _RATES)
    return Estimate(float(posterior @ _RATES), float(low), float(high))


def doubly_robust(evidence: Evidence) -> Estimate:
    """Correct the guess by its weighted error on the group's own loans."""
    if not evidence.effective_size:
        return Estimate(np.nan, 0, 1)
    return _wilson(_corrected_rate(evidence), evidence.effective_size)


def self_normalised(evidence: Evidence) -> Estimate:
    """Take the weighted default rate of the group's own loans."""
    if not evidence.effective_size:
        return Estimate(np.nan, 0, 1)
    rate = np.average(evidence.defaulted, weights=evidence.weights)
    return _wilson(float(rate), evidence.effective_size)


def inverse_weighting(evidence: Evidence) -> Estimate:
    """Add up the weighted defaults (Horvitz and Thompson). Unbiased, noisy, and may exceed 1."""
    weights = evidence.weights
    rate = float(weights @ evidence.defaulted) / evidence.unseen
    margin = Z_95 * float(np.sqrt((weights * (weights + 1)) @ evidence.defaulted)) / evidence.unseen
    return Estimate(rate, rate - margin, rate + margin)


Estimator = Callable[[Evidence], Estimate]

ESTIMATORS: dict[str, Estimator] = {
    "shrunk": shrunk,
    "doubly_robust": doubly_robust,
    "self_normalised": self_normalised,
    "inverse_weighting": inverse_weighting,
}


def _corrected_rate(evidence: Evidence) -> float:
    error = np.average(evidence.defaulted - evidence.guessed, weights=evidence.weights)
    return float(np.clip(evidence.guessed_rate + error, 0, 1))


def _wilson(rate: float, size: float) -> Estimate:
    pull = Z_95**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = float(np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)) / (1 + pull)
    return Estimate(rate, centre - margin, centre + margin)
