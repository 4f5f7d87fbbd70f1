"""Map the named values of samples to channels. This is the careful path, a value at a time."""

from collections.abc import Callable, Sequence
from datetime import datetime
from fnmatch import fnmatchcase

import pyarrow as pa

from shamba_featurestore.fleet.settings import GatewaySettings
from shamba_featurestore.screening import Flaw
from shamba_featurestore.settings import Settings
from shamba_stream.forms import units
from shamba_stream.forms.decoded import Decoded, Decoder, Refusal
from shamba_stream.forms.samples import PayloadError, Sample, Value
from shamba_stream.forms.times import read_times
from shamba_stream.messages import MAX_READINGS, Message

_REASONS_SHOWN = 5


def sample_decoder(read: Callable[[bytes, datetime], list[Sample]]) -> Decoder:
    """Make a form's decoder from a function that reads one payload."""

    def decode(messages: Sequence[Message], settings: Settings) -> Decoded:
        samples, refusals = {}, {}
        for position, message in enumerate(messages):
            try:
                samples[position] = read(message.payload, message.known_at)
            except PayloadError as error:
                refusals[position] = Refusal(str(error))
        decoded = from_samples(samples, settings)
        decoded.refusals.update(refusals)
        return decoded

    return decode


def too_many(device: str | None, count: int) -> Refusal:
    reason = f"the message has {count:,} readings, over the limit of {MAX_READINGS:,}"
    return Refusal(reason, device, count)


def from_samples(by_message: dict[int, list[Sample]], settings: Settings) -> Decoded:
    """Give each sample a row. What fits no channel is a flaw, and the rest is still stored."""
    refusals = {
        position: too_many(samples[0].device, len(samples))
        for position, samples in by_message.items()
        if len(samples) > MAX_READINGS
    }
    numbered = [(m, s) for m, samples in by_message.items() if m not in refusals for s in samples]
    times, bad_times = read_times([sample.t for _, sample in numbered])
    mapper = _Mapper(settings)
    rows, flaws = [], {}
    for row, (_, sample) in enumerate(numbered):
        values, reasons = mapper.values(sample)
        rows.append(values)
        if spoiled := sample.problem or bad_times.get(row):
            flaws[row] = Flaw(spoiled, True, _as_sent(sample))
        elif reasons:
            flaws[row] = Flaw("; ".join(reasons[:_REASONS_SHOWN]), False, _as_sent(sample))
    readings = pa.table(
        {
            "message": pa.array([position for position, _ in numbered], pa.int64()),
            "device": pa.array([sample.device for _, sample in numbered], pa.string()),
            "t": times,
        }
        | {name: pa.array([r.get(name) for r in rows], pa.float64()) for name in settings.channels}
    )
    return Decoded(readings, flaws=flaws, refusals=refusals)


class _Mapper:
    def __init__(self, settings: Settings) -> None:
        self._channels = settings.channels
        self._ignored = settings.section("gateways", GatewaySettings).ignore_fields
        self._names = {
            field.lower(): name
            for name, channel in settings.channels.items()
            for field in (name, *channel.aliases)
        }

    def values(self, sample: Sample) -> tuple[dict[str, float], list[str]]:
        """Give a sample's values by channel, and the reason for each field that was left out."""
        values: dict[str, float] = {}
        reasons = []
        for field, sent in sample.fields.items():
            name = self._names.get(field.lower())
            if sent.value is None:
                continue
            if name is None:
                if not any(fnmatchcase(field, pattern) for pattern in self._ignored):
                    reasons.append(f"unknown channel {field!r:.70}")
                continue
            try:
                number = self._number(name, sent)
            except ValueError as error:
                reasons.append(f"{field} {error}")
                continue
            if values.setdefault(name, number) != number:
                reasons.append(f"{field} gives {name} a second, different value")
        return values, reasons

    def _number(self, name: str, sent: Value) -> float:
        channel, value = self._channels[name], sent.value
        is_flag = isinstance(value, bool)
        if not isinstance(value, int | float) or (is_flag and channel.kind != "state"):
            raise ValueError(f"is {value!r:.40}, which is not a number")
        if not abs(value) < 1e300:
            raise ValueError("is too large to be a measurement")
        if not (sent.unit and channel.unit):
            return float(value)
        converted = units.convert(float(value), sent.unit, channel.unit)
        if converted is None:
            raise ValueError(f"is in {sent.unit!r:.20}, but {name} is in {channel.unit}")
        return converted


def _as_sent(sample: Sample) -> dict[str, object]:
    fields = {
        name: f"{sent.value} {sent.unit}" if sent.unit else sent.value
        for name, sent in sample.fields.items()
    }
    # A JSON batch may give anything as its time, however large or deep.
    t: object = sample.t
    return fields | {"t": "unreadable" if isinstance(t, dict | list) else t}
