"""One client's connection to the embedded broker.

Packets are handled where they arrive, with no task or queue of their own. When a message cannot
be taken yet, it stays in the buffer and the socket is not read, so TCP holds the sender back.
"""

import asyncio
import logging
from typing import TYPE_CHECKING, cast

from amqtt.mqtt import packet as kinds
from amqtt.mqtt.connack import CONNECTION_ACCEPTED, UNACCEPTABLE_PROTOCOL_VERSION

from shamba_deploy.broker import packets
from shamba_deploy.broker.packets import Login, ProtocolError, VersionError

if TYPE_CHECKING:
    from shamba_deploy.broker.hub import Hub
    from shamba_deploy.broker.line import Line

log = logging.getLogger(__name__)

MAX_LOGIN_BYTES = 8192
MAX_UNREAD_BYTES = 8 * 2**20
_LONGEST_KEEP_ALIVE_S = 0xFFFF


class Connection(asyncio.Protocol):
    """Speaks MQTT 3.1.1 to one client, which can do nothing until the hub has admitted it."""

    __slots__ = (
        "_buffer", "_filters", "_held", "_hub", "_line", "_needed", "_patience_s", "_transport",
        "_will", "client_id", "deadline_s",
    )  # fmt: skip

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._line: Line | None = None
        self._buffer = bytearray()
        self._needed = 0
        self._held = False
        self._filters: set[str] = set()
        self._will: tuple[str, bytes] | None = None
        self._patience_s = hub.settings.login_timeout_s
        self.client_id = ""
        self.deadline_s = hub.loop.time() + self._patience_s

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)  # uvloop's only looks like one.
        self._transport.set_write_buffer_limits(MAX_UNREAD_BYTES)
        self._hub.connections.add(self)

    def data_received(self, data: bytes) -> None:
        if self._line:
            self.deadline_s = self._hub.loop.time() + self._patience_s
            self._line.heard(len(data))
        if not (self._buffer or self._held):
            self._consume(data)
            return
        self._buffer += data
        if not self._held and len(self._buffer) >= self._needed:
            self._consume(bytes(self._buffer))

    def pause_writing(self) -> None:
        self.drop("it does not read what it is sent")

    def connection_lost(self, exc: Exception | None) -> None:
        self._hub.connections.discard(self)
        self._buffer.clear()
        if self._line:
            self._line.leave(self, self._will)

    def admit(self, line: Line, login: Login) -> None:
        """Accept the login, and go on to whatever the client sent behind it."""
        self._line, self.client_id = line, login.client_id
        self._patience_s = 1.5 * (login.keep_alive_s or _LONGEST_KEEP_ALIVE_S)
        if login.will_topic is not None:
            self._will = login.will_topic, login.will
        self._send(packets.connack(CONNECTION_ACCEPTED))
        self.release()

    def refuse(self, code: int) -> None:
        """Turn the login down. Nothing of it is kept, not even its will."""
        self._send(packets.connack(code))
        self._transport.close()

    def release(self) -> None:
        """Try again the message that was held, and read on if it goes through."""
        if self.closing:
            return
        self._held = False
        self.deadline_s = self._hub.loop.time() + self._patience_s
        self._consume(bytes(self._buffer))
        if not (self._held or self.closing):
            self._transport.resume_reading()

    def deliver(self, packet: bytes) -> None:
        """Send a message of receipts, if this client has asked for them."""
        if self._filters:
            self._send(packet)

    def drop(self, reason: str, *, forget_will: bool = False) -> None:
        """End the connection now."""
        log.debug("Dropped %r: %s", self.client_id, reason)
        if forget_will:
            self._will = None
        self._transport.abort()

    @property
    def closing(self) -> bool:
        return self._transport.is_closing()

    @property
    def held(self) -> bool:
        """Whether the silence is ours: the socket is not being read."""
        return self._held and not self.closing

    def _consume(self, data: bytes) -> None:
        answers: list[bytes] = []
        start = self._needed = 0
        finished = False
        try:
            while not self._held and (span := packets.body_span(data, start)):
                body, end = span
                self._check_size(end - body)
                if end > len(data):
                    self._needed = end - start
                    break
                if self._line and data[start] >> 4 == kinds.PUBLISH:
                    topic, payload, answer = packets.read_publish(data, start, body, end)
                    if not self._line.publish(self, topic, payload):
                        self._hold()
                        break
                    answers.append(answer)
                elif finished := self._control(data[start:end], body - start, answers):
                    break
                start = end
        except VersionError:
            answers.append(packets.connack(UNACCEPTABLE_PROTOCOL_VERSION))
            finished = True
        except ProtocolError as error:
            if self._line:
                self._line.refused(str(error))
            finished = True
        self._buffer[:] = memoryview(data)[start:]
        self._send(b"".join(answers))
        if finished:
            self._transport.close()

    def _check_size(self, size: int) -> None:
        # The header states the size, so the refusal comes before the body has been sent.
        if self._line is None:
            if size > MAX_LOGIN_BYTES:
                raise ProtocolError("the login is too large")
        elif size > (limit := self._hub.limits.max_message_bytes) + packets.TOPIC_ROOM_BYTES:
            raise ProtocolError(f"a message of {size:,} bytes is over the limit of {limit:,}")

    def _control(self, packet: bytes, body: int, answers: list[bytes]) -> bool:
        """Handle any packet but a publish, and say whether the client has taken its leave."""
        kind, packet_id = packet[0] >> 4, packet[body : body + 2]
        if self._line is None:
            if kind != kinds.CONNECT:
                raise ProtocolError("the first packet is not a login")
            self._hub.log_in(self, packets.read_connect(packet, body))
            self._hold()
        elif kind == kinds.PINGREQ:
            answers.append(packets.PINGRESP)
        elif kind == kinds.SUBSCRIBE:
            number, wanted = packets.read_subscribe(packet)
            codes = [self._subscribe(self._line, topic, qos) for topic, qos in wanted]
            answers.append(packets.suback(number, codes))
        elif kind == kinds.UNSUBSCRIBE:
            self._filters.difference_update(packets.read_unsubscribe(packet))
            answers.append(packets.UNSUBACK + packet_id)
        elif kind == kinds.PUBREL and len(packet_id) == 2:
            answers.append(packets.PUBCOMP + packet_id)
        elif kind == kinds.DISCONNECT:
            self._will = None
            return True
        else:
            raise ProtocolError(f"a packet of type {kind} is out of place")
        return False

    def _subscribe(self, line: Line, topic: str, qos: int) -> int:
        if not line.may_subscribe(topic):
            line.refused(f"it may not subscribe to {topic[:100]!r}")
            return packets.SUBSCRIPTION_REFUSED
        self._filters.add(topic)
        return min(qos, 1)

    def _hold(self) -> None:
        self._held = True
        self._transport.pause_reading()

    def _send(self, data: bytes) -> None:
        if data and not self.closing:
            self._transport.write(data)
            if self._line:
                self._line.told(len(data))
