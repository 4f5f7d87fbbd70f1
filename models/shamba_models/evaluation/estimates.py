"""A figure with its 95% interval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A measured value and the range that resampling customers gives it."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"
