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


def batch_id(payload: bytes) -> str:
    """Return a batch's id. It comes first, so that even a refused batch can get a receipt."""
    return _head(Cursor(payload))[1]


def parse(payload: bytes) -> list[Series]:
    """Return a batch's series, or raise WireError."""
    cursor = Cursor(payload)
    marker, _ = _head(cursor)
    if marker & DEFLATED:
        cursor = Cursor(_inflate(cursor.rest()))
    budget = _Budget()
    series = [_series(cursor, budget) for _ in range(cursor.varint())]
    if cursor.rest():
        raise WireError("There are bytes after the last series.")
    return series


class _Budget:
    """Counts what a batch unpacks to. A steady column takes no bits, so its size says little."""

    def __init__(self) -> None:
        self.readings = 0
        self.values = 0
        self.channels: set[str] = set()

    def add_readings(self, count: int) -> None:
        self.readings += count
        if self.readings > MAX_READINGS:
            raise WireError(f"A batch may hold {MAX_READINGS:,} readings. Split it.")

    def add_values(self, channel: str, count: int) -> None:
        self.values += count
        self.channels.add(channel)
        if self.values > MAX_VALUES or len(self.channels) > MAX_CHANNELS:
            raise WireError(
                f"A batch may hold {MAX_VALUES:,} values of {MAX_CHANNELS} channels. Split it."
            )


def _head(cursor: Cursor) -> tuple[int, str]:
    marker = cursor.byte()
    if marker & ~DEFLATED != VERSION:
        raise WireError(f"This is not version {VERSION} of the compact encoding.")
    return marker, cursor.name()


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
    budget.add_readings(length)
    times = cursor.run(length)
    columns = [_column(cursor, length, budget) for _ in range(cursor.byte())]
    if len({column.channel for column in columns}) < len(columns):
        raise WireError(f"The series of {device!r} has a channel twice.")
    return Series(device, Timing(timing), time_decimals, times, columns)


def _column(cursor: Cursor, length: int, budget: _Budget) -> Column:
    head = cursor.byte()
    code, decimals = head >> 5, head & 0x0F
    channel = CODED_CHANNELS[code - 1] if code else cursor.name()
    present = None
    if head & HAS_GAPS:
        present = cursor.take((length + 7) // 8)
        length = (int.from_bytes(present) >> (-length % 8)).bit_count()
        if length == 0:
            raise WireError(f"The column {channel!r} has no values.")
    budget.add_values(channel, length)
    values = cursor.take(8 * length) if decimals == DOUBLES else cursor.run(length)
    return Column(channel, present, decimals, values)
