"""The health report: a gateway's account of its readings, clock, outbox and data use."""

import json
from typing import NamedTuple

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import is_count, is_name

MAX_PROBLEM_CHARACTERS = 300


class Account(NamedTuple):
    """One device's readings: sampled = delivered + pending + lost.

    Delivered readings have a receipt, so the store has either stored or rejected them.
    """

    sampled: int
    delivered: int
    pending: int
    lost: int


class SourceHealth(NamedTuple):
    """How many lines or polls of a source gave no reading, and what went wrong last."""

    bad: int
    problem: str | None


class Health(NamedTuple):
    """A report. Its counts run from the making of the outbox, whose id is `outbox`.

    `clock` is "good", "repaired" (it is wrong, by a known amount) or "unknown". `damaged` counts
    the times that damage to the outbox was set aside. `wire_bytes` includes TLS, TCP and IP.
    """

    version: str
    outbox: str
    clock: str
    outbox_bytes: int
    damaged: int
    wire_bytes: int
    devices: dict[str, Account]
    sources: dict[str, SourceHealth]


def encode(health: Health) -> bytes:
    """Return the report as JSON."""
    fields = health._asdict() | {
        "devices": {device: account._asdict() for device, account in health.devices.items()},
        "sources": {name: source._asdict() for name, source in health.sources.items()},
    }
    return json.dumps(fields, separators=(",", ":")).encode()


def decode(payload: bytes) -> Health:
    """Return the report in a message, or raise WireError."""
    try:
        fields = _object(json.loads(payload))
    except (ValueError, RecursionError) as error:
        raise WireError(f"The health report is not a JSON object: {error}") from error
    return Health(
        version=_name(fields.get("version")),
        outbox=_name(fields.get("outbox")),
        clock=_name(fields.get("clock")),
        outbox_bytes=_count(fields, "outbox_bytes"),
        damaged=_count(fields, "damaged"),
        wire_bytes=_count(fields, "wire_bytes"),
        devices={_name(k): _account(v) for k, v in _object(fields.get("devices")).items()},
        sources={_name(k): _source(v) for k, v in _object(fields.get("sources", {})).items()},
    )


def _account(value: object) -> Account:
    account = Account(*(_count(_object(value), key) for key in Account._fields))
    if account.sampled != account.delivered + account.pending + account.lost:
        raise WireError("In a health report, sampled must equal delivered + pending + lost.")
    return account


def _source(value: object) -> SourceHealth:
    fields = _object(value)
    problem = fields.get("problem")
    if not isinstance(problem, str):
        return SourceHealth(_count(fields, "bad"), None)
    printable = "".join(filter(str.isprintable, problem[:MAX_PROBLEM_CHARACTERS]))
    return SourceHealth(_count(fields, "bad"), printable)


def _object(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise WireError("A health report, its devices and its sources must be JSON objects.")
    return value


def _name(value: object) -> str:
    if not isinstance(value, str) or not is_name(value):
        raise WireError("A health report needs a version, outbox, clock and names as short text.")
    return value


def _count(fields: dict[str, object], key: str) -> int:
    value = fields.get(key)
    if not is_count(value):
        raise WireError(f'A health report needs "{key}" as a whole number.')
    return value
