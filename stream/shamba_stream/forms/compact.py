"""The agent's compact batches, as docs/wire-format.md defines them.

The columns of all clean batches are unpacked together, with no Python code run for each reading.
A batch with anything to explain takes the careful path that every other form takes.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_edge_agent.wire import compact, layout
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.layout import Column, Series
from shamba_edge_agent.wire.packing import Run
from shamba_edge_agent.wire.reading import MAX_INTEGER, MAX_READINGS, MAX_VALUES, Reading, Timing
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.settings import Settings
from shamba_stream.forms.decoded import Decoded, Refusal
from shamba_stream.forms.mapping import from_samples
from shamba_stream.forms.samples import Sample, Value
from shamba_stream.messages import Message

Integers = NDArray[np.int64]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# About what one value, or one reading's time, takes in a JSON batch.
_JSON_BYTES_EACH = 16


def decode(messages: Sequence[Message], settings: Settings) -> Decoded:
    """Decode compact batches."""
    ids: dict[int, str] = {}
    clean: dict[int, list[Series]] = {}
    for position, message in enumerate(messages):
        try:
            ids[position], series = layout.parse(message.payload)
        except WireError:
            continue
        if _is_plain(series, settings):
            clean[position] = series
    table, suspect = _table(clean)
    if suspect:
        clean = {position: series for position, series in clean.items() if position not in suspect}
        table, _ = _table(clean)
    others = [position for position in range(len(messages)) if position not in clean]
    careful = _carefully([messages[position].payload for position in others], settings)
    return Decoded.join([(range(len(messages)), Decoded(table, ids)), (others, careful)])


def size_as_json(payload: bytes) -> int:
    """Estimate a batch's size as JSON. Its own length says little about the memory it will take."""
    try:
        head = layout.head(payload)
    except WireError:
        return len(payload)
    declared = min(head.readings, MAX_READINGS) + min(head.values, MAX_VALUES)
    return len(payload) + _JSON_BYTES_EACH * declared


def _is_plain(batch: Sequence[Series], settings: Settings) -> bool:
    known = settings.channels.keys()
    return all(each.columns.keys() <= known and each.timing != Timing.UNKNOWN for each in batch)


def _table(batches: Mapping[int, list[Series]]) -> tuple[pa.Table, set[int]]:
    """Return the readings, and the batches that hold a number which the format does not allow."""
    series = [each for batch in batches.values() for each in batch]
    lengths = np.array([each.length for each in series], np.int64)
    of_row = np.repeat(np.arange(len(series)), lengths)
    message = np.repeat(np.array(list(batches), np.int64), list(map(len, batches.values())))[of_row]

    ticks = _unpack([each.times for each in series])
    unit_us = np.array([10 ** (layout.TIME_DECIMALS - s.time_decimals) for s in series], np.int64)
    invalid = (ticks < 0) | (ticks > ((MAX_INTEGER - 1) // unit_us)[of_row])
    columns = {
        "message": message,
        "device": pa.array([each.device for each in series], pa.string()).take(of_row),
        "t": pa.array(ticks * unit_us[of_row], TIMESTAMP),
        "time_repaired": np.array([s.timing == Timing.REPAIRED for s in series], bool)[of_row],
    }

    by_channel: dict[str, dict[int, Column]] = defaultdict(dict)
    for index, each in enumerate(series):
        for channel, column in each.columns.items():
            by_channel[channel][index] = column
    for channel, found in by_channel.items():
        values = _values(list(found.values()))
        rows: slice | NDArray[np.bool_] = slice(None)
        columns[channel] = values
        if len(values) < len(of_row):
            rows, columns[channel] = _present(found, lengths), np.full(len(of_row), np.nan)
            columns[channel][rows] = values
        invalid[rows] |= ~np.isfinite(values)
    return pa.table(columns), set(message[invalid].tolist())


def _present(columns: Mapping[int, Column], lengths: Integers) -> NDArray[np.bool_]:
    """Say which rows have a value of one channel, given its column in each series that has one."""
    has_column = np.zeros(len(lengths), bool)
    has_column[list(columns)] = True
    present = np.repeat(has_column, lengths)
    ends = np.cumsum(lengths)
    for index, (mask, _, _) in columns.items():
        if mask is not None:
            bits = np.unpackbits(np.frombuffer(mask, np.uint8), count=lengths[index])
            present[ends[index] - lengths[index] : ends[index]] = bits
    return present


def _values(columns: Sequence[Column]) -> NDArray[np.float64]:
    """Return the columns' values end to end, with infinity for an integer that is too large."""
    runs = [packed for _, _, packed in columns if not isinstance(packed, bytes)]
    decimals = np.array([places for _, places, _ in columns])
    is_run = decimals != layout.DOUBLES
    integers = _unpack(runs)
    scaled: NDArray[np.float64] = integers / np.repeat(
        10 ** decimals[is_run] * 1.0, [run[0] for run in runs]
    )
    scaled[np.abs(integers, out=integers) >= MAX_INTEGER] = np.inf
    if is_run.all():
        return scaled

    doubles = [packed for _, _, packed in columns if isinstance(packed, bytes)]
    counts = [len(p) // 8 if isinstance(p, bytes) else p[0] for _, _, p in columns]
    is_double = np.repeat(~is_run, counts)
    values = np.empty(len(is_double))
    values[is_double] = np.frombuffer(b"".join(doubles), "<f8")
    values[~is_double] = scaled
    return values


def _unpack(runs: Sequence[Run]) -> Integers:
    """Return the integers of all the runs, end to end."""
    if not runs:
        return np.empty(0, np.int64)
    *numbers, fields = zip(*runs, strict=True)
    lengths, firsts, steps, widths = np.array(numbers, np.int64)
    sizes = np.fromiter(map(len, fields), np.int64, len(runs))
    starts = np.cumsum(lengths) - lengths

    # Every field lies within the eight bytes from the one in which it starts.
    padded = b"".join([bytes(8), *fields, bytes(8)])
    words = np.ndarray(len(padded) - 7, ">u8", padded, strides=(1,)).astype(np.uint64)
    # A run's first integer has no field: what is read for it is replaced.
    width = np.repeat(widths, lengths)
    bit = np.cumsum(width)
    bit += np.repeat(8 * (8 + np.cumsum(sizes) - sizes) - bit[starts] - widths, lengths)
    # In place from here on: fresh arrays of this size cost more than the arithmetic.
    field = words.take(bit >> 3)
    field <<= np.bitwise_and(bit, 7, out=bit).view(np.uint64)
    field >>= np.subtract(64, width, out=width).view(np.uint64)

    integers = field.view(np.int64)
    integers += np.repeat(steps, lengths)
    integers[starts] = firsts
    # One sum serves all runs, once each start undoes the run before. Overflow wraps there and back.
    integers[starts[1:]] -= np.add.reduceat(integers, starts)[:-1]
    return np.asarray(np.cumsum(integers, out=integers))


def _carefully(payloads: Sequence[bytes], settings: Settings) -> Decoded:
    ids, readings, refusals = {}, {}, {}
    for position, payload in enumerate(payloads):
        count = 0
        try:
            head = layout.head(payload)
            ids[position], count = head.id, min(head.readings, 2**31 - 1)
            readings[position] = compact.decode(payload)
        except WireError as error:
            refusals[position] = Refusal(str(error), readings=count)
    samples = {position: list(map(_sample, batch)) for position, batch in readings.items()}
    decoded = from_samples(samples, settings)
    repaired = [each.timing == Timing.REPAIRED for batch in readings.values() for each in batch]
    table = decoded.readings.append_column("time_repaired", pa.array(repaired, pa.bool_()))
    return Decoded(table, ids, decoded.flaws, refusals)


def _sample(reading: Reading) -> Sample:
    fields = {channel: Value(value) for channel, value in reading.values.items()}
    t = (_EPOCH + timedelta(microseconds=reading.t_us)).isoformat()
    if reading.timing == Timing.UNKNOWN:
        # Not a time that can be read, so that replaying the reject cannot store it under one.
        return Sample(
            reading.device, f"unknown: the clock said {t}", fields, problem="time unknown"
        )
    return Sample(reading.device, t, fields)
