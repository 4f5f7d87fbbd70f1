"""A guess at each applicant's outcome, and at how wrong that guess may be.

A calibrator fitted on approved loans is too kind to declined applicants: the old policy declined
them for reasons that the new model may not see. So the guess for them is the calibrator plus a
correction learnt from explored loans. Both are small Bayesian logistic regressions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from shamba_models.backtesting.history import Floats, History, Mask

_RANK_BINS = 200
_KNOTS = np.array([0, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 1])
_KNOT_STEP_SD = 0.4

# Priors, in log odds, on how declined applicants differ from approved ones of the same rank: in
# level, along the new model's order (flatter, as it never saw their like), and for each standard
# deviation of the old model's.
_CORRECTION_MEAN = np.array([0.8, -0.3, 0.2])
_CORRECTION_SD = np.array([0.6, 0.85, 0.3])


@dataclass(frozen=True)
class Guess:
    """Default probabilities for everyone, and the doubt about one group's mean in log odds."""

    probability: Floats
    sd: float


class OutcomeModel:
    """Fitted on a history's approved loans at once, and on its explored loans group by group."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._log_odds, self._level_variance = _calibrate(history)
        self._terms = _correction_terms(history)

    @property
    def calibrator(self) -> Floats:
        """What approved loans of the same rank did."""
        return np.asarray(expit(self._log_odds))

    def guess_declined(self, group: Mask) -> Guess:
        """Guess for declined applicants, using no loan of `group`: those are its own evidence."""
        history, terms = self._history, self._terms
        others = history.seen & ~history.approved & ~group
        variances = _CORRECTION_SD**2 + [self._level_variance, 0, 0]
        correction, covariance = _fit_logistic(
            terms[others],
            defaults=history.defaulted[others],
            loans=np.ones(others.sum()),
            offset=self._log_odds[others],
            prior_mean=_CORRECTION_MEAN,
            prior_precision=np.diag(1 / variances),
        )
        probability = expit(self._log_odds + terms @ correction)
        members, mean = probability[group], probability[group].mean()
        gradient = (members * (1 - members)) @ terms[group] / (len(members) * mean * (1 - mean))
        return Guess(probability, float(np.sqrt(gradient @ covariance @ gradient)))


def _calibrate(history: History) -> tuple[Floats, float]:
    """Fit a smooth curve from rank to log odds. Also give the variance of its level."""
    bins = (history.rank * _RANK_BINS).astype(np.intp)
    rows = history.approved & history.seen
    loans = np.bincount(bins[rows], minlength=_RANK_BINS).astype(np.float64)
    defaults = np.bincount(bins[rows], history.defaulted[rows], minlength=_RANK_BINS)

    centres = (np.arange(_RANK_BINS) + 0.5) / _RANK_BINS
    identity = np.eye(len(_KNOTS))
    basis = np.column_stack([np.interp(centres, _KNOTS, knot) for knot in identity])
    steps = np.diff(identity, axis=0) / _KNOT_STEP_SD
    heights, covariance = _fit_logistic(
        basis,
        defaults=defaults.astype(np.float64),
        loans=loans,
        offset=np.zeros(_RANK_BINS),
        prior_mean=np.full(len(_KNOTS), -2.0),
        prior_precision=steps.T @ steps + identity / 30,
    )
    level = basis.mean(axis=0)
    return (basis @ heights)[bins], float(level @ covariance @ level)


def _correction_terms(history: History) -> Floats:
    terms = np.zeros((len(history.rank), 3))
    declined = ~history.approved
    if declined.any():
        # Propensity falls with risk, so it gives the old model's order where that was not kept.
        old = -history.propensity if history.old_probability is None else history.old_probability
        old_rank = rankdata(old[declined])
        terms[declined, 0] = 1
        terms[declined, 1] = history.rank[declined] - history.rank[declined].mean()
        terms[declined, 2] = (old_rank - old_rank.mean()) / (old_rank.std() or 1)
    return terms


def _fit_logistic(
    terms: Floats,
    *,
    defaults: Floats,
    loans: Floats,
    offset: Floats,
    prior_mean: Floats,
    prior_precision: Floats,
) -> tuple[Floats, Floats]:
    """Give the posterior's mode and covariance. scikit-learn has neither offsets nor priors."""
    coefficients = prior_mean
    for _ in range(50):
        p = expit(offset + terms @ coefficients)
        curvature = terms.T @ (terms * (loans * p * (1 - p))[:, None]) + prior_precision
        slope = terms.T @ (defaults - loans * p) - prior_precision @ (coefficients - prior_mean)
        step = np.linalg.solve(curvature, slope)
        size = np.abs(step).max()
        coefficients = coefficients + step / max(1, size)  # a full step can overshoot
        if size < 1e-6:
            break
    return coefficients, np.linalg.inv(curvature).astype(np.float64)
