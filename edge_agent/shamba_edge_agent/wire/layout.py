"""The structure of a compact batch, checked and split into columns that are still packed.

Nothing here loops over readings, so the cloud can unpack the columns with NumPy.
"""

import zlib
from typing import NamedTuple

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.packing import Run, read_bytes, read_name, read_run, read_varint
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

_TIMINGS = tuple(Timing)
_ENDS_EARLY = "The message ends early."


class Head(NamedTuple):
    """The start of a batch. It gives the size, since a steady column takes almost no bytes."""

    id: str
    readings: int
    values: int
    body_at: int


Column = tuple[bytes | None, int, Run | bytes]
"""Presence, decimals, and the values: a run of value x 10^decimals, or little-endian doubles.

Presence has a bit for each reading, high bit first, or is None when all have a value.
"""


class Series(NamedTuple):
    """Readings of one device. `times` are Unix seconds x 10^time_decimals."""

    device: str
    timing: Timing
    length: int
    time_decimals: int
    times: Run
    columns: dict[str, Column]


def head(payload: bytes) -> Head:
    """Return a batch's id and size without unpacking it, or raise WireError."""
    try:
        if payload[0] & ~DEFLATED != VERSION:
            raise WireError(f"This is not version {VERSION} of the compact encoding.")
        batch_id, at = read_name(payload, 1)
        readings, at = read_varint(payload, at)
        values, at = read_varint(payload, at)
    except IndexError:
        raise WireError(_ENDS_EARLY) from None
    return Head(batch_id, readings, values, at)


def parse(payload: bytes) -> tuple[str, list[Series]]:
    """Return a batch's id and series, or raise WireError."""
    batch_id, readings, values, at = head(payload)
    if readings > MAX_READINGS or values > MAX_VALUES:
        raise WireError(
            f"A batch may hold {MAX_READINGS:,} readings and {MAX_VALUES:,} values. Split it."
        )
    body = _inflate(payload[at:]) if payload[0] & DEFLATED else payload[at:]
    try:
        return batch_id, _body(body, readings, values)
    except IndexError:
        raise WireError(_ENDS_EARLY) from None


def _body(data: bytes, readings: int, values: int) -> list[Series]:
    """Read series until they hold the declared numbers of readings and values."""
    found, at = [], 0
    channels: set[str] = set()
    while readings:
        series, its_values, at = _series(data, at, readings)
        found.append(series)
        readings -= series.length
        if (values := values - its_values) < 0:
            raise WireError("The batch holds more values than it declares.")
        channels.update(series.columns)
        if len(channels) > MAX_CHANNELS:
            raise WireError(f"A batch may hold {MAX_CHANNELS} channels. Split it.")
    if at < len(data):
        raise WireError("There are bytes after the last series.")
    if values:
        raise WireError("The batch holds less than it declares.")
    return found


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


def _series(data: bytes, at: int, most: int) -> tuple[Series, int, int]:
    """Return a series, its number of values, and the place after it."""
    device, at = read_name(data, at)
    timing, time_decimals = divmod(data[at], 16)
    if timing >= len(_TIMINGS) or time_decimals > TIME_DECIMALS:
        raise WireError(f"The time byte of {device!r} is not valid.")
    length, at = read_varint(data, at + 1)
    if length == 0:
        raise WireError(f"The series of {device!r} has no readings.")
    if length > most:
        raise WireError("The batch holds more readings than it declares.")
    times, at = read_run(data, at, length)
    columns, values, at = _columns(data, at, length)
    return Series(device, _TIMINGS[timing], length, time_decimals, times, columns), values, at


def _columns(data: bytes, at: int, length: int) -> tuple[dict[str, Column], int, int]:
    columns: dict[str, Column] = {}
    packed: Run | bytes
    total, wanted, at = 0, data[at], at + 1
    for _ in range(wanted):
        flags, at = data[at], at + 1
        code, decimals = flags >> 5, flags & 0x0F
        channel, at = (CODED_CHANNELS[code - 1], at) if code else read_name(data, at)
        present, count = None, length
        if flags & HAS_GAPS:
            present, at = read_bytes(data, at, (length + 7) // 8)
            if not (count := (int.from_bytes(present) >> (-length % 8)).bit_count()):
                raise WireError(f"The column {channel!r} has no values.")
        if decimals == DOUBLES:
            packed, at = read_bytes(data, at, 8 * count)
        else:
            packed, at = read_run(data, at, count)
        columns[channel] = present, decimals, packed
        total += count
    if len(columns) < wanted:
        raise WireError("A series has a channel twice.")
    return columns, total, at
