"""Lend to a few of those whom the model would decline, so that the lender learns about them.

An applicant past the cut-off is approved with probability `loss_budget / risk`. Each one then
costs the same in expectation, `loss_budget` of the amount asked, so the budget holds for any mix
of applicants and no running total has to be shared between processes.
"""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

# Past the cut-off a loan stays the exception, whatever the budget.
MAX_PROBABILITY = 0.5


class Exploration(BaseModel):
    """How much a lender will spend to learn. Off until `loss_budget` is above zero."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    loss_budget: float = Field(default=0.0, ge=0, le=MAX_PROBABILITY)
    """Expected defaults on explored loans, as a share of what declined applicants asked for."""

    salt: str = Field(default="", repr=False)
    """A secret that keeps staff and applicants from working out who will be drawn."""

    @model_validator(mode="after")
    def _needs_salt(self) -> Self:
        if self.loss_budget > 0 and not self.salt:
            raise ValueError(
                "exploration is on but has no salt, so anyone could tell who will be drawn. "
                "Set salt to a long random text, and never change it"
            )
        return self


@dataclass(frozen=True)
class Draw:
    """What the policy says for one applicant. Log `propensity`: the backtest weights by it."""

    approved: bool
    propensity: float
    explored: bool


def approval_probability(
    risk: ArrayLike, *, cut_off: float, loss_budget: float
) -> NDArray[np.float64]:
    """Give 1 below the cut-off, and from there on a probability that falls as risk rises."""
    risks = np.asarray(risk, dtype=np.float64)
    beyond = np.minimum(loss_budget / np.maximum(risks, np.finfo(float).tiny), MAX_PROBABILITY)
    return np.where(risks < cut_off, 1.0, beyond)


def lottery_number(applicant: str, salt: str) -> float:
    """Give an applicant's own number in [0, 1). It is the same every time they ask."""
    digest = hmac.digest(salt.encode(), applicant.encode(), hashlib.sha256)
    return int.from_bytes(digest[:6]) / 2**48


def draw(applicant: str, risk: float, *, cut_off: float, exploration: Exploration) -> Draw:
    """Decide for one applicant. With exploration off, this is the plain cut-off."""
    propensity = float(
        approval_probability(risk, cut_off=cut_off, loss_budget=exploration.loss_budget)
    )
    approved = lottery_number(applicant, exploration.salt) < propensity
    return Draw(approved=approved, propensity=propensity, explored=approved and propensity < 1)
