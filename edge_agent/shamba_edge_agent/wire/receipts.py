"""Receipts: the store's word that a batch is durable, one JSON object a line."""

import json
from collections.abc import Iterable
from json.encoder import encode_basestring_ascii as _quoted
from typing import NamedTuple

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import is_count


class Receipt(NamedTuple):
    """What became of one batch. The counts are of readings and add up to the batch.

    `now` is the store's clock in Unix seconds. It answers a compact batch with no readings, which
    is how a gateway asks for the time.
    """

    id: str
    stored: int
    rejected: int
    error: str | None = None
    now: int | None = None


def encode(receipts: Iterable[Receipt]) -> bytes:
    """Return the message that carries these receipts."""
    return "\n".join(map(_line, receipts)).encode()


def decode(payload: bytes) -> list[Receipt]:
    """Return the receipts in a message, or raise WireError."""
    return [_parse(line) for line in payload.splitlines() if line.strip()]


def _line(receipt: Receipt) -> str:
    # Written by hand: there is one for every message, and dumping a dict is several times slower.
    batch_id, stored, rejected, error, now = receipt
    extras = "" if error is None else f',"error":{_quoted(error)}'
    if now is not None:
        extras += f',"now":{now}'
    return f'{{"id":{_quoted(batch_id)},"stored":{stored},"rejected":{rejected}{extras}}}'


def _parse(line: bytes) -> Receipt:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise WireError(f"A receipt is not JSON: {error}") from error
    match fields:
        case {"id": str(batch_id), "stored": stored, "rejected": rejected} if is_count(
            stored
        ) and is_count(rejected):
            reason, now = fields.get("error"), fields.get("now")
            return Receipt(
                batch_id,
                stored,
                rejected,
                error=reason if isinstance(reason, str) else None,
                now=now if is_count(now) else None,
            )
    raise WireError("A receipt needs an id, and counts of stored and rejected readings.")
