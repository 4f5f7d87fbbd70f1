"""What counts as a default."""

from typing import Self

from pydantic import Field, ValidationError, model_validator

from shamba_featurestore.book.timeline import Measure
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Section

_SHORT = {"days_unpaid": "unpaid", "days_past_due": "pastdue"}


class LabelRule(Section):
    """The `[labels]` section: a loan defaults if its measure reaches the threshold in the horizon.

    Only customers who are current at the label's date get one: no more than `current_days` late.
    """

    paygo_measure: Measure = "days_unpaid"
    instalment_measure: Measure = "days_past_due"
    threshold_days: int = Field(90, ge=1, le=3650)
    horizon_days: int = Field(180, ge=1, le=3650)
    current_days: int = Field(7, ge=0)

    @property
    def name(self) -> str:
        """Spell out every setting, so that a changed rule is a new version with its own labels."""
        measures = dict.fromkeys(_SHORT[m] for m in (self.paygo_measure, self.instalment_measure))
        limits = f"{self.threshold_days}-in-{self.horizon_days}-current-{self.current_days}"
        return "-".join([*measures, limits])

    def changed(self, **settings: str | int | None) -> LabelRule:
        """Give this rule with other settings. None leaves one as it is."""
        given = {name: value for name, value in settings.items() if value is not None}
        try:
            return LabelRule.model_validate(self.model_dump() | given)
        except ValidationError as error:
            first = error.errors()[0]
            fact = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
            raise ShambaError(f"That rule cannot be applied: {fact}. Change it.") from error

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.current_days >= self.threshold_days:
            raise ValueError("current_days must be below threshold_days")
        if self.horizon_days < self.threshold_days:
            raise ValueError("horizon_days must be at least threshold_days")
        return self
