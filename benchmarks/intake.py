"""A backlog over MQTT, from the first publish until every day is durable.

`embedded` sets the built-in broker beside the least that Python can do with the same messages.
`mosquitto` and `single` go through Mosquitto, beside Pathway and a bare paho loop. Every
contender's daily counts and mean flows are checked against pandas. The readings are made up.
"""

import argparse
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import traffic
from benchmarks.measure import Run, report, side_by_side, watching
from benchmarks.peers import peer_python
from shamba_deploy.broker.settings import INTAKE_USER
from shamba_featurestore import Store
from shamba_featurestore.days import position
from shamba_featurestore.readings import readings_table
from shamba_stream.enrolment import Application, enrol_all
from tests.support.homes import make_store
from tests.support.mosquitto import Mosquitto
from tests.support.service import PATIENCE_S, Service

_SETTINGS = 'timezone = "UTC"\n'
_START = datetime(2025, 1, 1, tzinfo=UTC)
_RIVALS = Path(__file__).parent / "rivals"
_PATHWAY = (
    "pathway==0.33.*",
    "opentelemetry-sdk==1.37.0",
    "opentelemetry-exporter-otlp-proto-grpc==1.37.0",
)


@dataclass
class Backlog:
    """Each gateway has one device, named as it is."""

    total: int
    gateways: int
    size: int
    kind: str = "readings"

    @cached_property
    def names(self) -> list[str]:
        return [f"pump-{n:05}" for n in range(self.gateways)]

    @cached_property
    def readings(self) -> pa.Table:
        return traffic.pump_readings(self.names, self.total // self.gateways, _START)

    @cached_property
    def messages(self) -> list[bytes]:
        encode = traffic.json_messages if self.kind == "readings" else traffic.compact_messages
        return encode(self.readings, self.size)

    @cached_property
    def by_gateway(self) -> dict[str, list[bytes]]:
        each = len(self.messages) // self.gateways
        return {
            name: list(traffic.publications(name, self.kind, self.messages[n * each :][:each]))
            for n, name in enumerate(self.names)
        }

    def enrol(self, store: Store) -> dict[str, str]:
        return enrol_all(store, [Application(name, (name,)) for name in self.names])

    def check(self, days: pd.DataFrame) -> None:
        """Compare `device`, `day`, `n_readings` and `flow_lpm_mean` with what was sent."""
        found = days.sort_values(["device", "day"])[["n_readings", "flow_lpm_mean"]]
        expected = _daily(self.readings)[found.columns]
        pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, check_dtype=False)


def shamba(backlog: Backlog, *, mosquitto: bool) -> Run:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = make_store(folder / "home", _SETTINGS)
        passwords, pieces = backlog.enrol(store), backlog.by_gateway
        if mosquitto:
            broker = stack.enter_context(Mosquitto(store, folder / "mosquitto"))
            make_store(store.home, _SETTINGS + broker.toml)
        service = stack.enter_context(Service(store.home))
        port = broker.port if mosquitto else service.mqtt_port
        with traffic.Gateways(port, passwords) as gateways, watching(service.process.pid) as run:
            gateways.send(pieces)
            gateways.wait_for_receipts(len(backlog.messages))
            version = readings_table(store).version()
            while position(store).version < version:
                time.sleep(0.02)
        backlog.check(store.sql("from device_days"))
    return run


def json_and_pyarrow(backlog: Backlog) -> Run:
    """No broker, checks, receipts or windows: only parsing, and one file."""
    messages = backlog.messages
    with tempfile.TemporaryDirectory() as folder:
        with watching() as run:
            rows = []
            for message in messages:
                batch = json.loads(message)
                for reading in batch["readings"]:
                    reading["device"] = batch["device"]
                rows += batch["readings"]
            pq.write_table(pa.Table.from_pylist(rows), f"{folder}/readings.parquet")
        backlog.check(_daily(pq.read_table(f"{folder}/readings.parquet")))
    return run


def pathway(backlog: Backlog) -> Run:
    with _subscriber(peer_python("pathway", *_PATHWAY), "pathway_days.py", backlog) as (run, out):
        backlog.check(pd.DataFrame(json.loads(out.read_text())))
    return run


def paho_loop(backlog: Backlog) -> Run:
    with _subscriber(Path(sys.executable), "paho_loop.py", backlog) as (run, out):
        backlog.check(_daily(pq.read_table(out)))
    return run


class _ForRival(Mosquitto):
    """Gives intake's rights to a plainer name, which Pathway can put in a URI."""

    def _write(self) -> None:
        super()._write()
        for file in (self._folder / "passwords", self._folder / "acl"):
            file.write_text(file.read_text().replace(INTAKE_USER, "rival"))


@contextmanager
def _subscriber(python: Path, script: str, backlog: Backlog) -> Iterator[tuple[Run, Path]]:
    """Feed a rival through Mosquitto. It prints a line when it has all, then saves its result."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = make_store(folder / "home")
        passwords, pieces, out = backlog.enrol(store), backlog.by_gateway, folder / "out"
        with _ForRival(store, folder / "mosquitto", extra="log_type subscribe") as broker:
            login = "rival", broker.link.password_file.read_text().strip()
            command = map(str, [python, _RIVALS / script, broker.port, *login, backlog.total, out])
            # With several threads, Pathway has been seen never to finish one-reading messages.
            cores = min(os.process_cpu_count(), 8) if backlog.size > 1 else 1
            threads = os.environ | {"PATHWAY_THREADS": str(cores)}
            with subprocess.Popen(list(command), stdout=subprocess.PIPE, env=threads) as rival:
                try:
                    while "+/readings" not in (folder / "mosquitto/log").read_text():
                        assert rival.poll() is None, f"{script} did not start"
                        time.sleep(0.1)
                    with traffic.Gateways(broker.port, passwords) as gateways:
                        with watching(rival.pid) as run:
                            gateways.send(pieces)
                            has_said = select.select([rival.stdout], [], [], PATIENCE_S)[0]
                            assert has_said, f"{script} has stalled"
                            assert rival.stdout.readline(), f"{script} did not finish"
                        rival.wait()
                finally:
                    rival.kill()
        yield run, out


def _daily(readings: pa.Table) -> pd.DataFrame:
    frame = readings.select(["device", "t", "flow_lpm"]).to_pandas()
    flow = frame.groupby(["device", pd.to_datetime(frame.t).dt.floor("D").rename("day")]).flow_lpm
    return flow.agg(n_readings="size", flow_lpm_mean="mean").reset_index()


def embedded(total: int, repeats: int) -> None:
    few, many = Backlog(total, 20, 100), Backlog(total, min(2000, total // 100), 100)
    contenders = {
        "Shamba, 20 gateways": partial(shamba, few, mosquitto=False),
        f"Shamba, {many.gateways:,} gateways": partial(shamba, many, mosquitto=False),
        "json.loads and pyarrow, to one file": partial(json_and_pyarrow, few),
    }
    work = "JSON through the embedded broker, 100 readings a message"
    report(work, total, "readings", side_by_side(contenders, repeats))


def mosquitto(total: int, repeats: int) -> None:
    as_json, as_compact = Backlog(total, 200, 100), Backlog(total, 200, 100, "compact")
    contenders = {
        "Pathway, to windows in memory": partial(pathway, as_json),
        "Shamba, JSON": partial(shamba, as_json, mosquitto=True),
        "Shamba, compact": partial(shamba, as_compact, mosquitto=True),
    }
    runs = side_by_side(contenders, repeats)
    peer, *ours = contenders
    for name in ours:
        work = "Through Mosquitto, 100 readings a message"
        report(work, total, "readings", {name: runs[name], peer: runs[peer]})


def single(total: int, repeats: int) -> None:
    backlog = Backlog(total // 10, 200, 1)
    contenders = {
        "Shamba": partial(shamba, backlog, mosquitto=True),
        "paho and pyarrow, to one file": partial(paho_loop, backlog),
        "Pathway, to windows in memory": partial(pathway, backlog),
    }
    work = "JSON through Mosquitto, one reading a message"
    report(work, backlog.total, "readings", side_by_side(contenders, repeats))


STUDIES = {"embedded": embedded, "mosquitto": mosquitto, "single": single}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=STUDIES)
    parser.add_argument("--readings", type=int, default=1_000_000, help="a multiple of 200,000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="only check that it all works")
    chosen = parser.parse_args()
    for name in [chosen.only] if chosen.only else STUDIES:
        STUDIES[name](*((20_000, 1) if chosen.quick else (chosen.readings, chosen.repeats)))


if __name__ == "__main__":
    main()
