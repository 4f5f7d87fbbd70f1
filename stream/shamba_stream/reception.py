"""What every way in shares: the embedded broker, an outside broker and HTTP."""

from datetime import datetime
from typing import Protocol

from shamba_edge_agent.wire import health, topics
from shamba_edge_agent.wire.errors import WireError
from shamba_featurestore import Store
from shamba_featurestore.fleet.settings import GatewaySettings
from shamba_stream.allowance import Allowance
from shamba_stream.enrolment import Gateway, Roster
from shamba_stream.forms import FORMS
from shamba_stream.logbook import Logbook
from shamba_stream.messages import Message, Reply

# What a gateway may publish: the last level of its topics.
KINDS = frozenset({*FORMS, "health", "status"})

_LINK_STATES = {topics.ONLINE: "online", topics.OFFLINE: "offline"}


class Submitter(Protocol):
    """Intake, or anything that carries messages to it."""

    def submit(self, message: Message) -> bool:
        """Take a message and reply once it is durable, or return False for want of room."""


class Reception:
    """Knows who may send and how much, and passes readings on to intake."""

    def __init__(self, store: Store, intake: Submitter) -> None:
        self.now = store.now
        self.limits = store.settings.section("gateways", GatewaySettings)
        self.roster = Roster(store)
        self.logbook = Logbook(store)
        self._intake = intake
        self._allowances: dict[str, Allowance] = {}

    def allowance(self, gateway: str) -> Allowance:
        """Return a gateway's allowance, which logging in again does not refill."""
        if gateway not in self._allowances:
            self._allowances[gateway] = Allowance(self.limits.bytes_per_s, self.limits.burst_s)
        return self._allowances[gateway]

    def receive(
        self,
        gateway: Gateway,
        kind: str,
        payload: bytes,
        known_at: datetime,
        reply: Reply,
    ) -> bool:
        """Take a message of one of `KINDS`, or return False if intake has no room for it yet."""
        if kind == "health":
            self._note_health(gateway, payload, known_at)
        elif kind == "status":
            self._note_status(gateway, payload)
        else:
            return self._intake.submit(Message(gateway, kind, payload, known_at, reply))
        return True

    def _note_health(self, gateway: Gateway, payload: bytes, known_at: datetime) -> None:
        try:
            report = health.decode(payload)
        except WireError as error:
            self.logbook.refusal(gateway.name, str(error))
            return
        own = {d: account for d, account in report.devices.items() if gateway.may_report(d)}
        if foreign := report.devices.keys() - own.keys():
            self.logbook.refusal(gateway.name, f"it is not enrolled for {min(foreign)!r}")
        self.logbook.health(gateway.name, report._replace(devices=own), known_at)

    def _note_status(self, gateway: Gateway, payload: bytes) -> None:
        if state := _LINK_STATES.get(payload):
            self.logbook.link(gateway.name, state)
        else:
            self.logbook.refusal(gateway.name, 'a status must be "online" or "offline"')
