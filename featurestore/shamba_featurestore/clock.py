"""The time, as something that a caller hands in."""

from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import AwareDatetime, PositiveFloat

from shamba_featurestore.settings import Section

Clock = Callable[[], datetime]


def wall_clock() -> datetime:
    return datetime.now(UTC)


class ReplayClock(Section):
    """The `[clock]` section: run through the past at speed, until it meets the wall clock."""

    starts_at: AwareDatetime | None = None
    started: AwareDatetime | None = None
    speed: PositiveFloat = 1

    def __call__(self) -> datetime:
        now = wall_clock()
        if self.starts_at is None or self.started is None:
            return now
        elapsed = min((now - self.started) * self.speed, now - self.starts_at)
        return (self.starts_at + elapsed).astimezone(UTC)
