"""Ten thousand gateways on the embedded broker, and the API while they all drop and return.

Each gateway does what the agent does on connecting: it logs in with a will, subscribes, says that
it is online, sends an hour of readings, and waits for the receipt. A process of its own asks for a
score a hundred times a second throughout.
"""

import argparse
import asyncio
import multiprocessing
import ssl
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import pyarrow as pa
import trustme
import uvloop
from amqtt.mqtt.connect import ConnectPacket, ConnectPayload, ConnectVariableHeader

from benchmarks import traffic
from benchmarks.big_home import new_key
from benchmarks.measure import watching
from shamba_deploy.broker import packets
from shamba_deploy.broker.embedded import allow_many_sockets
from shamba_edge_agent.wire import topics
from shamba_featurestore import imports
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_stream.enrolment import Application, enrol_all
from tests.support.homes import make_store
from tests.support.service import PATIENCE_S, Service, eventually

READINGS_EACH = 12
_ASK_EVERY_S = 0.01
_KEEP_ALIVE_S = 1500


class Crowd:
    """Gateways that all come and go together. Each has one device, of its own name."""

    def __init__(self, port: int, passwords: Mapping[str, str], tls: ssl.SSLContext | None) -> None:
        self._port, self._tls = port, tls
        self._logins = {name: _login(name, password) for name, password in passwords.items()}
        self._links: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def arrive(self, batches: list[bytes]) -> None:
        await asyncio.gather(*map(self._arrive, self._logins, batches, strict=True))

    async def ping(self) -> None:
        """Show that every connection is alive at once."""
        for _, writer in self._links:
            writer.write(packets.PINGREQ)
        for reader, _ in self._links:
            await reader.readuntil(packets.PINGRESP)

    async def vanish(self) -> None:
        while self._links:
            self._links.pop()[1].transport.abort()
        await asyncio.sleep(0)

    async def _arrive(self, name: str, batch: bytes) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port, ssl=self._tls)
        self._links.append((reader, writer))
        writer.write(self._logins[name])
        assert (await reader.readexactly(4))[3] == 0, f"{name} was refused"
        writer.write(packets.subscribe([topics.ack(name)]))
        await reader.readexactly(5)
        writer.write(packets.publish(topics.status(name), topics.ONLINE))
        writer.writelines(traffic.publications(name, "compact", [batch]))
        await reader.readuntil(b'"stored":%d,"rejected":0}' % READINGS_EACH)


def _login(name: str, password: str) -> bytes:
    header = ConnectVariableHeader
    flags = header.USERNAME_FLAG | header.PASSWORD_FLAG | header.WILL_FLAG
    payload = ConnectPayload(name, topics.status(name), topics.OFFLINE, name, password)
    return ConnectPacket(variable_header=header(flags, _KEEP_ALIVE_S), payload=payload).to_bytes()


def _keep_asking(port: int, key: str, pipe: Connection) -> None:
    """Ask for a score again and again. On each word from the pipe, hand over the waits so far."""
    link, waits_s = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S), []
    while True:
        began = time.perf_counter()
        link.request("GET", "/v1/customers/c/score", headers={"Authorization": f"Bearer {key}"})
        answer = link.getresponse()
        body = answer.read()
        assert answer.status == 200, body
        waits_s.append(time.perf_counter() - began)
        if pipe.poll(_ASK_EVERY_S):
            pipe.recv()
            pipe.send(waits_s)
            waits_s = []


class Observer:
    """Prints a row for each step: how long it took, the service's memory, and the API's waits."""

    def __init__(self, service: Service, key: str) -> None:
        self._pid = service.process.pid
        self._pipe, theirs = multiprocessing.Pipe()
        arguments = service.http_port, key, theirs
        self._asker = multiprocessing.Process(target=_keep_asking, args=arguments, daemon=True)
        self._asker.start()
        theirs.close()
        print("| Step | Seconds | CPU s | Peak MB | API answers | p50 ms | p99 ms | Worst ms |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self._waits_s()
        with watching(self._pid) as run:
            yield
        waits_ms = 1000 * np.array(self._waits_s())
        spread = " | ".join(f"{ms:,.1f}" for ms in np.percentile(waits_ms, [50, 99, 100]))
        work = f"{run.seconds:.1f} | {run.cpu_s:.1f} | {run.peak_mb:,.0f}"
        print(f"| {title} | {work} | {len(waits_ms):,} | {spread} |", flush=True)

    def close(self) -> None:
        self._asker.terminate()

    def _waits_s(self) -> list[float]:
        self._pipe.send(None)
        return self._pipe.recv()


def _certify(folder: Path) -> ssl.SSLContext:
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
    authority.configure_trust(context)
    return context


def measure(folder: Path, gateways: int, *, tls: bool) -> None:
    context = _certify(folder) if tls else None
    store = make_store(folder / "home", '[mqtt]\ncert_file = "../pem"' if tls else "")
    names = [f"gw-{n}" for n in range(gateways)]
    passwords = enrol_all(store, [Application(name, (name,)) for name in names])
    imports.import_assignments(store, pa.table({"device": names[:1], "customer": ["c"]}))
    key = new_key(store.home)
    now = datetime.now(UTC).replace(microsecond=0)
    hours = [traffic.pump_readings(names, READINGS_EACH, now - timedelta(hours=h)) for h in (2, 1)]
    first, second = (traffic.compact_messages(hour, READINGS_EACH) for hour in hours)

    def offline() -> int:
        return gateway_states(store)["link"].to_pylist().count("offline")

    with Service(store.home) as service, asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop:
        observer, crowd = Observer(service, key), Crowd(service.mqtt_port, passwords, context)
        with observer.step("No gateways"):
            time.sleep(2)
        with observer.step(f"{gateways:,} connect, send and get receipts"):
            loop.run(crowd.arrive(first))
        with observer.step("All connected, and pinging"):
            loop.run(crowd.ping())
            time.sleep(2)
        with observer.step("All drop, and return at once"):
            loop.run(crowd.vanish())
            loop.run(crowd.arrive(second))
        observer.close()
        loop.run(crowd.ping())
        loop.run(crowd.vanish())
        eventually(lambda: time.sleep(1) or offline() == gateways)
    stored = len(store.arrow("select t from readings"))
    assert stored == 2 * READINGS_EACH * gateways, stored
    print(f"\nAll {stored:,} readings are stored, and every will was read.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="200 gateways")
    parser.add_argument("--tls", action="store_true", help="with the broker's own TLS")
    options = parser.parse_args()
    allow_many_sockets()
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 200 if options.quick else 10_000, tls=options.tls)


if __name__ == "__main__":
    main()
