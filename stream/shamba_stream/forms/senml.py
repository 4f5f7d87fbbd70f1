"""SenML in JSON, as RFC 8428 defines it."""

import ipaddress
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from shamba_stream.forms.samples import PayloadError, Sample, Value, parse, parse_list, read_value

VERSION = 10
MAX_RECORDS = 100_000

# A time below this counts from now.
_RELATIVE_BELOW_S = 2**28
_LONGEST_NAME = 256


class _Record(msgspec.Struct):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bs: float | None = None
    bver: int = VERSION
    n: str = ""
    u: str | None = None
    t: float = 0
    v: float | None = None
    vb: bool | None = None
    vs: str | None = None
    vd: str | None = None
    s: float | None = None


class Resolved(NamedTuple):
    """A record with every base field applied."""

    name: str
    t: float
    value: Value


def samples(payload: bytes, known_at: datetime) -> list[Sample]:
    """Gather a pack's records into one sample for each device and time."""
    gathered: dict[tuple[str, float], dict[str, Value]] = {}
    for name, t, value in resolve(payload, known_at):
        device, field = split_name(name)
        # Where the name is the device's alone, only the unit tells its values apart.
        gathered.setdefault((device, t), {})[field or value.unit or "value"] = value
    return [Sample(device, t, fields) for (device, t), fields in gathered.items()]


def resolve(payload: bytes, known_at: datetime) -> Iterator[Resolved]:
    """Apply base fields, each of which holds until a later record sets it again."""
    base = _Record(bn="", bt=0, bu="", bv=0, bs=0)
    for record in _records(payload):
        for label in ("bn", "bt", "bu", "bv", "bs"):
            if getattr(record, label) is not None:
                setattr(base, label, getattr(record, label))
        if len(name := (base.bn or "") + record.n) > _LONGEST_NAME:
            raise PayloadError(f"a SenML name is longer than {_LONGEST_NAME} characters")
        t = (base.bt or 0) + record.t
        if t < _RELATIVE_BELOW_S:
            t += known_at.timestamp()
        unit = record.u or base.bu or ""
        if (value := _value(record, base, unit)) is not None:
            yield Resolved(name, t, value)
        if record.s is not None:
            # A sum is the value's integral, so it is a field of its own, in another unit.
            device, field = split_name(name)
            total = Value((base.bs or 0) + record.s)
            yield Resolved(f"{device}/{field or unit or 'value'}.sum", t, total)


def split_name(name: str) -> tuple[str, str]:
    """Split a resolved name into a device and a field, which is empty if the name has none."""
    if "/" in name:
        device, _, field = name.rpartition("/")
    elif name.startswith("urn:dev:"):
        *head, field = [*name.split(":", 4), ""][:5]
        device = ":".join(head)
    elif ":" in name and not _is_address(name):
        device, _, field = name.rpartition(":")
    else:
        device, field = name, ""
    return device, field


def _records(payload: bytes) -> Iterator[_Record]:
    for text in parse_list(payload, MAX_RECORDS, "a SenML pack"):
        labels = parse(text, dict[str, msgspec.Raw], "a SenML record")
        if unknown := [label for label in labels if label.endswith("_")]:
            raise PayloadError(f"the SenML field {unknown[0][:40]!r} must be understood and is not")
        record = parse(text, _Record, "a SenML record")
        if record.bver > VERSION:
            raise PayloadError(f"the SenML pack is of version {record.bver}, after {VERSION}")
        yield record


def _value(record: _Record, base: _Record, unit: str) -> Value | None:
    if record.v is not None:
        return Value((base.bv or 0) + record.v, unit)
    if record.vb is not None:
        return Value(record.vb)
    if record.vs is not None:
        text = read_value(record.vs)
        return Value(text.value, text.unit or unit)
    return None if record.vd is None else Value(record.vd, unit)


def _is_address(name: str) -> bool:
    try:
        ipaddress.IPv6Address(name)
    except ValueError:
        return False
    return True
