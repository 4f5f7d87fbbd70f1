"""The `[policy]` section: from a score to advice. It advises; only an officer decides."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from shamba_featurestore.settings import Section
from shamba_models.exploration import Exploration, draw

Band = Literal["low", "medium", "high"]
Verdict = Literal["approve", "review", "decline"]

BANDS: tuple[Band, ...] = ("low", "medium", "high")

_NO_SCORE = {
    "no_model": "No model is live, so there is no score to go by.",
    "not_enough_data": "There are too few days of data for a score.",
    "stale": "The score is stale: no usable day has arrived lately.",
}


@dataclass(frozen=True)
class Advice:
    """What the policy says, and why."""

    verdict: Verdict
    amount: Decimal
    because: str
    approval_probability: float | None = None
    """The chance that the policy approves such a case. None where it leaves that to the officer."""
    explored: bool = False


class Policy(Section):
    """Thresholds are probabilities of default. They also mark the bands."""

    approve_below: float = Field(0.06, gt=0, lt=1)
    decline_from: float = Field(0.15, gt=0, lt=1)
    max_days_past_due: int = Field(30, ge=0)
    min_amount: Decimal = Field(Decimal(5_000), gt=0, decimal_places=2)
    max_amount: Decimal = Field(Decimal(50_000), gt=0, decimal_places=2)
    amount_step: Decimal = Field(Decimal(500), gt=0, decimal_places=2)
    currency: str = Field("KES", max_length=8)
    loss_given_default: float = Field(0.6, gt=0, le=1)
    exploration: Exploration = Exploration()

    def band(self, probability: float) -> Band:
        return BANDS[(probability >= self.approve_below) + (probability >= self.decline_from)]

    def bands(self, probabilities: pa.ChunkedArray) -> pa.Array:
        """As `band`, for a column. Null stays null."""
        values = probabilities.to_numpy()
        rank = np.digitize(values, [self.approve_below, self.decline_from])
        return pa.array(BANDS).take(pa.array(rank, mask=np.isnan(values)))

    def amount(self, high: float) -> Decimal:
        """Size a loan by the top of the score's interval, so that doubt lowers it as risk does."""
        room = Decimal(max(0.0, 1 - high / self.decline_from))
        steps = room * (self.max_amount - self.min_amount) // self.amount_step
        return self.min_amount + steps * self.amount_step

    def advise(
        self, customer: str, status: str, probability: float, high: float, days_past_due: int
    ) -> Advice:
        """Advise on a new loan. The score's figures count only if its status is ok."""
        if status != "ok":
            return Advice("review", self.min_amount, _NO_SCORE[status])
        risk = f"The risk of {probability:.1%}"
        is_late = days_past_due > self.max_days_past_due
        if probability >= self.decline_from:
            # Nobody needs a new loan to learn that someone in deep arrears does not pay.
            exploration = Exploration() if is_late else self.exploration
            lot = draw(customer, probability, cut_off=self.decline_from, exploration=exploration)
            fact = f"{risk} is at or above the limit of {self.decline_from:.1%}"
            if lot.approved:
                because = f"{fact}, but this customer was drawn for a small trial loan."
                return Advice("approve", self.min_amount, because, lot.propensity, explored=True)
            return Advice("decline", Decimal(0), f"{fact}.", lot.propensity)
        if is_late:
            return Advice("review", self.min_amount, f"A loan is {days_past_due} days past due.")
        if probability < self.approve_below:
            because = f"{risk} is below {self.approve_below:.1%}."
            return Advice("approve", self.amount(high), because, 1.0)
        because = f"{risk} lies between {self.approve_below:.1%} and {self.decline_from:.1%}."
        return Advice("review", self.amount(high), because)

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.approve_below > self.decline_from:
            raise ValueError("approve_below must not be above decline_from")
        if self.min_amount > self.max_amount:
            raise ValueError("min_amount must not be above max_amount")
        return self
