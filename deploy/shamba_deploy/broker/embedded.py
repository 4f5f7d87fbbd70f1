"""The broker inside `shamba up`."""

import asyncio
import resource
import threading
from contextlib import suppress

import uvloop

from shamba_deploy.broker.connection import Connection
from shamba_deploy.broker.hub import Hub
from shamba_deploy.broker.settings import MqttSettings
from shamba_deploy.listening import BACKLOG
from shamba_featurestore import Store
from shamba_stream.reception import Reception, Submitter

_STOP_CHECK_S = 0.05


class EmbeddedBroker:
    """An MQTT 3.1.1 broker for enrolled gateways, which hands their messages to intake.

    It takes its port when made, so that a port in use is reported before anything starts.
    """

    def __init__(self, store: Store, intake: Submitter, settings: MqttSettings) -> None:
        self._settings = settings
        self._tls = settings.tls_context()
        self._reception = Reception(store, intake)
        self._socket = settings.listen("mqtt")
        self._hub: Hub | None = None
        self.port: int = self._socket.getsockname()[1]

    def run(self, stop: threading.Event) -> None:
        allow_many_sockets()
        with self._socket, self._reception.logbook.kept():
            uvloop.run(self._serve(stop))

    def problem(self) -> str | None:
        return hub.problem if (hub := self._hub) else "not listening"

    @property
    def connections(self) -> int:
        """The number of open connections."""
        return len(hub.connections) if (hub := self._hub) else 0

    async def _serve(self, stop: threading.Event) -> None:
        hub = Hub(self._reception, self._settings)
        server = await hub.loop.create_server(
            lambda: Connection(hub), sock=self._socket, ssl=self._tls, backlog=BACKLOG
        )
        try:
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(hub.keep_door()), group.create_task(hub.sweep())]
                self._hub = hub
                while not stop.is_set():
                    await asyncio.sleep(_STOP_CHECK_S)
                for chore in chores:
                    chore.cancel()
        finally:
            self._hub = None
            server.close()
            hub.close()
            await asyncio.sleep(0)  # A turn of the loop, in which the connections end.


def allow_many_sockets() -> None:
    """Raise the limit of open files, often 1,024, as far as the system lets this process."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
