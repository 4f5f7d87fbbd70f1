"""A connection to an outside broker that reads messages by the socketful.

paho makes several system calls for each message, and after each must win the interpreter back
from intake's thread. This makes one for as many messages as have arrived.
"""

import socket
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from amqtt.mqtt import packet as kinds

from shamba_deploy.broker import packets
from shamba_deploy.broker.packets import ProtocolError

_KEEP_ALIVE_S = 30
_READ_BYTES = 2**18
_LONGEST_HEADER_BYTES = 5 + 2 + 0xFFFF + 2

_REFUSALS = {
    1: "it does not speak MQTT 3.1.1",
    2: "it refused the client id",
    3: "it is unavailable",
}


class Delivery(NamedTuple):
    """A message. The payload is None if it was over the limit, and so was passed over unread."""

    topic: bytes
    payload: bytes | None
    retained: bool


class Subscriber:
    """One session. Any failure raises OSError or ProtocolError, after which it is of no use."""

    def __init__(self, link: socket.socket, max_message_bytes: int) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = link
        self._max_body_bytes = max_message_bytes + packets.TOPIC_ROOM_BYTES
        self._unread = b""
        self._to_skip = 0
        self._outgoing: list[bytes] = []
        self._unacknowledged: list[bytes] = []
        self._filters: list[str] = []
        self._heard_s = self._pinged_s = time.monotonic()
        self.subscribed = False

    def log_in(self, username: str, password: str, filters: Iterable[str]) -> None:
        """Ask for a session and its topics. `subscribed` says when both have been granted."""
        self._filters = list(filters)
        self._outgoing.append(packets.connect(username, username, password, _KEEP_ALIVE_S))

    def publish(self, topic: str, payload: bytes) -> None:
        """Queue a message for the next `flush`."""
        self._outgoing.append(packets.publish(topic, payload))

    def acknowledge(self) -> None:
        """Let the broker forget the messages delivered so far, at the next `flush`."""
        self._outgoing += self._unacknowledged
        self._unacknowledged.clear()

    def flush(self) -> None:
        """Send what is queued, and a ping if one is due."""
        if time.monotonic() - self._pinged_s > _KEEP_ALIVE_S / 2:
            self._pinged_s = time.monotonic()
            self._outgoing.append(packets.PINGREQ)
        if self._outgoing:
            self._link.settimeout(_KEEP_ALIVE_S)
            self._link.sendall(b"".join(self._outgoing))
            self._outgoing.clear()

    def deliveries(self, wait_s: float) -> Iterator[Delivery]:
        """Yield the messages that have come. Each is delivered once the next is asked for."""
        data, start = self._read(wait_s), 0
        while span := packets.body_span(data, start):
            body, end = span
            too_large = end - body > self._max_body_bytes
            if len(data) < (min(end, start + _LONGEST_HEADER_BYTES) if too_large else end):
                break
            if data[start] >> 4 == kinds.PUBLISH:
                topic, payload, answer = packets.read_publish(data, start, body, end)
                retained = bool(data[start] & packets.RETAINED)
                yield Delivery(topic, None if too_large else payload, retained)
                self._unacknowledged.append(answer)
            else:
                self._control(data[start] >> 4, data[body:end])
            start = end
        self._unread = data[start:]
        self._to_skip += max(0, start - len(data))

    def _read(self, wait_s: float) -> bytes:
        self._link.settimeout(wait_s)
        try:
            data = self._link.recv(_READ_BYTES)
        except TimeoutError:
            if time.monotonic() - self._heard_s > 2 * _KEEP_ALIVE_S:
                raise TimeoutError("it has stopped answering") from None
            return self._unread
        if not data:
            raise ConnectionError("it closed the connection")
        self._heard_s = time.monotonic()
        skipped = min(self._to_skip, len(data))
        self._to_skip -= skipped
        return self._unread + data[skipped:]

    def _control(self, kind: int, body: bytes) -> None:
        if kind == kinds.CONNACK:
            if code := int.from_bytes(body[1:]):
                raise ProtocolError(_REFUSALS.get(code, "it refused the username or password"))
            self._outgoing.append(packets.subscribe(self._filters))
        elif kind == kinds.SUBACK:
            if packets.SUBSCRIPTION_REFUSED in body[2:]:
                raise ProtocolError("it refused the subscription to the gateways' topics")
            self.subscribed = True
        elif kind != kinds.PINGRESP:
            raise ProtocolError(f"it sent a packet of type {kind} out of place")
