"""One MQTT connection.

paho is driven from the caller's thread, so no callback can die unseen. Each connection has a new
client, so nothing that paho queued for an earlier one is sent behind the outbox's back.
"""

from __future__ import annotations

import logging
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shamba_edge_agent.config import Broker
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.wire import receipts, topics
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.receipts import Receipt

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 30
_REFUSED_LOGIN = ("Bad user name or password", "Not authorized")

# In Linux's `struct tcp_info`: bytes acknowledged and received, and segments out and in.
_TCP_COUNTS = struct.Struct("=120xQQII")
_SEGMENT_HEADER_BYTES = 52


class LinkError(AgentError):
    """The connection failed. Trying again may well help."""


class RefusedError(LinkError):
    """The broker or its certificate was refused for a reason that waiting seldom mends."""


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """Return settings that verify the server's certificate and name, or None without TLS."""
    if not broker.uses_tls:
        return None
    try:
        return ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise AgentError(f"{broker.ca_file} is not a readable PEM certificate: {error}") from error


class Connection:
    """Logged in as a gateway and subscribed to its receipts. Methods raise LinkError."""

    def __init__(self, gateway: str, broker: Broker, *, client_id: str) -> None:
        self.unacknowledged = 0
        self.heard_at = time.monotonic()
        self.wire_bytes = 0
        self._gateway = gateway
        self._broker = broker
        self._receipts: list[Receipt] = []
        self._answers: list[ReasonCode] = []
        self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False
        )
        self._client.username_pw_set(broker.username, broker.password)
        self._client.connect_timeout = _CONNECT_TIMEOUT_S
        self._client.on_connect = lambda _c, _u, _flags, code, _p: self._answers.append(code)
        self._client.on_subscribe = lambda _c, _u, _mid, codes, _p: self._answers.extend(codes)
        self._client.on_publish = lambda *_: self._on_acknowledged()
        self._client.on_message = lambda _c, _u, message: self._on_receipts(bytes(message.payload))

    def open(self, tls: ssl.SSLContext | None, *, will: bytes | None = None) -> None:
        """Connect, log in and subscribe. The broker publishes `will` if the link then dies."""
        if tls is not None:
            self._client.tls_set_context(tls)
        if will is not None:
            self._client.will_set(topics.status(self._gateway), will, qos=1, retain=True)
        try:
            self._client.connect(self._broker.host, self._broker.port, self._broker.keepalive_s)
        except ssl.SSLCertVerificationError as error:
            raise RefusedError(
                f"{self._broker}: its certificate is not trusted ({error.verify_message}). "
                "Check broker.host, broker.ca_file and this board's date."
            ) from error
        except ssl.SSLError as error:
            raise LinkError(
                f"{self._broker}: TLS failed ({error.reason}). Check that this port speaks TLS."
            ) from error
        except (OSError, UnicodeError) as error:
            raise LinkError(f"{self._broker} cannot be reached ({error}).") from error
        self._await_answer("the login")
        # QoS 0: a receipt that goes astray is sent again when its batch is.
        self._client.subscribe(topics.ack(self._gateway), qos=0)
        self._await_answer(f"the receipts of {self._gateway}")

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self.unacknowledged += 1
        self._client.publish(topic, payload, qos=1, retain=retain)

    def poll(self, timeout_s: float) -> list[Receipt]:
        """Do the network's work for up to so long, and return any receipts that came."""
        self._step(timeout_s)
        arrived, self._receipts = self._receipts, []
        return arrived

    def flush(self, timeout_s: float) -> None:
        """Wait until the broker has all that was published."""
        self._wait(lambda: self.unacknowledged == 0, timeout_s)

    def say_goodbye(self) -> None:
        """End the session in good order, so that the will is not published."""
        self._client.disconnect()

    def close(self) -> None:
        if (link := self._client.socket()) is not None:
            link.close()

    def _await_answer(self, request: str) -> None:
        try:
            self._wait(lambda: bool(self._answers), _CONNECT_TIMEOUT_S)
        except LinkError:
            if not self._answers:
                raise
        answer = self._answers.pop()
        if str(answer) in _REFUSED_LOGIN or (answer.is_failure and request != "the login"):
            raise RefusedError(
                f"{self._broker} refused {request} ({answer}). Check gateway, broker.username "
                "and broker.password, and that the gateway is enrolled."
            )
        if answer.is_failure:
            raise LinkError(f"{self._broker} refused {request} ({answer}).")

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline:
                raise LinkError(f"{self._broker} did not answer within {timeout_s:g} s.")
            self._step(min(timeout_s, 1))

    def _step(self, timeout_s: float) -> None:
        try:
            outcome = self._client.loop(timeout_s)
        except (OSError, ValueError, struct.error) as error:
            raise LinkError(f"{self._broker} does not speak MQTT as expected ({error}).") from error
        if outcome != mqtt.MQTT_ERR_SUCCESS:
            raise LinkError(f"{self._broker}: {mqtt.error_string(outcome)}")
        self._count_bytes()

    def _count_bytes(self) -> None:
        link = self._client.socket()
        if isinstance(link, socket.socket) and hasattr(socket, "TCP_INFO"):
            with suppress(OSError, struct.error):
                info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_COUNTS.size)
                sent, received, segments_out, segments_in = _TCP_COUNTS.unpack(info)
                headers = (segments_out + segments_in) * _SEGMENT_HEADER_BYTES
                self.wire_bytes = sent + received + headers

    def _on_acknowledged(self) -> None:
        self.unacknowledged -= 1
        self.heard_at = time.monotonic()

    def _on_receipts(self, payload: bytes) -> None:
        try:
            self._receipts += receipts.decode(payload)
        except WireError as error:
            log.warning("An unreadable receipt is ignored: %s", error)
