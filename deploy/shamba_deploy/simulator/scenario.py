"""What to simulate, and the random streams that make any part of it repeatable."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from shamba_featurestore.errors import ShambaError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

EAST_AFRICA = timezone(timedelta(hours=3))
DAY_S = 86_400
MAX_CUSTOMERS = 1_000_000
MAX_DAYS = 3_650

# A default is this many days unpaid in a row, reached within the horizon after a label's date.
DEFAULT_UNPAID_DAYS = 90
HORIZON_DAYS = 180


class Stream(IntEnum):
    """Each part draws its own numbers, so that a change to one leaves the others as they were."""

    FARMERS = auto()
    SURVEY = auto()
    RISK = auto()
    PAYMENTS = auto()
    WEATHER = auto()
    FIELDS = auto()
    NETWORK = auto()
    SENSORS = auto()


@dataclass(frozen=True)
class Scenario:
    """The size of a simulated fleet, and what default depends on.

    Each signal is in log-odds of default for one standard deviation of a hidden trait. Zero
    switches it off.

    - `level_signal`: riskier farmers water less, and less still just before they stop paying.
    - `timing_signal`: riskier farmers water after noon instead of before it, and no less.
    - `payment_signal`: riskier farmers pay late more often, and are locked out meanwhile.
    - `survey_signal`: riskier farmers leave more survey questions unanswered.
    """

    customers: int = 300
    days: int = 120
    start: date = date(2025, 1, 1)
    seed: int = 0
    interval_minutes: int = 15
    default_rate: float = 0.05
    level_signal: float = 0.5
    timing_signal: float = 0.8
    payment_signal: float = 0.6
    survey_signal: float = 0.3

    def __post_init__(self) -> None:
        limits = {
            "customers": (1, MAX_CUSTOMERS),
            "days": (1, MAX_DAYS),
            "seed": (0, 2**32),
            "interval_minutes": (1, 60),
            "default_rate": (0, 1),
            **{f"{part}_signal": (0, 100) for part in ("level", "timing", "payment", "survey")},
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise ShambaError(
                    f"Simulation: {name.replace('_', ' ')} is {getattr(self, name)}. "
                    f"Choose a value from {low} to {high:,}."
                )
        if 60 % self.interval_minutes:
            raise ShambaError(
                f"Simulation: an interval of {self.interval_minutes} minutes does not divide an "
                "hour. Choose one that does, such as 5, 15 or 60."
            )

    def date_of(self, day: int) -> date:
        """Give the date of a day, counting from 0 at `start`."""
        return self.start + timedelta(days=day)

    def midnight(self, day: int) -> datetime:
        """Give the moment at which a day begins in Kenya."""
        return datetime.combine(self.date_of(day), time(), EAST_AFRICA)

    def midnight_s(self, day: int) -> int:
        """Give the Unix second at which a day begins in Kenya."""
        return int(self.midnight(day).timestamp())

    def random(self, stream: Stream, day: int = 0) -> np.random.Generator:
        """Give the numbers of one part on one day, whatever has been drawn before."""
        return np.random.default_rng([self.seed, stream, self.date_of(day).toordinal()])
