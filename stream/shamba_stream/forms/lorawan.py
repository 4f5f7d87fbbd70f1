"""Uplinks as LoRaWAN network servers pass them on: The Things Stack and ChirpStack."""

from datetime import datetime

import msgspec

from shamba_stream.forms.samples import PayloadError, Sample, Value, flatten, parse


class _EndDevice(msgspec.Struct):
    device_id: str


class _Uplink(msgspec.Struct):
    decoded_payload: dict[str, object] | None = None
    frm_payload: str | None = None
    received_at: str | None = None


class _ThingsEvent(msgspec.Struct):
    end_device_ids: _EndDevice | None = None
    uplink_message: _Uplink | None = None
    received_at: str | None = None
    result: _ThingsEvent | None = None


class _DeviceInfo(msgspec.Struct, rename="camel"):
    dev_eui: str


class _ChirpEvent(msgspec.Struct, rename="camel"):
    device_info: _DeviceInfo
    time: str | None = None
    data: str | None = None
    decoded: dict[str, object] | None = msgspec.field(default=None, name="object")
    tx_info: msgspec.Raw = msgspec.Raw()


def things_stack_samples(payload: bytes, known_at: datetime) -> list[Sample]:
    """Read a webhook's message, or the storage API's answer of one wrapped message a line."""
    try:
        events = msgspec.json.Decoder(_ThingsEvent).decode_lines(payload)
    except (ValueError, RecursionError) as error:
        raise PayloadError(f"not from The Things Stack: {str(error)[:200]}") from error
    if not events:
        raise PayloadError("not from The Things Stack: the message is empty")
    samples = []
    for wrapped in events:
        event = wrapped.result or wrapped
        if event.end_device_ids is None:
            raise PayloadError("not from The Things Stack: it has no end_device_ids")
        # Joins and downlink notices come through the same webhook, and hold no reading.
        if uplink := event.uplink_message:
            t = uplink.received_at or event.received_at or known_at.timestamp()
            device = event.end_device_ids.device_id
            decoded, raw = uplink.decoded_payload, uplink.frm_payload
            samples.append(_sample(device, t, decoded, raw, "payload formatter"))
    return samples


def chirpstack_samples(payload: bytes, known_at: datetime) -> list[Sample]:
    """Read an event in ChirpStack's JSON. The device is its EUI, since names need not be unique."""
    event = parse(payload, _ChirpEvent, "a ChirpStack event")
    # Of the events that one integration receives, only an uplink has either of these.
    if event.decoded is None and not event.tx_info:
        return []
    t = event.time or known_at.timestamp()
    return [_sample(event.device_info.dev_eui, t, event.decoded, event.data, "codec")]


def _sample(
    device: str, t: float | str, decoded: dict[str, object] | None, raw: str | None, cure: str
) -> Sample:
    if not decoded:
        problem = f"nothing decoded: set a {cure} on the network server"
        return Sample(device, t, {"base64": Value(raw)}, problem)
    return Sample(device, t, flatten(decoded))
