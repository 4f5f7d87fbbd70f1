"""The simulated farms, live: real agents send their readings, and payments come in each day."""

import queue
import threading
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.simulator import Fleet
from shamba_edge_agent.agent import Agent
from shamba_edge_agent.config import Broker, Config
from shamba_edge_agent.sources.feed import Feed
from shamba_edge_agent.wire.reading import Reading
from shamba_featurestore import Store
from shamba_featurestore.imports import import_payments
from shamba_featurestore.ordering import integers
from shamba_featurestore.parts import Part
from shamba_stream.enrolment import enrol

_GATEWAYS = 4
_TICK_S = 0.4


class Gateway:
    """A real agent, whose sensors are a queue."""

    def __init__(self, store: Store, name: str, devices: list[str], port: int) -> None:
        self.sensed: queue.Queue[list[Reading]] = queue.Queue(maxsize=4)
        self._config = Config(
            gateway=name,
            outbox=store.home / f"{name}.outbox",
            broker=Broker("127.0.0.1", port, name, enrol(store, name, devices)),
            sources=[Feed(self._lists())],
            send_every_s=0,
            health_every_s=10,
            trust_clock=True,
        )

    def run(self, stop: threading.Event) -> None:
        Agent(self._config).run(stop)

    def problem(self) -> str | None:
        return None

    def _lists(self) -> Iterator[list[Reading]]:
        while True:
            try:
                yield self.sensed.get(timeout=_TICK_S)
            except queue.Empty:
                yield []


class Farms:
    """Hands each reading to its gateway when the store's clock reaches its time of arrival."""

    def __init__(self, store: Store, fleet: Fleet, port: int) -> None:
        self._store, self._fleet = store, fleet
        self._devices = pa.array(fleet.devices)
        self.gateways = {
            (name := f"gateway-{n + 1}"): Gateway(
                store, name, self._devices[n::_GATEWAYS].to_pylist(), port
            )
            for n in range(min(_GATEWAYS, len(self._devices)))
        }
        self.readings_sent = 0

    def parts(self) -> dict[str, Part]:
        return {"farms": self, **self.gateways}

    def run(self, stop: threading.Event) -> None:
        first = self._fleet.scenario.days
        for day, waiting in enumerate(self._fleet.arrivals(first), start=first):
            midnight = self._fleet.scenario.midnight(day + 1)
            while len(waiting) or self._store.now() < midnight:
                if stop.wait(_TICK_S):
                    return
                # On a slow machine the farms fall behind the clock, instead of piling up.
                if not any(gateway.sensed.full() for gateway in self.gateways.values()):
                    waiting = self._send(waiting, self._store.now())
            import_payments(self._store, self._fleet.payments(day, day + 1))

    def problem(self) -> str | None:
        return None

    def _send(self, waiting: pa.Table, now: datetime) -> pa.Table:
        arrived = pc.less_equal(waiting["known_at"], now)
        due = waiting.filter(arrived)
        route = integers(pc.index_in(due["device"], self._devices)) % _GATEWAYS
        for n, gateway in enumerate(self.gateways.values()):
            gateway.sensed.put(_as_readings(due.take(np.flatnonzero(route == n))))
        self.readings_sent += len(due)
        return waiting.filter(pc.invert(arrived))


def _as_readings(rows: pa.Table) -> list[Reading]:
    values = rows.drop_columns(["device", "t", "known_at"]).to_pylist()
    keys = zip(rows["device"].to_pylist(), integers(rows["t"]).tolist(), strict=True)
    return [
        Reading(device, t_us, {channel: v for channel, v in row.items() if v is not None})
        for (device, t_us), row in zip(keys, values, strict=True)
    ]
