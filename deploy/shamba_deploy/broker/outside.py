"""The link to a broker that someone else runs, such as Mosquitto.

That broker checks passwords and topics. The gateway named in a topic must also be enrolled here,
so a revocation holds before the broker has heard of it.
"""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from functools import lru_cache

from sqlalchemy.exc import SQLAlchemyError

from shamba_deploy.broker.packets import ProtocolError
from shamba_deploy.broker.receipts import ReceiptTray
from shamba_deploy.broker.settings import OutsideSettings
from shamba_deploy.broker.subscriber import Delivery, Subscriber
from shamba_edge_agent.config import is_loopback
from shamba_edge_agent.wire import topics
from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_stream.enrolment import Gateway
from shamba_stream.enrolment.roster import REFRESH_S
from shamba_stream.forms import weight
from shamba_stream.reception import KINDS, Reception, Submitter

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 5.0
_RETRY_S = 1.0
_TURN_S = 0.01


class OutsideBroker:
    """Takes every gateway's messages from the broker, and publishes their receipts there.

    `custody` gives an event that is set once all submitted so far is safe. Until then the broker
    gets no acknowledgement, and keeps its copy.
    """

    def __init__(
        self,
        store: Store,
        intake: Submitter,
        settings: OutsideSettings,
        *,
        receipts: ReceiptTray | None = None,
        custody: Callable[[], threading.Event] | None = None,
    ) -> None:
        self._settings, self._custody = settings, custody
        self._password = _password(settings)
        self._tls = _tls_context(settings)
        self._reception = Reception(store, intake)
        self._receipts = receipts or ReceiptTray(on_first=lambda: None)
        self._refreshed_s = self._read_s = 0.0
        self._problem: str | None = "not yet connected to the outside broker"

    def run(self, stop: threading.Event) -> None:
        with self._reception.logbook.kept():
            while not stop.is_set():
                try:
                    self._session(stop)
                except (OSError, ProtocolError, SQLAlchemyError) as error:
                    address = f"{self._settings.host}:{self._settings.port}"
                    problem = f"no link to the broker at {address}: {error}"
                    if problem != self._problem:
                        log.warning("%s. Trying again; see [mqtt.outside] in shamba.toml.", problem)
                    self._problem = problem
                    stop.wait(_RETRY_S)

    def problem(self) -> str | None:
        return self._problem

    def _session(self, stop: threading.Event) -> None:
        with self._connect() as link:
            broker = Subscriber(link, self._reception.limits.max_message_bytes)
            filters = [topics.topic("+", kind) for kind in sorted(KINDS)]
            broker.log_in(self._settings.username, self._password, filters)
            while not stop.is_set():
                self._send_receipts(broker)
                self._read_s = time.monotonic()
                for delivery in broker.deliveries(_TURN_S):
                    while not self._take(delivery):
                        self._send_receipts(broker)
                        if stop.wait(_TURN_S):
                            return
                safe = self._custody and self._custody()
                while safe and not safe.wait(_TURN_S):
                    self._send_receipts(broker)
                    if stop.is_set():
                        return
                broker.acknowledge()
                if broker.subscribed:
                    self._problem = None
            self._send_receipts(broker)

    def _connect(self) -> socket.socket:
        host = self._settings.host
        link = socket.create_connection((host, self._settings.port), _CONNECT_TIMEOUT_S)
        return self._tls.wrap_socket(link, server_hostname=host) if self._tls else link

    def _take(self, delivery: Delivery) -> bool:
        """Deal with a message, or return False if it must wait for room in intake."""
        reception, now_s = self._reception, time.monotonic()
        name, kind = _origin(delivery.topic)
        gateway = self._enrolled(name, now_s)
        # A retained message is one seen before, and only a status is still true.
        if not gateway or kind not in KINDS or (delivery.retained and kind != "status"):
            return True
        # One link serves all gateways, so an excess is dropped, not held. It gets no receipt.
        allowance = reception.allowance(name)
        if delivery.payload is None:
            limit = reception.limits.max_message_bytes
            reception.logbook.refusal(name, f"a message is over the limit of {limit:,} bytes")
        elif allowance.wait_s(now_s):
            reception.logbook.refusal(name, "it sends faster than gateways.bytes_per_s")
        else:
            now, reply = reception.now(), self._receipts.reply_for(name)
            if not reception.receive(gateway, kind, delivery.payload, now, reply):
                return False
            allowance.spend(weight(kind, delivery.payload), now_s)
            size = len(delivery.topic) + len(delivery.payload)
            reception.logbook.traffic(name, size, seen_at=None if kind == "status" else now)
        return True

    def _enrolled(self, name: str, now_s: float) -> Gateway | None:
        roster = self._reception.roster
        # A stranger may have just been enrolled. One query settles that for all that was read.
        may_be_new = self._refreshed_s < self._read_s and roster.get(name) is None
        if may_be_new or now_s - self._refreshed_s > REFRESH_S:
            roster.refresh()
            self._refreshed_s = time.monotonic()
        if (gateway := roster.get(name)) is None:
            _warn_once(name)
        return gateway

    def _send_receipts(self, broker: Subscriber) -> None:
        for gateway, message in self._receipts.take().items():
            broker.publish(topics.ack(gateway), message)
            self._reception.logbook.traffic(gateway, len(topics.ack(gateway)) + len(message))
        broker.flush()


@lru_cache(maxsize=4096)
def _origin(topic: bytes) -> tuple[str, str]:
    return topics.parse(topic.decode(errors="replace")) or ("", "")


@lru_cache(maxsize=4096)
def _warn_once(name: str) -> None:
    log.warning("%r is not enrolled, so its messages are dropped without a receipt.", name)


def _password(settings: OutsideSettings) -> str:
    if settings.password:
        return settings.password.get_secret_value()
    if settings.password_file is None:
        raise ShambaError("[mqtt.outside] needs password_file or password. Add one to shamba.toml.")
    try:
        return settings.password_file.read_text().strip()
    except OSError as error:
        raise ShambaError(
            f"Cannot read {settings.password_file}: {error.strerror}. `shamba mosquitto` writes it."
        ) from error


def _tls_context(settings: OutsideSettings) -> ssl.SSLContext | None:
    wanted = bool(settings.ca_file) or not is_loopback(settings.host)
    if not (wanted if settings.tls is None else settings.tls):
        return None
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise ShambaError(
            f"Cannot load {settings.ca_file}: {error.strerror}. ca_file must be a PEM certificate."
        ) from error
