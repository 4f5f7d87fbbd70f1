"""What devices measure. Channels are settings; these are the defaults."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

Kind = Literal["gauge", "amount", "counter", "state"]
Role = Literal["flow", "power", "soil", "lock", "fault"]


class Channel(BaseModel):
    """One measured quantity.

    A gauge is a level, an amount adds up, a counter is a running total that may reset, and a
    state is 0 or 1. A role tells the pump features which channel to read.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Kind = "gauge"
    min: float | None = None
    max: float | None = None
    unit: str = ""
    role: Role | None = None
    aliases: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}")
        return self

    @property
    def model_input(self) -> bool:
        """Whether models may read it. A lock restates non-payment, and a fault is not conduct."""
        return self.role not in ("lock", "fault")


DEFAULT_CHANNELS = {
    "flow_lpm": Channel(min=0, max=1000, unit="L/min", role="flow"),
    "power_w": Channel(min=0, max=20_000, unit="W", role="power"),
    "panel_v": Channel(min=0, max=1000, unit="V"),
    "soil_moisture_pct": Channel(min=0, max=100, unit="%", role="soil"),
    "soil_temp_c": Channel(min=-40, max=85, unit="°C"),
    "locked": Channel(kind="state", role="lock"),
    "fault": Channel(kind="state", role="fault"),
}
