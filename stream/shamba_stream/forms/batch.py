"""The JSON batch: `{"id": ..., "device": ..., "readings": [{"t": ..., "flow_lpm": ...}]}`.

A clean batch is decoded straight into typed rows and then into columns, with no Python code run
for each reading. Any other takes the careful path, which finds the value at fault.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from shamba_featurestore.screening import Flaw
from shamba_featurestore.settings import Settings
from shamba_stream.forms.decoded import Decoded, Refusal
from shamba_stream.forms.mapping import from_samples, too_many
from shamba_stream.forms.samples import PayloadError, Sample, flatten, parse
from shamba_stream.forms.times import read_times
from shamba_stream.messages import MAX_BATCH_ID_LENGTH, MAX_READINGS, Message

_BLOCK_BYTES = 1 << 20

_BatchId = Annotated[str, msgspec.Meta(max_length=MAX_BATCH_ID_LENGTH)]


class _Envelope(msgspec.Struct):
    id: object = None
    device: object = None
    readings: msgspec.Raw = msgspec.Raw(b"null")


def decode(messages: Sequence[Message], settings: Settings) -> Decoded:
    """Decode JSON batches, in blocks whose rows stay in the processor's cache."""
    ends = np.cumsum([len(message.payload) for message in messages]) // _BLOCK_BYTES
    cuts = [0, *np.flatnonzero(np.diff(ends)) + 1, len(messages)]
    whole = Decoded.join(
        [(range(a, b), _block(messages[a:b], settings)) for a, b in pairwise(cuts)]
    )
    return replace(whole, readings=whole.readings.combine_chunks())


def _block(messages: Sequence[Message], settings: Settings) -> Decoded:
    read = _strict_decoder(tuple((name, c.kind) for name, c in settings.channels.items())).decode
    clean, others = {}, []
    for position, message in enumerate(messages):
        try:
            clean[position] = read(message.payload)
        except ValueError, RecursionError:
            others.append(position)
    quick = _columns(list(clean.values()), settings)
    if not others:
        return quick
    careful = _carefully([messages[position].payload for position in others], settings)
    return Decoded.join([(list(clean), quick), (others, careful)])


@cache
def _strict_decoder(channels: tuple[tuple[str, str], ...]) -> msgspec.json.Decoder[Any]:
    values: list[Any] = [
        (f"c{n}", float | bool | None if kind == "state" else float | None, math.nan)
        for n, (_, kind) in enumerate(channels)
    ]
    row: Any = msgspec.defstruct(
        "Row",
        [("t", str | float), *values],
        rename={f"c{n}": name for n, (name, _) in enumerate(channels)},
        forbid_unknown_fields=True,
        gc=False,
    )
    rows: Any = Annotated[list[row], msgspec.Meta(max_length=MAX_READINGS)]
    fields: list[Any] = [("device", str), ("readings", rows), ("id", _BatchId, "")]
    return msgspec.json.Decoder(msgspec.defstruct("Batch", fields, gc=False))


def _columns(batches: list[Any], settings: Settings) -> Decoded:
    rows = list(chain.from_iterable(batch.readings for batch in batches))
    message = np.repeat(np.arange(len(batches)), [len(batch.readings) for batch in batches])
    times, bad_times = read_times(list(map(attrgetter("t"), rows)))
    devices = pa.array([batch.device for batch in batches], pa.string())
    columns = {"message": message, "device": devices.take(message), "t": times}
    for n, name in enumerate(settings.channels):
        columns[name] = np.fromiter(map(attrgetter(f"c{n}"), rows), np.float64, len(rows))
    flaws = {row: Flaw(reason, True, _as_sent(rows[row])) for row, reason in bad_times.items()}
    return Decoded(pa.table(columns), dict(enumerate(batch.id for batch in batches)), flaws)


def _as_sent(row: msgspec.Struct) -> dict[str, object]:
    return {name: value for name, value in msgspec.to_builtins(row).items() if value == value}


def _carefully(payloads: list[bytes], settings: Settings) -> Decoded:
    ids, samples, refusals = {}, {}, {}
    for position, payload in enumerate(payloads):
        device, count = None, 0
        try:
            envelope = parse(payload, _Envelope, "a JSON batch")
            device = envelope.device if isinstance(envelope.device, str) else None
            ids[position] = _read_id(envelope.id)
            readings = parse(envelope.readings, list[msgspec.Raw], 'a batch with a "readings" list')
            count = len(readings)
            if device is None:
                raise PayloadError('a batch needs "device" as text')
        except PayloadError as error:
            refusals[position] = Refusal(str(error), device, count)
            continue
        if count > MAX_READINGS:
            refusals[position] = too_many(device, count)
        else:
            samples[position] = [_sample(device, reading) for reading in readings]
    decoded = from_samples(samples, settings)
    return Decoded(decoded.readings, ids, decoded.flaws, refusals)


def _read_id(value: object) -> str:
    text = "" if value is None else str(value) if type(value) in (str, int) else None
    if text is None or len(text) > MAX_BATCH_ID_LENGTH:
        raise PayloadError(f'"id" must be text of at most {MAX_BATCH_ID_LENGTH} characters')
    return text


def _sample(device: str, reading: msgspec.Raw) -> Sample:
    try:
        fields = parse(reading, dict[str, Any], "a reading")
        return Sample(device, fields.pop("t", None), flatten(fields))
    except PayloadError as error:
        as_text = {"unread": bytes(reading).decode(errors="replace")}
        return Sample(device, "", flatten(as_text), problem=str(error))
