"""The structure of a compact batch, checked and split into columns that are still packed.

Nothing here loops over readings, so the cloud can unpack the columns with NumPy.
"""

import zlib
from typing import NamedTuple

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.packing import Cursor, Run
from shamba_edge_agent.wire.reading import (
    MAX_BODY_BYTES,
    MAX_CHANNELS,
    MAX_READINGS,
    MAX_VALUES,
    Timing,
)

VERSION = 1
DEFLATED = 0x80

# These channels go by their place here, from 1. Code 0 says that a name follows.
CODED_CHANNELS = (
    "flow_lpm",
    "power_w",
    "panel_v",
    "soil_moisture_pct",
    "soil_temp_c",
    "locked",
    "fault",
)
HAS_GAPS = 0x10
DOUBLES = 0x0F
TIME_DECIMALS = 6


class Head(NamedTuple):
    """The start of a batch. It gives the size, since a steady column takes almost no bytes."""

    deflated: bool
    id: str
    readings: int
    values: int


class Column(NamedTuple):
    """One channel of a series: a run of value x 10^decimals, or little-endian doubles.

    `present` has a bit for each reading, high bit first, or is None when all have a value.
    """

    channel: str
    present: bytes | None
    decimals: int
    values: Run | bytes


class Series(NamedTuple):
    """Readings of one device. `times` are Unix seconds x 10^time_decimals."""

    device: str
    timing: Timing
    time_decimals: int
    times: Run
    columns: list[Column]


def head(payload: bytes) -> Head:
    """Return a batch's id and size without unpacking it, or raise WireError."""
    return _head(Cursor(payload))


def parse(payload: bytes) -> list[Series]:
    """Return a batch's series, or raise WireError."""
    cursor = Cursor(payload)
    declared = _head(cursor)
    budget = _Budget(declared)
    if declared.deflated:
        cursor = Cursor(_inflate(cursor.rest()))
    series = []
    while budget.readings:
        series.append(_series(cursor, budget))
    if cursor.rest():
        raise WireError("There are bytes after the last series.")
    if budget.values:
        raise WireError("The batch holds less than it declares.")
    return series


class _Budget:
    """What is left of the size that a batch declared."""

    def __init__(self, declared: Head) -> None:
        if declared.readings > MAX_READINGS or declared.values > MAX_VALUES:
            raise WireError(
                f"A batch may hold {MAX_READINGS:,} readings and {MAX_VALUES:,} values. Split it."
            )
        self.readings = declared.readings
        self.values = declared.values
        self._channels: set[str] = set()

    def spend_readings(self, count: int) -> None:
        self.readings -= count
        if self.readings < 0:
            raise WireError("The batch holds more readings than it declares.")

    def spend_values(self, channel: str, count: int) -> None:
        self.values -= count
        if self.values < 0:
            raise WireError("The batch holds more values than it declares.")
        self._channels.add(channel)
        if len(self._channels) > MAX_CHANNELS:
            raise WireError(f"A batch may hold {MAX_CHANNELS} channels. Split it.")


def _head(cursor: Cursor) -> Head:
    marker = cursor.byte()
    if marker & ~DEFLATED != VERSION:
        raise WireError(f"This is not version {VERSION} of the compact encoding.")
    return Head(bool(marker & DEFLATED), cursor.name(), cursor.varint(), cursor.varint())


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        body = inflater.decompress(data, MAX_BODY_BYTES + 1)
    except zlib.error as error:
        raise WireError(f"The compressed body is damaged: {error}") from error
    if len(body) > MAX_BODY_BYTES:
        raise WireError(f"A batch may decompress to {MAX_BODY_BYTES:,} bytes. Split it.")
    if not inflater.eof or inflater.unused_data:
        raise WireError("The compressed body does not end with the message.")
    return body


def _series(cursor: Cursor, budget: _Budget) -> Series:
    device = cursor.name()
    timing, time_decimals = divmod(cursor.byte(), 16)
    if timing > Timing.UNKNOWN or time_decimals > TIME_DECIMALS:
        raise WireError(f"The time byte of {device!r} is not valid.")
    length = cursor.varint()
    if length == 0:
        raise WireError(f"The series of {device!r} has no readings.")
    budget.spend_readings(length)
    times = cursor.run(length)
    columns = [_column(cursor, length, budget) for _ in range(cursor.byte())]
    if len({column.channel for column in columns}) < len(columns):
        raise WireError(f"The series of {device!r} has a channel twice.")
    return Series(device, Timing(timing), time_decimals, times, columns)


def _column(cursor: Cursor, length: int, budget: _Budget) -> Column:
    flags = cursor.byte()
    code, decimals = flags >> 5, flags & 0x0F
    channel = CODED_CHANNELS[code - 1] if code else cursor.name()
    present = None
    if flags & HAS_GAPS:
        present = cursor.take((length + 7) // 8)
        length = (int.from_bytes(present) >> (-length % 8)).bit_count()
        if length == 0:
            raise WireError(f"The column {channel!r} has no values.")
    budget.spend_values(channel, length)
    values = cursor.take(8 * length) if decimals == DOUBLES else cursor.run(length)
    return Column(channel, present, decimals, values)
