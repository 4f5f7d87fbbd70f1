"""Local days, daylight saving included."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

TIMESTAMP = pa.timestamp("us", "UTC")
MINUTE_US = 60_000_000
DAY_US = 1440 * MINUTE_US
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_QUARTER_US = 15 * MINUTE_US


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def day_number(day: date) -> int:
    """Count days from 1970, as Arrow does."""
    return (day - EPOCH.date()).days


def day_from_number(number: int) -> date:
    return EPOCH.date() + timedelta(days=number)


@dataclass(frozen=True)
class Calendar:
    """Where days begin and end in one zone."""

    zone: ZoneInfo
    grace: timedelta

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def end_of(self, day: date) -> datetime:
        return self.start_of(day + timedelta(days=1))

    def closed_through(self, now: datetime) -> date:
        """Give the last day that the clock has closed, whatever its devices have sent."""
        return self.day_of(now - self.grace) - timedelta(days=1)

    def wall_micros(self, micros: NDArray[np.int64]) -> NDArray[np.int64]:
        """Turn UTC microseconds into what the wall clock showed."""
        if len(micros) == 0:
            return micros
        # Offsets change on quarter-hours, so a dense column needs one look-up for each of those.
        quarters = micros // _QUARTER_US
        first, last = int(quarters.min()), int(quarters.max())
        if last - first >= len(micros):
            return micros + self._offsets(micros)
        offsets = self._offsets(np.arange(first, last + 1) * _QUARTER_US)
        return micros + offsets[quarters - first]

    def days_of(self, times: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Give the local day of each timestamp. None may be null."""
        micros = times.cast(TIMESTAMP).cast(pa.int64()).to_numpy()
        return pa.array((self.wall_micros(micros) // DAY_US).astype(np.int32)).cast(pa.date32())

    def bounds_micros(self, days: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Give the start and end, in UTC microseconds, of each numbered day."""
        distinct, index = np.unique(days, return_inverse=True)
        dates = [day_from_number(number) for number in distinct.tolist()]
        starts = np.array([to_micros(self.start_of(day)) for day in dates], np.int64)
        ends = np.array([to_micros(self.end_of(day)) for day in dates], np.int64)
        return starts[index], ends[index]

    def _offsets(self, micros: NDArray[np.int64]) -> NDArray[np.int64]:
        zoned = pa.array(micros).cast(pa.timestamp("us", self.zone.key))
        wall: NDArray[np.int64] = pc.local_timestamp(zoned).cast(pa.int64()).to_numpy()
        return wall - micros
