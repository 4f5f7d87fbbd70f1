"""One gateway's line into the embedded broker: its connections, its topics and its allowance."""

from typing import TYPE_CHECKING

from shamba_deploy.broker import packets
from shamba_deploy.broker.connection import Connection
from shamba_deploy.broker.packets import Login
from shamba_edge_agent.wire import topics
from shamba_stream.enrolment import Gateway
from shamba_stream.forms import weight
from shamba_stream.reception import KINDS

if TYPE_CHECKING:
    from shamba_deploy.broker.hub import Hub


class Line:
    """Confines a gateway to its own topics. Nothing is routed from one client to another."""

    __slots__ = ("_allowance", "_hub", "_kinds", "_reply", "connections", "gateway")

    def __init__(self, hub: Hub, gateway: Gateway) -> None:
        self._hub = hub
        self._allowance = hub.reception.allowance(gateway.name)
        self._reply = hub.receipts.reply_for(gateway.name)
        self._kinds: dict[bytes, str] = {}
        self.gateway = gateway
        # Client ids count only within a gateway, so no login can cut off another's client.
        self.connections: dict[str, Connection] = {}

    def join(self, connection: Connection, login: Login) -> None:
        """Admit a client, in place of one with the same id or else the oldest of too many."""
        replaced = self.connections.pop(login.client_id, None)
        if not replaced and len(self.connections) >= self._hub.settings.max_connections_per_gateway:
            replaced = self.connections.pop(next(iter(self.connections)))
        self.connections[login.client_id] = connection
        if replaced:
            replaced.drop("a newer connection took its place", forget_will=True)
        self.heard(login.size)
        connection.admit(self, login)

    def leave(self, connection: Connection, will: tuple[str, bytes] | None) -> None:
        """Forget a client. Its will passes the same check as any message."""
        if self.connections.get(connection.client_id) is not connection:
            return
        del self.connections[connection.client_id]
        if will and (kind := self._kind_of(will[0].encode())):
            reception = self._hub.reception
            reception.receive(self.gateway, kind, will[1], reception.now(), self._reply)
        if not self.connections:
            del self._hub.lines[self.gateway.name]

    def publish(self, connection: Connection, topic: bytes, payload: bytes) -> bool:
        """Hand a message on. If it must wait, say so, and see that the connection tries again."""
        hub, now_s = self._hub, self._hub.loop.time()
        if wait_s := self._allowance.wait_s(now_s):
            hub.loop.call_later(wait_s, connection.release)
            return False
        # A message on a forbidden topic is acknowledged and dropped, as Mosquitto does: a client
        # that was cut off instead would send it again for ever, ahead of its good ones.
        kind = self._kinds.get(topic) or self._kind_of(topic)
        # Each message has its own time, so a correction wins even in the same TCP segment.
        reception = hub.reception
        if kind and not reception.receive(
            self.gateway, kind, payload, reception.now(), self._reply
        ):
            hub.wait_for_room(connection)
            return False
        self._allowance.spend(weight(kind or "", payload), now_s)
        return True

    def may_subscribe(self, topic_filter: str) -> bool:
        """Say whether a filter lies within this gateway's topics and covers its receipts."""
        return any(topic_filter == topics.topic(self.gateway.name, k) for k in ("ack", "+", "#"))

    def deliver(self, receipts: bytes) -> None:
        """Send encoded receipts to each of the gateway's clients that listens for them."""
        packet = packets.publish(topics.ack(self.gateway.name), receipts)
        for connection in list(self.connections.values()):
            connection.deliver(packet)

    def heard(self, size: int) -> None:
        """Note bytes from the gateway."""
        reception = self._hub.reception
        reception.logbook.traffic(self.gateway.name, size, seen_at=reception.now())

    def told(self, size: int) -> None:
        """Note bytes sent to the gateway."""
        self._hub.reception.logbook.traffic(self.gateway.name, size)

    def refused(self, reason: str) -> None:
        """Note a refusal that MQTT 3.1.1 gives no way to explain to the client."""
        self._hub.reception.logbook.refusal(self.gateway.name, reason)

    def _kind_of(self, topic: bytes) -> str | None:
        name = topic.decode(errors="replace")
        gateway, kind = topics.parse(name) or ("", "")
        if gateway != self.gateway.name or kind not in KINDS:
            self.refused(f"it may not publish to {name[:100]!r}")
            return None
        self._kinds[topic] = kind
        return kind
