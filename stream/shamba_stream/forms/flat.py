"""One reading as a flat JSON object, as simple firmware sends it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from shamba_featurestore.settings import Settings
from shamba_stream.forms.decoded import Decoded
from shamba_stream.forms.mapping import sample_decoder
from shamba_stream.forms.samples import PayloadError, Sample, flatten, parse
from shamba_stream.messages import MAX_BATCH_ID_LENGTH, Message


class _Named(msgspec.Struct):
    id: str | int


def decode(messages: Sequence[Message], settings: Settings) -> Decoded:
    """Decode flat readings. One that has an `id` gets it back in its receipt."""
    decoded = sample_decoder(samples)(messages, settings)
    for position, message in enumerate(messages):
        with suppress(PayloadError):
            if len(name := str(parse(message.payload, _Named, "named").id)) <= MAX_BATCH_ID_LENGTH:
                decoded.ids[position] = name
    return decoded


def samples(payload: bytes, known_at: datetime) -> list[Sample]:
    """Read `{"device": ..., "t": ..., "flow_lpm": ...}`. Without `t`, it is dated on arrival."""
    fields = parse(payload, dict[str, object], "a flat reading")
    fields.pop("id", None)
    device, t = fields.pop("device", None), fields.pop("t", known_at.timestamp())
    if not isinstance(device, str):
        raise PayloadError('a flat reading needs "device" as text')
    if isinstance(t, bool) or not isinstance(t, int | float | str):
        raise PayloadError('"t" must be ISO 8601 with an offset, or Unix seconds')
    return [Sample(device, t, flatten(fields))]
