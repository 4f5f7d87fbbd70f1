"""MQTT 3.1.1 packets, for the embedded broker and for the link to an outside one.

amqtt reads and writes the packets that come once a connection. The few that come with every
message are handled here on plain bytes, because amqtt's objects and coroutines for one publish
cost more than decoding and storing it.
"""

from collections.abc import Coroutine, Iterable
from typing import NamedTuple

from amqtt.adapters import BufferReader
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt.connack import ConnackPacket
from amqtt.mqtt.connect import ConnectPacket, ConnectPayload, ConnectVariableHeader
from amqtt.mqtt.packet import PUBLISH, MQTTFixedHeader
from amqtt.mqtt.suback import SubackPacket
from amqtt.mqtt.subscribe import SubscribePacket
from amqtt.mqtt.unsubscribe import UnsubscribePacket

# Each of these is a whole packet once the two bytes of a packet id follow it.
_PUBACK = b"\x40\x02"
_PUBREC = b"\x50\x02"
PUBCOMP = b"\x70\x02"
UNSUBACK = b"\xb0\x02"

PINGREQ = b"\xc0\x00"
PINGRESP = b"\xd0\x00"
SUBSCRIPTION_REFUSED = 0x80
RETAINED = 0x01

# Many 2G modems speak only 3.1, whose packets are laid out as those of 3.1.1 are.
_VERSIONS = (b"\x00\x04MQTT\x04", b"\x00\x06MQIsdp\x03")

# What a publish may hold besides its payload.
TOPIC_ROOM_BYTES = 256


class ProtocolError(Exception):
    """A client broke a rule of MQTT, for which the standard's answer is to close."""


class VersionError(ProtocolError):
    """A client speaks a version of MQTT other than 3.1 or 3.1.1."""


class Login(NamedTuple):
    """What a CONNECT packet asks for."""

    client_id: str
    username: str
    password: str
    keep_alive_s: int
    will_topic: str | None
    will: bytes
    size: int


def body_span(data: bytes, start: int) -> tuple[int, int] | None:
    """Return where the body of the packet at `start` begins and ends, or None if not yet known."""
    length = shift = 0
    for position in range(start + 1, len(data)):
        byte = data[position]
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            return position + 1, position + 1 + length
        shift += 7
        if shift > 21:
            raise ProtocolError("a packet's length runs past four bytes")
    return None


def read_publish(data: bytes, start: int, body: int, end: int) -> tuple[bytes, bytes, bytes]:
    """Return a publish's topic, its payload, and the packet that acknowledges it, if any."""
    qos = data[start] >> 1 & 3
    topic_end = body + 2 + int.from_bytes(data[body : body + 2])
    payload = topic_end + 2 if qos else topic_end
    if qos == 3 or payload > end:
        raise ProtocolError("a publish is malformed")
    # QoS 2 needs no memory of packet ids here, because storing twice changes nothing.
    answer = (_PUBACK if qos == 1 else _PUBREC) + data[topic_end:payload] if qos else b""
    return data[body + 2 : topic_end], data[payload:end], answer


def read_connect(packet: bytes, body_start: int) -> Login:
    """Parse a whole CONNECT packet."""
    # Other versions lay the rest out differently, so look before parsing.
    if not packet.startswith(_VERSIONS, body_start):
        raise VersionError("only MQTT 3.1 and 3.1.1 are spoken here")
    connect = _parsed(ConnectPacket.from_stream(BufferReader(packet)))
    return Login(
        client_id=connect.client_id or "",
        username=connect.username or "",
        password=connect.password or "",
        keep_alive_s=connect.keep_alive,
        will_topic=connect.will_topic,
        will=bytes(connect.will_message or b""),
        size=len(packet),
    )


def read_subscribe(packet: bytes) -> tuple[int, list[tuple[str, int]]]:
    """Return a SUBSCRIBE packet's id, and its topic filters with their QoS."""
    subscribe = _parsed(SubscribePacket.from_stream(BufferReader(packet)))
    if not (subscribe.variable_header and subscribe.payload and subscribe.payload.topics):
        raise ProtocolError("a subscription names no topic")
    return subscribe.variable_header.packet_id, subscribe.payload.topics


def read_unsubscribe(packet: bytes) -> list[str]:
    """Return an UNSUBSCRIBE packet's topic filters."""
    unsubscribe = _parsed(UnsubscribePacket.from_stream(BufferReader(packet)))
    return unsubscribe.payload.topics if unsubscribe.payload else []


def connect(client_id: str, username: str, password: str, keep_alive_s: int) -> bytes:
    """Return a login that asks the broker to keep the session while the client is away."""
    flags = ConnectVariableHeader.USERNAME_FLAG | ConnectVariableHeader.PASSWORD_FLAG
    return ConnectPacket(
        variable_header=ConnectVariableHeader(flags, keep_alive_s),
        payload=ConnectPayload(client_id, username=username, password=password),
    ).to_bytes()


def subscribe(filters: Iterable[str]) -> bytes:
    """Return a subscription to these topic filters at QoS 1."""
    return SubscribePacket.build([(topic, 1) for topic in filters], 1).to_bytes()


def connack(code: int) -> bytes:
    """Return the answer to a login. No session outlives its connection, and this says so."""
    return ConnackPacket.build(0, code).to_bytes()


def suback(packet_id: int, codes: list[int]) -> bytes:
    """Return the answer to a subscription."""
    return SubackPacket.build(packet_id, codes).to_bytes()


def publish(topic: str, payload: bytes) -> bytes:
    """Return a PUBLISH packet at QoS 0."""
    name = topic.encode()
    header = MQTTFixedHeader(PUBLISH, 0, 2 + len(name) + len(payload)).to_bytes()
    return b"".join((header, len(name).to_bytes(2), name, payload))


def _parsed[T](parsing: Coroutine[object, None, T]) -> T:
    # amqtt's parsers are coroutines, but over a buffer they end without ever waiting.
    try:
        parsing.send(None)
    except StopIteration as end:
        packet: T = end.value
        return packet
    except (AMQTTError, MQTTError, NoDataError) as error:
        raise ProtocolError(f"a packet is malformed: {error}") from error
    raise AssertionError("A parser waited on a buffer.")
