"""Metrics of predicted default probabilities, with intervals that resample customers.

Each entry is a customer, unless `customers` says which entries belong together. A metric takes a
matrix of weights, one row per resample, and answers for all at once: a thousand calls to
scikit-learn for each figure would take seconds.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shamba_models.evaluation.estimates import Estimate

Floats = NDArray[np.float64]
Metric = Callable[[Floats, Floats, Floats], Floats]

RESAMPLES = 1000
FEW_DEFAULTS = 30
_CELLS_AT_ONCE = 4_000_000


def auc(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """The chance that a defaulter scores above a good payer; ties count half."""
    bad, good = _weights_by_score(labels, scores, weights)
    outranked = np.cumsum(bad, axis=1) - bad / 2
    return np.asarray((good * outranked).sum(axis=1) / (bad.sum(axis=1) * good.sum(axis=1)))


def average_precision(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """The area under the precision-recall curve."""
    bad, good = _weights_by_score(labels, scores, weights)
    precision = np.cumsum(bad, axis=1) / np.maximum(np.cumsum(bad + good, axis=1), 1e-12)
    return np.asarray((bad * precision).sum(axis=1) / bad.sum(axis=1))


def brier(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """The mean squared error of the probabilities."""
    return np.asarray(weights @ (scores - labels) ** 2 / weights.sum(axis=1))


def calibration_error(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """The mean gap between predicted and seen default rates, over bins of like scores."""
    return np.asarray(np.abs(_calibration_gaps(labels, scores, weights)).sum(axis=0))


METRICS: dict[str, Metric] = {
    "auc": auc,
    "average_precision": average_precision,
    "brier": brier,
    "calibration_error": calibration_error,
}


def calibration_bins(scores: Floats) -> NDArray[np.intp]:
    """Number each score's bin: up to ten of equal size, with about 25 customers or more each."""
    count = int(np.clip(len(scores) // 25, 2, 10))
    return np.searchsorted(np.quantile(scores, np.arange(1, count) / count), scores)


def measure(metric: Metric, labels: ArrayLike, scores: ArrayLike) -> float:
    """Give a metric's plain value, with no interval."""
    y = np.asarray(labels, dtype=float)
    return float(metric(y, np.asarray(scores, dtype=float), np.ones((1, len(y))))[0])


def evaluate(
    labels: ArrayLike, scores: ArrayLike, *, customers: ArrayLike | None = None, seed: int = 0
) -> dict[str, Estimate]:
    """Estimate every metric in `METRICS`."""
    return {
        name: estimate(metric, labels, scores, customers=customers, seed=seed)
        for name, metric in METRICS.items()
    }


def estimate(
    metric: Metric,
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    customers: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate one metric. Scores of shape (repeats, rows) give the mean over repeats."""
    y = np.asarray(labels, dtype=float)
    drawn = len(y) if customers is None else customers
    if metric is not calibration_error:
        return resample(lambda weights: _mean_over_repeats(metric, y, scores, weights), drawn, seed)
    # Resampling only adds to absolute gaps, so its own range would lie above the value.
    value = float(_mean_over_repeats(metric, y, scores, np.ones((1, len(y))))[0])
    noise = resample(lambda w: _mean_over_repeats(_calibration_noise, y, scores, w), drawn, seed)
    return Estimate(value, max(value - noise.high, 0), value + noise.high)


def gain(
    metric: Metric,
    labels: ArrayLike,
    scores: ArrayLike,
    baseline: ArrayLike,
    *,
    customers: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate by how much a metric exceeds a baseline's, on the same resampled customers."""
    y = np.asarray(labels, dtype=float)

    def difference(weights: Floats) -> Floats:
        ours = _mean_over_repeats(metric, y, scores, weights)
        return ours - _mean_over_repeats(metric, y, baseline, weights)

    return resample(difference, len(y) if customers is None else customers, seed)


def resample(
    statistic: Callable[[Floats], Floats], customers: int | ArrayLike, seed: int = 0
) -> Estimate:
    """Bootstrap any statistic, given as a function of how often each row was drawn.

    `customers` is the number of rows, or each row's customer, whose rows are drawn together.
    A resample for which the statistic is undefined, such as one with no defaulter, is left out.
    """
    ids = np.arange(customers) if isinstance(customers, int) else np.asarray(customers)
    distinct, customer_of_row = np.unique(ids, return_inverse=True)
    chances = np.full(len(distinct), 1 / len(distinct))
    at_once = int(np.clip(_CELLS_AT_ONCE // len(ids), 1, RESAMPLES))
    random = np.random.default_rng(seed)
    draws = []
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, len(ids))))[0])
        for _ in range(RESAMPLES // at_once):
            counts = random.multinomial(len(distinct), chances, size=at_once).astype(float)
            draws.append(statistic(counts[:, customer_of_row]))
    low, high = np.nanquantile(np.concatenate(draws), [0.025, 0.975])
    return Estimate(value, float(low), float(high))


def few_defaults_warning(labels: ArrayLike) -> str | None:
    """Say so when there are too few defaults to tell models apart."""
    defaults = int(np.sum(np.asarray(labels)))
    if defaults >= FEW_DEFAULTS:
        return None
    return (
        f"Only {defaults} customers defaulted. With fewer than {FEW_DEFAULTS}, differences "
        "between models are mostly luck: go by the intervals, not the values."
    )


def _mean_over_repeats(
    metric: Metric, labels: Floats, scores: ArrayLike, weights: Floats
) -> Floats:
    repeats = np.atleast_2d(np.asarray(scores, dtype=float))
    return np.asarray(np.mean([metric(labels, repeat, weights) for repeat in repeats], axis=0))


def _calibration_gaps(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """(bins, resamples): predicted less seen defaults, as a share of all customers."""
    bins = calibration_bins(scores)
    gaps = [weights[:, bins == b] @ (scores - labels)[bins == b] for b in np.unique(bins)]
    return np.asarray(np.array(gaps) / weights.sum(axis=1))


def _calibration_noise(labels: Floats, scores: Floats, weights: Floats) -> Floats:
    """The most that a resample could have moved the calibration error."""
    seen = _calibration_gaps(labels, scores, np.ones((1, len(labels))))
    return np.asarray(np.abs(_calibration_gaps(labels, scores, weights) - seen).sum(axis=0))


def _weights_by_score(labels: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Total the weight of defaulters and of good payers at each distinct score, highest first."""
    order = np.argsort(-scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    ranked = weights[:, order]
    bad = np.add.reduceat(ranked * labels[order], starts, axis=1)
    return bad, np.add.reduceat(ranked, starts, axis=1) - bad
