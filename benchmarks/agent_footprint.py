"""What the agent costs a gateway: memory, payload bytes, and bytes a month on the wire.

The agent runs with its default settings against a real `shamba up` over TLS. Its readings are the
simulator's: six channels, every five minutes. Linux only, as memory is read from /proc.
"""

import argparse
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, product
from pathlib import Path

import trustme

from benchmarks.peers import peer_python
from shamba_deploy.simulator import Fleet, Scenario
from shamba_edge_agent.config import load_config
from shamba_edge_agent.outbox.batching import new_id
from shamba_edge_agent.outbox.outbox import Entry, Outbox
from shamba_edge_agent.sources.feed import Feed
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.layout import CODED_CHANNELS
from shamba_edge_agent.wire.reading import MICROSECONDS, Reading
from tests.edge_agent.gateway import EXAMPLES, ledger_of, running, write_config
from tests.edge_agent.modbus_server import PROBE, PUMP, serving
from tests.support.homes import make_store
from tests.support.link import Link
from tests.support.service import Service, eventually

CHANNELS = CODED_CHANNELS[:6]
HOUR_US = 3600 * MICROSECONDS
CSV = {"kind": "csv", "path": "readings.csv"}
DRIVERS = ("paho-mqtt>=2.1,<3", "pymodbus>=3.17,<3.18", "pyserial>=3.5")


def simulate(pumps: int) -> list[list[Reading]]:
    """Return thirty days of each pump's readings."""
    table = Fleet(Scenario(customers=pumps, days=60, interval_minutes=5)).readings(30, 60)
    table = table.sort_by([("device", "ascending"), ("t", "ascending")])
    by_pump = defaultdict(list)
    for row in table.select(["device", "t", *CHANNELS]).to_pylist():
        values = {name: row[name] for name in CHANNELS if row[name] is not None}
        t_us = round(row["t"].timestamp() * MICROSECONDS)
        by_pump[row["device"]].append(Reading(row["device"], t_us, values))
    return list(by_pump.values())


def payload_bytes(readings: list[Reading], hours: int) -> float:
    """Return the mean bytes a reading, with ids and names, in batches of so many hours."""
    batches = groupby(readings, key=lambda reading: reading.t_us // (hours * HOUR_US))
    return sum(len(compact.encode(new_id(), list(batch))) for _, batch in batches) / len(readings)


def peak_mb(python: str, config: Path, readings: int) -> float:
    """Run the agent, installed alone, until it has delivered so many readings."""
    command = [peer_python(f"agent-{python}", *DRIVERS, base=python), "-m", "shamba_edge_agent"]
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    # Compiling takes memory, and an installed agent is compiled already.
    folders = [EXAMPLES.parent, Path(command[0]).parents[1] / "lib"]
    subprocess.run([command[0], "-m", "compileall", "-q", "-x", "pip|setuptools", *folders])
    with subprocess.Popen(
        [*command, "run", "--config", config], env=environment, stdout=subprocess.DEVNULL
    ) as agent:
        try:
            outbox = config.with_name("outbox.db")
            eventually(lambda: ledger_of(outbox).delivered.total() >= readings, timeout_s=600)
            status = Path(f"/proc/{agent.pid}/status").read_text()
        finally:
            agent.terminate()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def csv_peak_mb(
    python: str, folder: Path, broker: dict[str, object], backlog: list[Reading]
) -> float:
    lines = [",".join(["device", "t", *CHANNELS])]
    for device, t_us, values, _ in backlog:
        cells = [device, t_us / MICROSECONDS, *(values.get(name, "") for name in CHANNELS)]
        lines.append(",".join(map(str, cells)))
    (folder / "readings.csv").write_text("\n".join(lines) + "\n")
    return peak_mb(python, write_config(folder, CSV, broker=broker), len(backlog))


def modbus_peak_mb(
    python: str, folder: Path, broker: dict[str, object], backlog: list[Reading]
) -> float:
    """Drain a backlog while polling a serial line, faster than a farm would."""
    with closing(Outbox(folder / "outbox.db", 64_000_000)) as outbox:
        for start in range(0, len(backlog), 12):
            outbox.add(Entry("backlog", {None: backlog[start : start + 12]}))
    devices = [
        {"id": "pump-live", "address": address, "profile": str(EXAMPLES / "profiles" / name)}
        for address, name in [(1, "example-pump.toml"), (2, "example-soil-probe.toml")]
    ]
    with serving("rtu", {1: [182, 240, 0, *PUMP[3:]], 2: PROBE}) as line:
        source = line.settings | {"every_s": 0.1, "devices": devices}
        return peak_mb(python, write_config(folder, source, broker=broker), len(backlog) + 50)


def monthly_kb(
    folder: Path, broker: dict[str, object], port: int, readings: list[Reading], hours: int
) -> dict[str, float]:
    """Run on a clock so fast that the keep-alive is one second, and scale up to thirty days."""
    counts: list[tuple[int, int]] = []
    finished = threading.Event()
    with Link(port) as link:
        config = load_config(write_config(folder, CSV, broker=broker | {"port": link.port}))
        speed = config.broker.keepalive_s

        def in_time() -> Iterator[list[Reading]]:
            began = time.monotonic()
            for n, reading in enumerate(readings[: 12 * hours + 7]):
                time.sleep(max(0, began + n * 300 / speed - time.monotonic()))
                yield [reading]
                if n in (6, 12 * hours + 6):
                    counts.append((link.bytes, ledger_of(config.outbox).wire_bytes))
            finished.set()

        fast = config._replace(
            sources=[Feed(in_time())],
            send_every_s=config.send_every_s / speed,
            health_every_s=config.health_every_s / speed,
            broker=config.broker._replace(keepalive_s=1),
        )
        with running(fast):
            finished.wait()
    tls_kb, ip_kb = (
        (start + (end - start) * 30 * 24 / hours) / 1000 for start, end in zip(*counts, strict=True)
    )
    return {
        "a month, with TLS, receipts, keep-alives and health reports (aim 750)": tls_kb,
        "a month, with TCP and IP headers as well": ip_kb,
        "to connect, and send the first reading and report": counts[0][1] / 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer pumps, and six hours")
    parser.add_argument("--pythons", nargs="+", default=["3.14"], help="to run the agent on")
    chosen = parser.parse_args()
    pump_count, hours = (3, 6) if chosen.quick else (20, 48)
    pumps = simulate(pump_count)
    hourly = [payload_bytes(readings, hours=1) for readings in pumps]
    daily = [payload_bytes(readings, hours=24) for readings in pumps]
    print(
        f"Payload bytes a reading in hourly batches (aim 8): {sum(hourly) / len(hourly):.1f}, "
        f"worst pump {max(hourly):.1f}; in daily batches {sum(daily) / len(daily):.1f}"
    )

    backlog = max(pumps, key=len)
    with tempfile.TemporaryDirectory() as name:
        root, authority = Path(name), trustme.CA()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            root / "server.pem"
        )
        authority.cert_pem.write_to_path(root / "ca.pem")
        store = make_store(root / "home", '[mqtt]\ncert_file = "../server.pem"\n')
        with Service(store.home) as service:
            broker: dict[str, object] = {
                "port": service.mqtt_port,
                "password": service.enrol("gw-1"),
                "ca_file": str(root / "ca.pem"),
            }
            print(f"Peak resident while draining {len(backlog):,} readings (aim 30 MB):")
            sources = {"CSV": csv_peak_mb, "Modbus RTU": modbus_peak_mb}
            for python, (title, measure) in product(chosen.pythons, sources.items()):
                peak = measure(python, Path(tempfile.mkdtemp(dir=root)), broker, backlog)
                print(f"  Python {python}, {title}: {peak:.1f} MB")
            folder = Path(tempfile.mkdtemp(dir=root))
            for title, kb in monthly_kb(folder, broker, service.mqtt_port, backlog, hours).items():
                print(f"KB {title}: {kb:,.1f}")


if __name__ == "__main__":
    main()
