"""What each level of exploration would cost, and how sharp a backtest it would buy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shamba_featurestore.errors import ShambaError
from shamba_models.backtesting.estimators import Z_95
from shamba_models.exploration import MAX_PROBABILITY, approval_probability

BUDGETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1)


@dataclass(frozen=True)
class Level:
    """Expectations for one loss budget, over one batch of applicants."""

    loss_budget: float
    explored: float
    explored_swap_ins: float
    lent: float
    expected_loss: float
    """In the unit of the amounts, if the model is right and a default loses the whole loan."""
    margin: float
    """Half the width of a 95% interval on a new model's default rate, before any shrinking."""


def plan_exploration(
    risk: ArrayLike,
    *,
    cut_off: float,
    amounts: ArrayLike | None = None,
    swap_share: float = 1 / 3,
    budgets: Sequence[float] = BUDGETS,
) -> list[Level]:
    """Plan for a batch of applicants, given the probabilities of the model in use.

    A future model is taken to approve as many as this one, `swap_share` of the declined among
    them. Without `amounts`, every loan is 1.
    """
    risks = np.asarray(risk, dtype=np.float64)
    declined = risks >= cut_off
    if declined.all() or not declined.any():
        raise ShambaError(
            f"Planner: a cut-off of {cut_off} declines {declined.sum():,} of {len(risks):,} "
            "applicants. Give one that approves some and declines some."
        )
    if not all(0 < budget <= MAX_PROBABILITY for budget in budgets):
        raise ShambaError(f"Planner: give loss budgets above 0 and at most {MAX_PROBABILITY}.")
    asked = np.ones(len(risks)) if amounts is None else np.asarray(amounts, dtype=np.float64)
    if not (asked >= 0).all():
        raise ShambaError("Planner: an amount is empty or below zero. Give one for each applicant.")
    risks, asked, approved = risks[declined], asked[declined], int((~declined).sum())
    rate = risks.mean()

    levels = []
    for budget in sorted(budgets):
        chance = approval_probability(risks, cut_off=cut_off, loss_budget=budget)
        variance = swap_share * rate * (1 - rate) * ((1 - chance) / chance).sum()
        levels.append(
            Level(
                loss_budget=budget,
                explored=float(chance.sum()),
                explored_swap_ins=float(swap_share * chance.sum()),
                lent=float(chance @ asked),
                expected_loss=float((chance * risks) @ asked),
                margin=float(Z_95 * np.sqrt(variance) / approved),
            )
        )
    return levels
