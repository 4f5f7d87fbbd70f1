"""What the two topics hold.

A record of the batches topic is a message as its gateway sent it, keyed by device, with one header
that says how it came. A record of the receipts topic is a JSON list of answers.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec

from shamba_edge_agent.wire import layout
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.receipts import Receipt
from shamba_stream.forms import flat, lorawan, openpaygo, senml
from shamba_stream.forms.samples import Sample
from shamba_stream.messages import Message

HEADER = "shamba"
# The most that a record may hold beyond its payload, and that a record of answers may hold.
OVERHEAD_BYTES = 1 << 20

_ANSWERS_PER_RECORD = 500
_LONGEST_KEY = 256

Headers = Sequence[tuple[str, bytes | None]]


class Envelope(msgspec.Struct, gc=False, omit_defaults=True):
    """With a `ticket`, a request is waiting for the receipt. Without, it goes out over MQTT."""

    gateway: Annotated[str, msgspec.Meta(max_length=256)]
    form: Annotated[str, msgspec.Meta(max_length=64)]
    known_at: Annotated[datetime, msgspec.Meta(tz=True)]
    ticket: Annotated[str, msgspec.Meta(max_length=64)] = ""


class Answer(NamedTuple):
    gateway: str
    ticket: str
    receipt: Receipt


class _Batch(msgspec.Struct):
    device: str


_read_envelope = msgspec.json.Decoder(Envelope).decode
_read_answers = msgspec.json.Decoder(list[Answer]).decode
_read_batch = msgspec.json.Decoder(_Batch).decode

_SAMPLES: dict[str, Callable[[bytes, datetime], list[Sample]]] = {
    "flat": flat.samples,
    "senml": senml.samples,
    "tts": lorawan.things_stack_samples,
    "chirpstack": lorawan.chirpstack_samples,
    "openpaygo": openpaygo.samples,
}


def key_of(message: Message) -> bytes:
    """Give the message's first device, or its gateway where no device can be read."""
    try:
        name = _first_device(message)
    except ValueError, LookupError, ArithmeticError, RecursionError, WireError:
        name = message.sender.name
    return name[:_LONGEST_KEY].encode(errors="replace")


def _first_device(message: Message) -> str:
    if message.form == "readings":
        return _read_batch(message.payload).device
    if message.form == "compact":
        return layout.parse(message.payload)[1][0].device
    return _SAMPLES[message.form](message.payload, message.known_at)[0].device


def headers_of(message: Message, ticket: str = "") -> Headers:
    envelope = Envelope(message.sender.name, message.form, message.known_at, ticket)
    return [(HEADER, msgspec.json.encode(envelope))]


def envelope_in(headers: Headers) -> Envelope | None:
    """Give a record's envelope, or None if no bridge wrote it."""
    for name, value in headers:
        if name == HEADER and value:
            try:
                return _read_envelope(value)
            except ValueError, RecursionError:
                break
    return None


def encode_answers(answers: Sequence[tuple[str, str, Receipt]]) -> Iterator[bytes]:
    for start in range(0, len(answers), _ANSWERS_PER_RECORD):
        yield msgspec.json.encode(answers[start : start + _ANSWERS_PER_RECORD])


def decode_answers(value: bytes | None) -> list[Answer]:
    """Give the answers in a record. One that no worker wrote holds none."""
    try:
        return _read_answers(value or b"")
    except ValueError, RecursionError:
        return []
