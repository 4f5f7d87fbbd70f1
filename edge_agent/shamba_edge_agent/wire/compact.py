"""The compact encoding of a batch of readings. docs/wire-format.md is its specification."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from math import gcd, isfinite

from shamba_edge_agent.wire import layout, packing
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import MAX_INTEGER, Reading, Timing

_CODES = {channel: code for code, channel in enumerate(layout.CODED_CHANNELS, start=1)}


def encode(batch_id: str, readings: Sequence[Reading]) -> bytes:
    """Return the message for these readings. Nothing is rounded: decoding gives them back."""
    groups: dict[tuple[str, Timing], list[Reading]] = defaultdict(list)
    for reading in readings:
        groups[reading.device, reading.timing].append(reading)
    values = sum(len(reading.values) for reading in readings)
    head = packing.name(batch_id) + packing.varint(len(readings)) + packing.varint(values)
    body = b"".join(map(_series, groups.values()))
    deflated = zlib.compress(body)
    if len(deflated) < len(body):
        return bytes([layout.VERSION | layout.DEFLATED]) + head + deflated
    return bytes([layout.VERSION]) + head + body


def decode(payload: bytes) -> list[Reading]:
    """Return a message's readings, device by device, or raise WireError."""
    readings = []
    for series in layout.parse(payload)[1]:
        unit_us = 10 ** (layout.TIME_DECIMALS - series.time_decimals)
        times = [time * unit_us for time in packing.unpack(series.times)]
        _check_times(times)
        rows: list[dict[str, float]] = [{} for _ in times]
        for channel, (present, decimals, packed) in series.columns.items():
            for row, value in zip(_present(rows, present), _values(decimals, packed), strict=True):
                row[channel] = value
        readings += [
            Reading(series.device, t_us, row, series.timing)
            for t_us, row in zip(times, rows, strict=True)
        ]
    return readings


def _series(readings: Sequence[Reading]) -> bytes:
    times = [reading.t_us for reading in readings]
    _check_times(times)
    common = gcd(*times)
    zeros = max(n for n in range(layout.TIME_DECIMALS + 1) if common % 10**n == 0)
    unit_us = 10**zeros
    channels = dict.fromkeys(channel for reading in readings for channel in reading.values)
    return b"".join(
        [
            packing.name(readings[0].device),
            bytes([readings[0].timing << 4 | layout.TIME_DECIMALS - zeros]),
            packing.varint(len(readings)),
            packing.run([time // unit_us for time in times]),
            bytes([len(channels)]),
            *(_column(channel, readings) for channel in channels),
        ]
    )


def _column(channel: str, readings: Sequence[Reading]) -> bytes:
    values = [reading.values[channel] for reading in readings if channel in reading.values]
    _check_values(values)
    code = _CODES.get(channel, 0)
    name = b"" if code else packing.name(channel)
    present = b""
    if len(values) < len(readings):
        present = packing.bits([channel in reading.values for reading in readings], width=1)
    decimals, packed = _pack(values)
    flags = code << 5 | (layout.HAS_GAPS if present else 0) | decimals
    return bytes([flags]) + name + present + packed


def _pack(values: Sequence[float]) -> tuple[int, bytes]:
    """Pack values at the coarsest decimal resolution that keeps each exact, or as doubles."""
    largest = max(map(abs, values))
    for decimals in range(layout.DOUBLES):
        scale = 10**decimals
        if largest * scale >= MAX_INTEGER:
            break
        if all(round(value * scale) / scale == value for value in values):
            return decimals, packing.run([round(value * scale) for value in values])
    return layout.DOUBLES, struct.pack(f"<{len(values)}d", *values)


def _present(rows: list[dict[str, float]], present: bytes | None) -> list[dict[str, float]]:
    if present is None:
        return rows
    return [row for i, row in enumerate(rows) if present[i // 8] & 0x80 >> i % 8]


def _values(decimals: int, packed: packing.Run | bytes) -> Sequence[float]:
    if isinstance(packed, bytes):
        values = struct.unpack(f"<{len(packed) // 8}d", packed)
        _check_values(values)
        return values
    scale = 10**decimals
    return [integer / scale for integer in packing.unpack(packed)]


def _check_times(times_us: Sequence[int]) -> None:
    if min(times_us) < 0 or max(times_us) >= MAX_INTEGER:
        raise WireError("A time is outside the years 1970 to 2255.")


def _check_values(values: Sequence[float]) -> None:
    if not all(map(isfinite, values)):
        raise WireError("A value is not a finite number. Leave it out instead.")
