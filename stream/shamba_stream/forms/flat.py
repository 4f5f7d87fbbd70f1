"""One reading as a flat JSON object, as simple firmware sends it."""

from datetime import datetime

from shamba_stream.forms.samples import PayloadError, Sample, flatten, parse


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
