"""OpenPAYGO Metrics uploads, whose proof of origin travels inside the payload."""

import asyncio
from datetime import timedelta
from typing import NamedTuple

import cbor2
import msgspec
from fastapi import HTTPException

from shamba_featurestore import Store
from shamba_featurestore.fleet.tables import fleet_engine
from shamba_stream.enrolment import Gateway
from shamba_stream.forms.openpaygo import samples
from shamba_stream.forms.samples import MAX_DEPTH, PayloadError
from shamba_stream.http.desk import Desk, unauthorised
from shamba_stream.openpaygo import replays
from shamba_stream.openpaygo.formats import DataFormats
from shamba_stream.openpaygo.request import Request, read_requests
from shamba_stream.openpaygo.signatures import verify


class _Cleared(NamedTuple):
    """A request fit for intake. `mark` is what to remember of it once it is durable."""

    sender: Gateway
    payload: bytes
    mark: replays.Mark | None


class OpenPaygoDesk:
    """Checks signatures and replays, and fills in data formats, so that a message stands alone."""

    def __init__(self, store: Store, desk: Desk) -> None:
        self._store, self._desk = store, desk
        self._engine = fleet_engine(store)
        self.formats = DataFormats(store, desk.reception.limits)

    async def take(self, payload: bytes, login: Gateway | None) -> None:
        """Store a request and its accessories, or raise and store none of them."""
        sender, cleared = await asyncio.to_thread(self._clear, payload, login)
        if login is None:
            self._desk.check_rate(sender)
        self._desk.count(sender, "openpaygo", payload)
        await asyncio.gather(*(self._desk.store(c.sender, "openpaygo", c.payload) for c in cleared))
        for signer, _, mark in cleared:
            if mark:
                await asyncio.to_thread(replays.remember, self._engine, signer.name, mark)

    def _clear(self, payload: bytes, login: Gateway | None) -> tuple[Gateway, list[_Cleared]]:
        device, *accessories = read_requests(payload)
        sender, mark, repeat = self._origin(device, login)
        cleared = [] if repeat else [_Cleared(sender, self._standing_alone(device), mark)]
        for accessory in accessories:
            # One with no signature of its own goes on the word of the device that carries it.
            signer, mark, again = self._origin(accessory, sender)
            if not (again or (repeat and mark is None)):
                cleared.append(_Cleared(signer, self._standing_alone(accessory), mark))
        return login or sender, cleared

    def _origin(
        self, request: Request, carrier: Gateway | None
    ) -> tuple[Gateway, replays.Mark | None, bool]:
        """Return who answers for a request, its mark, and whether it repeats the last one."""
        serial = request.serial_number
        signer = self._desk.reception.roster.get(serial)
        key = signer.openpaygo_key if signer else None
        if carrier and not (request.auth and key):
            return carrier, None, False
        if not (signer and key and (signed := verify(request, key))):
            if signer:
                self._desk.reception.logbook.refusal(serial, "a request was not rightly signed")
            raise unauthorised(
                f"The request is not signed with the key of {serial!r}. Check its auth field, "
                "and that it was enrolled with `shamba enroll SERIAL --openpaygo-key KEY`."
            )
        if signed.timestamp is None and signed.request_count is None:
            return signer, None, False
        mark = replays.mark_of(request, signed)
        verdict = replays.judge(
            mark,
            replays.last_mark(self._engine, serial),
            content_signed=signed.content,
            now=self._store.now(),
            leeway=timedelta(minutes=self._store.settings.future_minutes),
        )
        if reason := _OUT_OF_ORDER.get(verdict):
            self._desk.reception.logbook.refusal(serial, reason)
            raise HTTPException(409, f"Nothing was stored for {serial}: {reason}. Sign it anew.")
        return signer, mark, verdict == "repeat"

    def _standing_alone(self, request: Request) -> bytes:
        """Drop the signature, which `rejects` must not keep, and spell out the data format."""
        number = request.data_format_id
        form = request.data_format if number is None else self.formats.get(number)
        alone = msgspec.structs.replace(request, auth=None, data_format_id=None, data_format=form)
        payload = alone.encode()
        # A malformed request must fail here: the protocol's answer cannot carry a refusal later.
        samples(payload, self._store.now())
        return payload


_OUT_OF_ORDER = {
    "old": "its timestamp or request count is not above that of the last request",
    "ahead": "its timestamp is in the future, or its request count is over a billion",
}


def as_json(body: bytes, content_type: str) -> bytes:
    """Return a body as JSON, which it is unless its content type says CBOR."""
    if "cbor" not in content_type.lower():
        return body
    try:
        value = cbor2.loads(
            body, max_depth=2 * MAX_DEPTH, value_sharing=False, semantic_decoders=_NO_TAGS
        )
        return msgspec.json.encode(value)
    except (cbor2.CBORDecodeError, ValueError, TypeError, OverflowError) as error:
        raise PayloadError(f"not CBOR that stands for JSON: {str(error)[:200]}") from error


def _refuse_tag(*_: object) -> None:
    raise ValueError("tagged values are not read")


# JSON has no tags, and some let a few bytes unfold into many, or into long arithmetic.
_NO_TAGS = dict.fromkeys(range(2048), _refuse_tag)
