"""The steps of an HTTP upload: who sent it, its body within limits, and the wait for the commit."""

import asyncio
import math
import time
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from shamba_edge_agent.wire.receipts import Receipt
from shamba_stream.enrolment import Gateway
from shamba_stream.forms import weight
from shamba_stream.reception import Reception

COMMIT_TIMEOUT_S = 30.0
BODY_TIMEOUT_S = 300.0


class Desk:
    """Every refusal here is an HTTPException, and means that the sender must keep its data."""

    def __init__(self, reception: Reception) -> None:
        self.reception = reception

    async def log_in(self, request: Request) -> Gateway | None:
        """Return the gateway in the Authorization header, or None if there is no such header."""
        # Read on every request, so that an enrolment or a revocation counts at once.
        await asyncio.to_thread(self.reception.roster.refresh)
        if "authorization" not in request.headers:
            return None
        name, password = _credentials(request.headers["authorization"])
        if gateway := self.reception.roster.log_in(name, password):
            return gateway
        if self.reception.roster.get(name):
            self.reception.logbook.refusal(name, "a login had the wrong password")
        raise unauthorised("The gateway or its password is wrong, or it has been revoked.")

    async def require_login(self, request: Request) -> Gateway:
        """Return the gateway in the Authorization header, which must be there."""
        if gateway := await self.log_in(request):
            return gateway
        raise unauthorised("Send the username and password from `shamba enroll` as Basic auth.")

    async def read_body(self, request: Request, gateway: Gateway | None) -> bytes:
        """Read the body, refusing as soon as it is known to be too large."""
        if gateway:
            self.check_rate(gateway)
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "Compressed bodies are not read. Send it as it is.")
        self._check_size(int(request.headers.get("content-length", 0)), gateway)
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                async for chunk in request.stream():
                    body += chunk
                    self._check_size(len(body), gateway)
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, "The body did not arrive whole. Send it again.") from None
        return bytes(body)

    def check_rate(self, gateway: Gateway) -> None:
        """Refuse a gateway that has used up its allowance."""
        if wait_s := self.reception.allowance(gateway.name).wait_s(time.monotonic()):
            self.reception.logbook.refusal(gateway.name, "it sends over gateways.bytes_per_s")
            raise _try_later(429, f"{gateway.name} is sending too fast.", wait_s)

    def count(self, gateway: Gateway, form: str, payload: bytes) -> None:
        """Charge an upload to a gateway's allowance and data use."""
        self.reception.allowance(gateway.name).spend(weight(form, payload), time.monotonic())
        self.reception.logbook.traffic(gateway.name, len(payload), seen_at=self.reception.now())

    async def store(self, gateway: Gateway, form: str, payload: bytes) -> Sequence[Receipt]:
        """Hand a message to intake, and return its receipts once it is durable."""
        loop = asyncio.get_running_loop()
        done = asyncio.Event()
        answers: list[Receipt] = []

        def reply(receipts: Sequence[Receipt]) -> None:
            answers.extend(receipts)
            with suppress(RuntimeError):  # The server has stopped; the sender will try again.
                loop.call_soon_threadsafe(done.set)

        if not self.reception.receive(gateway, form, payload, self.reception.now(), reply):
            raise _try_later(503, "Intake is full.", 1)
        try:
            await asyncio.wait_for(done.wait(), COMMIT_TIMEOUT_S)
        except TimeoutError:
            raise _try_later(503, "The store has not confirmed the write.", 10) from None
        return answers

    def _check_size(self, size: int, gateway: Gateway | None) -> None:
        if size > (limit := self.reception.limits.max_message_bytes):
            reason = f"a message is over the limit of {limit:,} bytes"
            if gateway:
                self.reception.logbook.refusal(gateway.name, reason)
            raise HTTPException(413, f"Nothing was stored: {reason}. Send it in parts.")


def unauthorised(reason: str) -> HTTPException:
    """Return the refusal for a sender that is not known."""
    return HTTPException(401, reason, {"WWW-Authenticate": 'Basic realm="shamba intake"'})


def _try_later(status: int, reason: str, wait_s: float) -> HTTPException:
    seconds = math.ceil(wait_s)
    detail = f"{reason} Send this again in {seconds} s."
    return HTTPException(status, detail, {"Retry-After": str(seconds)})


def _credentials(header: str) -> tuple[str, str]:
    """Read Basic auth, or `Bearer GATEWAY:PASSWORD` from firmware that has no Base64."""
    scheme, _, token = header.partition(" ")
    if scheme.lower() == "basic":
        try:
            token = b64decode(token).decode()
        except ValueError:
            return "", ""
    name, _, password = token.strip().partition(":")
    return name, password
