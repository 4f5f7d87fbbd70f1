"""The default rate of one group of applicants, and of several together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shamba_models.backtesting.estimators import ESTIMATORS, Z_95, Estimator, Evidence
from shamba_models.backtesting.history import Floats, History, Mask
from shamba_models.backtesting.outcome_model import Guess, OutcomeModel
from shamba_models.evaluation.estimates import Estimate

# Approved applicants have loans enough to speak for themselves, so their guess counts for little.
_VAGUE_SD = 2.0


@dataclass(frozen=True)
class Group:
    """Applicants on whom two policies agree, or disagree in the same way."""

    applicants: float
    """Fractional where applicants tie at a cut-off."""
    loans: int
    explored: int
    effective_size: float
    """How many equally weighted loans its inverse-probability weighted loans are worth."""
    out_of_reach: int
    """Applicants about whom no loan can tell. With any, rates are NaN, with bounds alone."""
    calibrator_rate: float
    """What approved loans of the same rank did: a figure to compare with, not to rely on."""
    rates: dict[str, Estimate]
    """By estimator."""


def estimate_group(history: History, model: OutcomeModel, share: Floats) -> Group:
    """Estimate for the group in which each applicant has `share`, from 0 to 1."""
    members, size = share > 0, float(share.sum())
    loans = members & history.seen
    known_defaults = float(share[loans] @ history.defaulted[loans])
    beyond = members & _out_of_reach(history)

    if not size:
        rates = dict.fromkeys(ESTIMATORS, Estimate(np.nan, np.nan, np.nan))
    else:
        fixed = [
            (1 / size, Estimate(known_defaults, known_defaults, known_defaults)),
            (float(share[beyond].sum()) / size, Estimate(np.nan, 0, 1)),
        ]
        strata = _evidence(history, model, share * ~beyond)
        rates = {
            name: add([*fixed, *((e.unseen / size, _unseen_rate(e, estimator)) for e in strata)])
            for name, estimator in ESTIMATORS.items()
        }

    weights = share[loans] / history.chance_seen[loans]
    return Group(
        applicants=size,
        loans=int(loans.sum()),
        explored=int((loans & ~history.approved).sum()),
        effective_size=float(weights.sum() ** 2 / (weights @ weights or 1)),
        out_of_reach=int(beyond.sum()),
        calibrator_rate=float(share @ model.calibrator / size) if size else np.nan,
        rates=rates,
    )


def add(terms: Iterable[tuple[float, Estimate]]) -> Estimate:
    """Give a weighted sum of independent estimates, keeping the skew of their intervals.

    Each side's margins add in squares (Zou and Donner). If a term has only bounds, so has the sum.
    """
    rows = [
        (weight * term.value, *sorted((weight * term.low, weight * term.high)))
        for weight, term in terms
        if weight
    ]
    values, lows, highs = np.array(rows).reshape(-1, 3).T
    total = float(values.sum())
    if np.isnan(total):
        return Estimate(np.nan, float(lows.sum()), float(highs.sum()))
    below, above = np.linalg.norm(values - lows), np.linalg.norm(highs - values)
    return Estimate(total, total - float(below), total + float(above))


def _out_of_reach(history: History) -> Mask:
    declined = ~history.approved
    if (declined & history.seen).any():
        return np.equal(history.propensity, 0)
    # With no explored loan at all, only the calibrator would be left to rest on.
    return declined if history.seen.any() else ~history.seen


def _evidence(history: History, model: OutcomeModel, share: Floats) -> list[Evidence]:
    """Gather evidence on the group's unseen applicants, the approved and the declined apart."""
    found = []
    for approved in (True, False):
        stratum = (share > 0) & (history.approved == approved)
        loans, unseen = stratum & history.seen, stratum & ~history.seen
        if not unseen.any():
            continue
        guess = Guess(model.calibrator, _VAGUE_SD) if approved else model.guess_declined(stratum)
        found.append(
            Evidence(
                unseen=float(share[unseen].sum()),
                weights=share[loans] * (1 / history.chance_seen[loans] - 1),
                defaulted=history.defaulted[loans],
                guessed=guess.probability[loans],
                guessed_rate=float(np.average(guess.probability[unseen], weights=share[unseen])),
                guess_sd=guess.sd,
            )
        )
    return found


def _unseen_rate(evidence: Evidence, estimator: Estimator) -> Estimate:
    """Widen an estimate by luck: even at a known rate, so many loans might have gone either way."""
    rate = estimator(evidence)
    if np.isnan(rate.value) or estimator is ESTIMATORS["inverse_weighting"]:
        return rate  # the variance of plain weighting has luck in it already
    luck = Z_95 * float(np.sqrt(rate.value * (1 - rate.value) / evidence.unseen))
    widened = add([(1, rate), (1, Estimate(0, -luck, luck))])
    return Estimate(rate.value, max(widened.low, 0), min(widened.high, 1))
