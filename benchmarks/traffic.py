"""Made-up six-channel readings, the messages that carry them, and gateways that send those."""

import selectors
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice

import numpy as np
import pyarrow as pa

from shamba_deploy.broker import packets
from shamba_edge_agent.wire import compact, topics
from shamba_edge_agent.wire.reading import Reading
from shamba_featurestore import duck
from shamba_featurestore.calendar import DAY_US, MINUTE_US, TIMESTAMP, to_micros
from shamba_featurestore.ordering import integers

CHANNELS = ("flow_lpm", "power_w", "panel_v", "soil_moisture_pct", "soil_temp_c", "locked")
PACE_US = 5 * MINUTE_US

_RECEIPT = b'"stored"'
_PATIENCE_S = 120


def pump_readings(devices: Sequence[str], each: int, start: datetime, seed: int = 0) -> pa.Table:
    """Give each device readings every five minutes: sun by day, some pumping, sensor noise."""
    random, shape = np.random.default_rng(seed), (len(devices), each)
    t = to_micros(start) + PACE_US * np.arange(each)
    sun = np.maximum(0, np.sin((t % DAY_US / DAY_US - 0.125) * 2 * np.pi))
    hours = random.random((len(devices), each // 12 + 1)).repeat(12, axis=1)[:, :each]
    flow = (hours < 0.4) * sun * random.normal(25, 1, shape)
    values = {
        "flow_lpm": flow.round(1),
        "power_w": (flow * 12).round(),
        "panel_v": (np.sqrt(sun) * random.normal(36, 0.3, shape)).round(1),
        "soil_moisture_pct": (30 + 10 * np.sin(random.normal(0, 0.02, shape).cumsum(1))).round(1),
        "soil_temp_c": (20 + 5 * sun + random.normal(0, 0.1, shape)).round(1),
        "locked": np.zeros(shape, np.int8),
    }
    keys = {
        "device": pa.array(devices).take(np.arange(len(devices)).repeat(each)),
        "t": pa.array(np.tile(t, len(devices)), TIMESTAMP),
    }
    return pa.table(keys | {name: column.ravel() for name, column in values.items()})


def json_messages(readings: pa.Table, size: int) -> list[bytes]:
    """Cut the readings, in their order, into JSON batches. `size` divides each device's number."""
    fields = ", ".join(f"{name}: {name}" for name in CHANNELS)
    batches = duck.query(
        f"""
        select to_json({{id: 'b-' || batch, device: any_value(device), readings: list(
            {{t: strftime(t, '%Y-%m-%dT%H:%M:%SZ'), {fields}}} order by t)}})::varchar as message
        from readings group by batch order by batch
        """,
        readings=readings.append_column("batch", pa.array(np.arange(len(readings)) // size)),
    )
    return batches["message"].cast(pa.large_binary()).to_pylist()


def compact_messages(readings: pa.Table, size: int) -> list[bytes]:
    """The same batches, as the agent encodes them."""
    messages = []
    for number, batch in enumerate(readings.combine_chunks().to_batches(size)):
        device, rows = batch["device"][0].as_py(), batch.select(CHANNELS).to_pylist()
        timed = zip(integers(batch["t"]).tolist(), rows, strict=True)
        messages.append(compact.encode(f"b-{number}", [Reading(device, *each) for each in timed]))
    return messages


def publications(gateway: str, kind: str, payloads: Iterable[bytes]) -> Iterator[bytes]:
    """Frame payloads as MQTT messages at QoS 1, a few dozen to a piece."""
    topic = topics.topic(gateway, kind).encode()
    head = len(topic).to_bytes(2) + topic
    framed = (
        b"\x32"
        + _length(len(head) + 2 + len(payload))
        + head
        + (n % 0xFFFF + 1).to_bytes(2)
        + payload
        for n, payload in enumerate(payloads)
    )
    while piece := b"".join(islice(framed, 32)):
        yield piece


class Gateways:
    """Logged-in MQTT clients on bare sockets, which take little from what is measured."""

    def __init__(self, port: int, passwords: Mapping[str, str]) -> None:
        self._selector = selectors.DefaultSelector()
        self._links, self._tails = {}, dict.fromkeys(passwords, b"")
        self.receipts = 0
        for name, password in passwords.items():
            link = socket.create_connection(("127.0.0.1", port), _PATIENCE_S)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(packets.connect(name, name, password, 0))
            self._links[name] = link
        for name, link in self._links.items():
            assert link.recv(4, socket.MSG_WAITALL)[3] == 0, f"{name} was refused"
            link.sendall(packets.subscribe([topics.ack(name)]))
        for name, link in self._links.items():
            link.recv(5, socket.MSG_WAITALL)
            link.setblocking(False)
            self._selector.register(link, selectors.EVENT_READ, name)

    def __enter__(self) -> Gateways:
        return self

    def __exit__(self, *_: object) -> None:
        self._selector.close()
        for link in self._links.values():
            link.close()

    def send(self, backlogs: Mapping[str, Iterable[bytes]]) -> None:
        """Send each gateway's `publications` as fast as the broker takes them."""
        waiting = {name: iter(pieces) for name, pieces in backlogs.items()}
        unsent = dict.fromkeys(waiting, memoryview(b""))
        for name in waiting:
            self._watch(name, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while waiting:
            for name in self._turn():
                unsent[name] = unsent[name] or memoryview(next(waiting[name], b""))
                if unsent[name]:
                    unsent[name] = unsent[name][self._links[name].send(unsent[name]) :]
                else:
                    del waiting[name]
                    self._watch(name, selectors.EVENT_READ)

    def wait_for_receipts(self, count: int) -> None:
        while self.receipts < count:
            self._turn()

    def _watch(self, name: str, events: int) -> None:
        self._selector.modify(self._links[name], events, name)

    def _turn(self) -> list[str]:
        """Count the receipts that have come, and name the gateways that can send."""
        ready = self._selector.select(_PATIENCE_S)
        assert ready, "the broker has stopped answering"
        for key, events in ready:
            if events & selectors.EVENT_READ:
                came = self._links[key.data].recv(1 << 20)
                assert came, f"{key.data} was cut off"
                heard = self._tails[key.data] + came
                self.receipts += heard.count(_RECEIPT)
                self._tails[key.data] = heard[1 - len(_RECEIPT) :]
        return [key.data for key, events in ready if events & selectors.EVENT_WRITE]


def _length(size: int) -> bytes:
    return bytes([size]) if size < 128 else bytes([size % 128 + 128]) + _length(size // 128)
