"""True time on a board with no clock battery.

Time since boot is always right, so one number, the true moment of boot, dates every reading of
that boot. Readings taken before it is known are held, and repaired once it is.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shamba_edge_agent.wire.reading import MICROSECONDS, Timing

# A clock this near the truth is left alone: the store's word on the time is no more exact.
TOLERANCE_S = 30

_TIME_ERROR = 5  # What adjtimex(2) returns while nothing has synchronised the clock.
_TIMEX_BYTES = 512  # More than `struct timex` takes anywhere. All zeros, it changes nothing.


class Moment(NamedTuple):
    """What the board's clocks say."""

    boot_id: str
    uptime_s: float
    wall_s: float
    synced: bool


class Boot(NamedTuple):
    """A boot, and the Unix time at which it is taken to have begun."""

    id: str
    began_s: int


class Stamp(NamedTuple):
    """A time for a reading. If it cannot be vouched for, `hold` is what it was reckoned from."""

    t_us: int
    timing: Timing
    hold: Boot | None


Clock = Callable[[], Moment]


def system_clock() -> Moment:
    """Read the clocks of Linux. Elsewhere, as on a developer's laptop, the clock is trusted."""
    if not hasattr(time, "CLOCK_BOOTTIME"):
        return Moment("", time.monotonic(), time.time(), synced=True)
    synced = 0 <= _libc().adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) < _TIME_ERROR
    return Moment(_boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME), time.time(), synced)


class Timekeeper:
    """Dates readings, learning the truth from the kernel (NTP, GPS) or from the store."""

    def __init__(self, clock: Clock, *, trusted: bool, known: Boot | None) -> None:
        self._clock = clock
        self._trusted = trusted
        self._known = known if known and known.id == clock().boot_id else None

    @property
    def known(self) -> Boot | None:
        """This boot with its true beginning, if that has been learnt."""
        self._look()
        return self._known

    @property
    def synced(self) -> bool:
        """Whether the board's own clock is right just now, so the store need not be asked."""
        return self._look().synced

    @property
    def state(self) -> str:
        """The clock's state as a health report gives it: good, repaired or unknown."""
        return self.stamp().timing.name.lower()

    def learn(self, true_s: float) -> None:
        """Take the store's word that it is now this Unix time."""
        moment = self._clock()
        self._known = Boot(moment.boot_id, round(true_s - moment.uptime_s))

    def stamp(self, age_s: float = 0) -> Stamp:
        """Date something that happened `age_s` ago, to the second."""
        moment = self._look()
        wall_us = max(0, int(moment.wall_s - age_s)) * MICROSECONDS
        if self._known is None:
            return Stamp(wall_us, Timing.UNKNOWN, hold=_boot_of(moment))
        shift_us, timing = _correction(_boot_of(moment), self._known)
        return Stamp(wall_us + shift_us, timing, hold=None)

    def verdict(self, hold: Boot) -> tuple[int, Timing] | None:
        """Return the shift in microseconds and the flag for held readings, or None to hold on."""
        if hold.id != self._look().boot_id:
            return 0, Timing.UNKNOWN
        return None if self._known is None else _correction(hold, self._known)

    def _look(self) -> Moment:
        moment = self._clock()
        if self._trusted or moment.synced:
            self._known = _boot_of(moment)
            return moment._replace(synced=True)
        return moment


def _boot_of(moment: Moment) -> Boot:
    return Boot(moment.boot_id, round(moment.wall_s - moment.uptime_s))


def _correction(believed: Boot, true: Boot) -> tuple[int, Timing]:
    error_s = true.began_s - believed.began_s
    if abs(error_s) <= TOLERANCE_S:
        return 0, Timing.GOOD
    return error_s * MICROSECONDS, Timing.REPAIRED


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
