"""The five ways in which a device signs its request with SipHash-2-4.

Where the specification can be read two ways, both are accepted: a request with a timestamp and a
count may sign either or both, and absent or empty data may be signed as nothing or as `[]`.
"""

import hmac
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from siphash24 import siphash24

from shamba_stream.openpaygo.request import Request


class Signed(NamedTuple):
    """What a valid signature vouches for."""

    timestamp: float | None = None
    request_count: int | None = None
    content: bool = False


def verify(request: Request, key: bytes) -> Signed | None:
    """Return what the request's `auth` covers, or None if this key did not make it."""
    auth = (request.auth or "").lower()
    # Devices differ on whether they write a hash's leading zeros.
    mode, claimed = auth[:2], auth[2:].lstrip("0").encode()
    for signed, signature in _signatures(mode, request, key):
        if hmac.compare_digest(signature.encode(), claimed):
            return signed
    return None


def _signatures(mode: str, request: Request, key: bytes) -> Iterator[tuple[Signed, str]]:
    serial = request.serial_number
    if mode == "sa":
        yield Signed(), _hash(key, serial)
    elif mode == "ta" and request.timestamp is not None:
        yield Signed(timestamp=request.timestamp), _hash(key, f"{serial}{request.timestamp}")
    elif mode == "ca" and request.request_count is not None:
        count = request.request_count
        yield Signed(request_count=count), _hash(key, f"{serial}{count}")
    elif mode == "da":
        for signed, numbers in _numberings(request):
            for data in _spellings(request.data):
                for history in _spellings(request.historical_data):
                    yield signed, _hash(key, "".join([serial, *numbers, data, history]))
    elif mode == "ra":
        rows = [_condensed(row) for row in request.history()]
        for signed, numbers in _numberings(request):
            for data in _spellings(request.data):
                yield signed, _chain(key, [serial, *numbers, data, *rows])


def _numberings(request: Request) -> Iterator[tuple[Signed, list[str]]]:
    timestamp, count = request.timestamp, request.request_count
    if timestamp is not None and count is not None:
        yield Signed(timestamp, count, content=True), [str(timestamp), str(count)]
    if timestamp is not None:
        yield Signed(timestamp=timestamp, content=True), [str(timestamp)]
    if count is not None:
        yield Signed(request_count=count, content=True), [str(count)]
    if timestamp is None and count is None:
        yield Signed(content=True), []


def _spellings(part: msgspec.Raw) -> set[str]:
    text = _condensed(part) if part else ""
    return {text, "", "[]"} if text in ("", "[]", "{}", "null") else {text}


def _condensed(part: msgspec.Raw) -> str:
    # Only the spaces go. Parsing and writing again could turn the device's 1.50 into 1.5.
    return msgspec.json.format(bytes(part), indent=-1).decode(errors="replace")


def _chain(key: bytes, parts: list[str]) -> str:
    signature = ""
    for part in filter(None, parts):
        signature = _hash(key, signature + part)
    return signature


def _hash(key: bytes, text: str) -> str:
    return f"{int.from_bytes(siphash24(text.encode(), key=key).digest(), 'little'):x}"
