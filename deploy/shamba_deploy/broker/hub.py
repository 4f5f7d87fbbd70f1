"""What the embedded broker's connections share. It lives on one event loop."""

import asyncio
import logging
from collections import deque
from contextlib import suppress

from amqtt.mqtt.connack import NOT_AUTHORIZED, SERVER_UNAVAILABLE
from sqlalchemy.exc import SQLAlchemyError

from shamba_deploy.broker.connection import Connection
from shamba_deploy.broker.line import Line
from shamba_deploy.broker.packets import Login
from shamba_deploy.broker.receipts import ReceiptTray
from shamba_deploy.broker.settings import MqttSettings
from shamba_stream.enrolment.roster import REFRESH_S
from shamba_stream.reception import Reception

log = logging.getLogger(__name__)

_GATHER_S = 0.002
_ROOM_RETRY_S = 0.005
_SWEEP_S = 1.0
_LOGINS_A_TURN = 100


class Hub:
    """Admits clients, ends the silent and the revoked, and brings receipts back."""

    def __init__(self, reception: Reception, settings: MqttSettings) -> None:
        self.loop = asyncio.get_running_loop()
        self.reception, self.settings, self.limits = reception, settings, reception.limits
        self.receipts = ReceiptTray(self._send_receipts_soon)
        self.connections: set[Connection] = set()
        self.lines: dict[str, Line] = {}
        self.problem: str | None = None
        self._logins: list[tuple[Connection, Login]] = []
        self._login_waits = asyncio.Event()
        self._without_room: deque[Connection] = deque()

    def log_in(self, connection: Connection, login: Login) -> None:
        """Answer a login once the roster has been read again, so that it is never out of date."""
        self._logins.append((connection, login))
        self._login_waits.set()

    def wait_for_room(self, connection: Connection) -> None:
        """Release a connection when intake has room, in turn with the others that wait."""
        if not self._without_room:
            self.loop.call_later(_ROOM_RETRY_S, self._offer_room)
        self._without_room.append(connection)

    async def keep_door(self) -> None:
        """Follow enrolments and answer logins. One query serves all the logins that waited."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REFRESH_S):
                    await self._login_waits.wait()
            self._login_waits.clear()
            logins, self._logins = self._logins, []
            await self._follow_roster()
            for count, (connection, login) in enumerate(logins, 1):
                self._answer(connection, login)
                if count % _LOGINS_A_TURN == 0:
                    await asyncio.sleep(0)

    async def sweep(self) -> None:
        """End connections that have outstayed their keep-alive, or never logged in."""
        while True:
            await asyncio.sleep(_SWEEP_S)
            now_s = self.loop.time()
            for connection in [c for c in self.connections if c.deadline_s < now_s and not c.held]:
                connection.drop("it fell silent")

    def close(self) -> None:
        """Send the receipts that are ready, and end every connection."""
        self._send_receipts()
        for connection in list(self.connections):
            connection.drop("the broker is stopping")

    async def _follow_roster(self) -> None:
        try:
            changed = await asyncio.to_thread(self.reception.roster.refresh)
        except SQLAlchemyError as error:
            if self.problem is None:
                log.exception("Enrolments cannot be read, so logins are turned away for now")
            self.problem = f"enrolments cannot be read: {type(error).__name__}"
            return
        self.problem = None
        for name in self.lines.keys() & changed:
            line, gateway = self.lines[name], self.reception.roster.get(name)
            if gateway and gateway.password_hash == line.gateway.password_hash:
                line.gateway = gateway
                continue
            del self.lines[name]
            while line.connections:
                line.connections.popitem()[1].drop("its password was withdrawn")
            self.reception.logbook.link(name, "offline")

    def _answer(self, connection: Connection, login: Login) -> None:
        if connection.closing:
            return
        roster = self.reception.roster
        if self.problem:
            connection.refuse(SERVER_UNAVAILABLE)
        elif gateway := roster.log_in(login.username, login.password):
            if gateway.name not in self.lines:
                self.lines[gateway.name] = Line(self, gateway)
            self.lines[gateway.name].join(connection, login)
        else:
            if roster.get(login.username):
                self.reception.logbook.refusal(login.username, "a login had the wrong password")
            connection.refuse(NOT_AUTHORIZED)

    def _offer_room(self) -> None:
        waiting, self._without_room = self._without_room, deque()
        while waiting and not self._without_room:
            waiting.popleft().release()
        # The one that filled intake again has rejoined the queue, and goes behind the rest.
        self._without_room.extendleft(reversed(waiting))

    def _send_receipts_soon(self) -> None:
        with suppress(RuntimeError):  # The loop has closed; gateways will send again.
            self.loop.call_soon_threadsafe(self.loop.call_later, _GATHER_S, self._send_receipts)

    def _send_receipts(self) -> None:
        for gateway, message in self.receipts.take().items():
            if line := self.lines.get(gateway):
                line.deliver(message)
