"""Choose the aggregation and fit the customer stage, given held-out day logits.

Defaults are few, so a choice leaves the plain option only when the data clearly asks for it.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from shamba_models.aggregation.rolling import NO_DAY, Aggregation, Timeline
from shamba_models.aggregation.stage import Facts, Stage, Term, design, sigmoid
from shamba_models.aggregation.terms import choose_terms
from shamba_models.evaluation.metrics import Floats

PLAIN = Aggregation(window_days=91, half_life_days=90, shrinkage_days=7)
# (window, half-life) and shrinkage, in days. The first of each is the plain option.
MEMORIES = ((PLAIN.window_days, PLAIN.half_life_days), (56, 28.0), (28, 14.0), (14, 7.0))
SHRINKAGES = (PLAIN.shrinkage_days, 3.0, 21.0)
# Prior standard deviations of a source's weights. Zero leaves the source out.
SPREADS = (0.0, 0.1, 0.25, 0.6)

_SMALLEST_GAIN = 1.5  # in log-likelihood
_STANDARD_ERRORS = 2.0
_SLOPE_SPREAD = 2.0  # log-odds for one standard deviation of evidence
_INTERCEPT_SPREAD = 10.0
_SHORT_HISTORY_DAYS = 7
_MOST_STEPS, _CONVERGED = 100, 1e-9


@dataclass(frozen=True)
class _Posterior:
    coefficients: Floats
    covariance: Floats
    log_evidence: float


def choose_members(timeline: Timeline, logits: Floats, labels: Floats) -> list[int]:
    """Given (members, days), keep the mean of them all, or the one that clearly beats it."""
    everyone = list(range(len(logits)))
    if len(everyone) == 1:
        return everyone
    options = [everyone, *([member] for member in everyone)]
    blends = [logits[members].mean(axis=0) for members in options]
    return options[
        _plain_unless_beaten(
            [_merit(_centred(PLAIN, timeline, b), timeline, b, labels) for b in blends]
        )
    ]


def fit_aggregation(timeline: Timeline, logits: Floats, labels: Floats) -> Aggregation:
    """Choose window, decay and shrinkage. Cases with no day in `timeline` are left out."""
    plain = _centred(PLAIN, timeline, logits)
    options = [
        plain.model_copy(
            update={"window_days": window, "half_life_days": half_life, "shrinkage_days": shrinkage}
        )
        for (window, half_life), shrinkage in itertools.product(MEMORIES, SHRINKAGES)
    ]
    return options[_plain_unless_beaten([_merit(o, timeline, logits, labels) for o in options])]


def fit_stage(evidence: Floats, facts: Facts, labels: Floats) -> Stage:
    """Fit the stage. Each source is shrunk, or left out, as its marginal likelihood says."""
    terms = choose_terms(facts)
    rows = design(evidence, terms, facts)
    sources = sorted({term.source for term in terms})

    def fit(choice: tuple[float, ...]) -> tuple[tuple[Term, ...], _Posterior]:
        spreads = np.array([choice[sources.index(term.source)] for term in terms])
        kept = spreads > 0
        posterior = _fit(
            rows[:, np.r_[True, True, kept].astype(bool)],
            labels,
            spreads[kept],
            np.ones(len(labels)),
        )
        return tuple(itertools.compress(terms, kept)), posterior

    fits = [fit(choice) for choice in itertools.product(SPREADS, repeat=len(sources))]
    kept_terms, best = max(fits, key=lambda fitted: fitted[1].log_evidence)
    intercept, slope, *weights = best.coefficients.tolist()
    return Stage(
        intercept=intercept,
        slope=slope,
        terms=kept_terms,
        weights=tuple(weights),
        covariance=tuple(map(tuple, best.covariance.tolist())),
    )


def _centred(option: Aggregation, timeline: Timeline, logits: Floats) -> Aggregation:
    days = timeline.total(np.ones(len(logits)))
    means = timeline.total(logits) / np.maximum(days, 1)
    return option.model_copy(
        update={
            "typical_logit": float(means[days > 0].mean()),
            "day_variance": float(np.mean((logits - means[timeline.case]) ** 2)),
        }
    )


def _merit(option: Aggregation, timeline: Timeline, logits: Floats, labels: Floats) -> Floats:
    """Give the log-likelihood of each case's label, once the option's evidence is calibrated."""
    seen = timeline.last_day != NO_DAY
    # Only short histories beside long ones show how far a few days can be trusted.
    recent = timeline.age < _SHORT_HISTORY_DAYS
    long = option.evidence(timeline, logits)[seen]
    short = option.evidence(timeline.take(recent), logits[recent])[seen]
    rows = design(np.r_[long, short], (), {})
    weights = np.repeat([0.75, 0.25], seen.sum())
    twice = np.tile(labels[seen], 2)
    fitted = rows @ _fit(rows, twice, np.empty(0), weights).coefficients
    return np.asarray((-weights * _misfit(fitted, twice)).reshape(2, -1).sum(axis=0))


def _plain_unless_beaten(merits: list[Floats]) -> int:
    """Give the best option, counting no gain that one or two surprising customers could explain."""
    gains = np.array(merits) - merits[0]
    total, error = gains.sum(axis=1), gains.std(axis=1) * np.sqrt(gains.shape[1])
    return int(np.argmax(total * (total > np.maximum(_STANDARD_ERRORS * error, _SMALLEST_GAIN))))


def _misfit(logits: Floats, labels: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, logits) - labels * logits)


def _fit(rows: Floats, labels: Floats, term_spreads: Floats, weights: Floats) -> _Posterior:
    """Bayesian logistic regression by Laplace's approximation. Column 1 is the evidence.

    The slope's prior vanishes at zero (a Rayleigh distribution). So a day model that found
    nothing gets a small slope, and never a negative one that would turn its reasons upside down.
    """
    deviation = float(rows[:, 1].std())
    has_evidence = deviation > 1e-9
    scales = np.ones(rows.shape[1])
    scales[1] = 1 / deviation if has_evidence else 0
    x = rows * scales
    precisions = np.r_[_INTERCEPT_SPREAD, _SLOPE_SPREAD, term_spreads] ** -2.0

    def loss(beta: Floats) -> float:
        if beta[1] <= 0:
            return np.inf
        misfit = weights @ _misfit(x @ beta, labels)
        return float(misfit + precisions @ beta**2 / 2 - np.log(beta[1]))

    # Newton's method: the approximation needs the curvature anyway, and a run makes many fits.
    beta = np.r_[0.0, 0.5, np.zeros(len(term_spreads))]
    for _ in range(_MOST_STEPS):
        p = sigmoid(x @ beta)
        gradient = x.T @ (weights * (p - labels)) + precisions * beta
        gradient[1] -= 1 / beta[1]
        curvature = (x.T * (weights * p * (1 - p))) @ x + np.diag(precisions)
        curvature[1, 1] += beta[1] ** -2
        step, least = np.linalg.solve(curvature, gradient), loss(beta)
        if gradient @ step < _CONVERGED:
            break
        while loss(beta - step) > least:
            step /= 2
        beta = beta - step
    log_evidence = -least + (np.log(precisions).sum() - np.linalg.slogdet(curvature)[1]) / 2
    covariance = np.linalg.inv(curvature) * np.outer(scales, scales)
    return _Posterior(beta * scales, covariance, float(log_evidence))
