"""The backtest: the default rate at a fixed approval rate, old model against new."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shamba_featurestore.errors import ShambaError
from shamba_models.backtesting.estimators import ESTIMATORS
from shamba_models.backtesting.groups import Group, add, estimate_group
from shamba_models.backtesting.history import Floats, History, read_history
from shamba_models.backtesting.outcome_model import OutcomeModel
from shamba_models.evaluation.estimates import Estimate

FEW_EXPLORED = 30
_NOTABLE_SHARE = 0.2


class BacktestWarning(UserWarning):
    """The loans that were made say little, or nothing, about some of those to be approved."""


@dataclass(frozen=True)
class Backtest:
    """How the applicants whom the new model approves would have repaid.

    Intervals are 95%, and are about these applicants. Where nothing can be estimated the value is
    NaN, the interval holds whatever the unseen applicants would have done, and `warnings` says why.
    """

    default_rate: float
    low: float
    high: float
    approval_rate: float
    estimator: str
    estimates: dict[str, Estimate]
    """The default rate by every estimator."""
    old: Estimate
    old_approval_rate: float
    change: Estimate
    """New less old: below zero, the new model is better."""
    groups: dict[str, Group]
    """`always_in`, `swap_in` (only the new model approves) and `swap_out` (only the old does)."""
    effective_sample_size: float
    warnings: tuple[str, ...]


def backtest(
    frame: pd.DataFrame, approval_rate: float = 0.7, *, estimator: str = "shrunk"
) -> Backtest:
    """Estimate the default rate if the new model approved its safest `approval_rate`.

    `frame` has a row for each applicant, declined ones included: `probability` (the new model's),
    `propensity` and `defaulted` (empty where no loan was made). With `old_probability` the old
    model approves the same share; without it, those whom it approved at the time.
    """
    if not 0 < approval_rate <= 1:
        raise ShambaError(f"Backtest: the approval rate is {approval_rate}. Give one such as 0.7.")
    if estimator not in ESTIMATORS:
        raise ShambaError(f"Backtest: no estimator is {estimator!r}. Use {', '.join(ESTIMATORS)}.")
    history = read_history(frame)
    new = safest(history.probability, approval_rate)
    old = history.approved.astype(np.float64)
    if history.old_probability is not None:
        old = safest(history.old_probability, approval_rate)

    model, both = OutcomeModel(history), np.minimum(new, old)
    always_in, swap_in, swap_out = (
        estimate_group(history, model, share) for share in (both, new - both, old - both)
    )
    new_size, old_size = float(new.sum()), float(old.sum()) or np.nan

    def total(name: str, *terms: tuple[float, Group]) -> Estimate:
        return add((by * group.applicants, group.rates[name]) for by, group in terms)

    estimates = {
        name: total(name, (1 / new_size, always_in), (1 / new_size, swap_in)) for name in ESTIMATORS
    }
    weights = new[history.seen] / history.chance_seen[history.seen]
    notes = _warnings(history, new - both, always_in, swap_in, swap_out)
    for note in notes:
        warnings.warn(note, BacktestWarning, stacklevel=2)
    return Backtest(
        default_rate=estimates[estimator].value,
        low=estimates[estimator].low,
        high=estimates[estimator].high,
        approval_rate=new_size / len(new),
        estimator=estimator,
        estimates=estimates,
        old=total(estimator, (1 / old_size, always_in), (1 / old_size, swap_out)),
        old_approval_rate=float(old.mean()),
        change=total(
            estimator,
            (1 / new_size - 1 / old_size, always_in),
            (1 / new_size, swap_in),
            (-1 / old_size, swap_out),
        ),
        groups={"always_in": always_in, "swap_in": swap_in, "swap_out": swap_out},
        effective_sample_size=float(weights.sum() ** 2 / (weights @ weights or 1)),
        warnings=notes,
    )


def safest(probability: Floats, rate: float) -> Floats:
    """Give 1 to the safest `rate` of applicants. Those tied at the cut-off share its places."""
    places = max(round(rate * len(probability)), 1)
    cut_off = np.partition(probability, places - 1)[places - 1]
    below, tied = probability < cut_off, probability == cut_off
    return np.asarray(below + tied * (places - below.sum()) / tied.sum())


def _warnings(
    history: History, swapped_in: Floats, always_in: Group, swap_in: Group, swap_out: Group
) -> tuple[str, ...]:
    notes = []
    if unknown := always_in.out_of_reach + swap_in.out_of_reach:
        notes.append(
            f"No estimate is possible: the new model approves {unknown:,} applicants of a kind to "
            "whom no loan was ever made. The range shown runs from all of them repaying to none. "
            "Turn exploration on, or leave out applicants whom no model may approve."
        )
    elif swap_in.loans < swap_in.applicants and swap_in.loans < FEW_EXPLORED:
        notes.append(
            f"Only {swap_in.explored} of {swap_in.applicants:,.0f} swap-ins were explored. Below "
            f"{FEW_EXPLORED}, the estimate leans on other loans and on its prior. Go by the "
            "interval, and explore more before changing models."
        )
    elif (remote := _too_unlikely(history, swapped_in)) > max(
        _NOTABLE_SHARE * swap_in.applicants, FEW_EXPLORED
    ):
        notes.append(
            f"{remote:,} of {swap_in.applicants:,.0f} swap-ins had so small a chance that not one "
            "loan was to be expected among them. They are taken to be like the other swap-ins, "
            "which no loan confirms. Raise the lowest propensities."
        )
    if swap_out.out_of_reach:
        notes.append(
            f"The old model cannot be estimated: at this rate it approves {swap_out.out_of_reach:,}"
            " applicants of a kind to whom no loan was ever made. Try a lower approval rate."
        )
    if history.outcome_share < 1:
        notes.append(
            f"{1 - history.outcome_share:.1%} of sure approvals have no outcome, and are taken to "
            "be like those that have. If defaults show sooner than repayments, that overstates "
            "risk: keep only applicants old enough to judge."
        )
    return tuple(notes)


def _too_unlikely(history: History, share: Floats) -> int:
    """Count the members of a group, least likely first, whose chances add up to under one loan."""
    return int(np.searchsorted(np.sort(history.propensity[share > 0]).cumsum(), 1))
