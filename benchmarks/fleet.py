"""`shamba up` with 100,000 simulated devices: a restart, a steady pace, midnight, and a flood.

The API is asked from a process of its own, so that the senders' work is not counted against it.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import count, cycle
from pathlib import Path

import httpx
import numpy as np
import pyarrow.compute as pc

from benchmarks import big_home, traffic
from benchmarks.evening import EVENING, MIDNIGHT, evening_copy, set_clock
from benchmarks.measure import watching
from shamba_featurestore.book.assignments import read_assignments
from shamba_featurestore.days import position
from shamba_featurestore.readings import readings_table
from shamba_featurestore.scores import latest_scores
from shamba_stream.enrolment import Application, enrol_all
from tests.support.service import Publisher, Service, eventually

_GATEWAYS = 100
_ANY_DEVICE = "@device"
_LATE_DAYS = 7
_PATIENCE_S = 1800


class Bench:
    def __init__(self, home: Path, devices: int) -> None:
        self.store = evening_copy(devices, home)
        self.service, self.key = Service(home), big_home.new_key(home)
        scored = latest_scores(self.store).filter(pc.field("probability").is_valid())["customer"]
        assigned = read_assignments(self.store)
        self.devices = assigned["device"].to_pylist()
        self.farms = assigned.filter(pc.field("customer").isin(scored)).to_pylist()
        names = ["probe", *(f"gw-{n}" for n in range(_GATEWAYS))]
        self.passwords = enrol_all(self.store, [Application(name, ("*",)) for name in names])
        self.probe_password = self.passwords.pop("probe")
        self.api = _client(self.service.url, self.key)

    def restart(self) -> None:
        started = time.perf_counter()
        self.service.start()
        print(f"| Restart, until ready | {time.perf_counter() - started:.1f} s |", flush=True)

    def steady(self, probes: int) -> None:
        """Every device reports every five minutes, while a few are followed through the API."""
        today, late = [], []
        reading = _template(1, EVENING + timedelta(seconds=1))
        day = _template(288, MIDNIGHT - timedelta(days=4))
        with (
            self._trickle(),
            Publisher(self.service.mqtt_port, "probe", self.probe_password) as probe,
            watching(self.service.process.pid) as run,
        ):
            for farm in self.farms[:: len(self.farms) // probes][:probes]:
                route = f"/v1/devices/{farm['device']}/today"
                today.append(self._delay(probe, _of(farm["device"], reading), route, "n_readings"))
                route = f"/v1/customers/{farm['customer']}/score"
                late.append(self._delay(probe, _of(farm["device"], day), route, "probability"))
        print(f"| Publish to today's features | {_spread(today)} |")
        print(f"| A late day to its revised score | {_spread(late)} |")
        load = f"{run.peak_mb:,.0f} MB, {run.cpu_s / run.seconds:.1f} cores"
        print(f"| The service meanwhile, probes included | {load} |", flush=True)

    def midnight(self) -> None:
        """The clock closes every device's day at once."""
        self.service.stop()
        closes_at = MIDNIGHT + self.store.settings.grace
        store = self.store = set_clock(self.store.home, closes_at - timedelta(seconds=20))
        self.service.start()
        assert store.now() < closes_at, "the service was not ready before the days closed"
        time.sleep((closes_at - store.now()).total_seconds())
        day = store.calendar.day_of(EVENING)
        with watching(self.service.process.pid) as run:
            eventually(lambda: position(store).closed_through == day, _PATIENCE_S)
            windowed = time.perf_counter()
            # The scorer takes the days as they come, so the last device's score is the last made.
            route = f"/v1/customers/{self.farms[-1]['customer']}/score"
            eventually(lambda: self.api.get(route).json()["last_day"] == day.isoformat())
            scoring_s = time.perf_counter() - windowed
        last_days = latest_scores(store, columns=["last_day"])["last_day"]
        assert pc.unique(last_days).to_pylist() == [day], "some scores are not fresh"
        took = f"{run.seconds:.1f} s, of which {scoring_s:.1f} s after the last day"
        print(
            f"| Midnight, until all scores are fresh | {took}; {run.peak_mb:,.0f} MB |", flush=True
        )

    def flood(self, readings: int) -> None:
        """A region returns with a week of readings, a day to a message."""
        start = MIDNIGHT - timedelta(days=1 + _LATE_DAYS)
        week = [_template(288, start + timedelta(days=n)) for n in range(_LATE_DAYS)]
        devices = self.devices[: -(-readings // (288 * _LATE_DAYS))]
        backlogs = {
            name: traffic.publications(
                name, "readings", (_of(d, day) for d in devices[n::_GATEWAYS] for day in week)
            )
            for n, name in enumerate(self.passwords)
        }
        with (
            traffic.Gateways(self.service.mqtt_port, self.passwords) as gateways,
            self._asking() as answers,
            watching(self.service.process.pid) as run,
        ):
            gateways.send(backlogs)
            gateways.wait_for_receipts(len(devices) * _LATE_DAYS)
            version = readings_table(self.store).version()
            eventually(lambda: position(self.store).version >= version, _PATIENCE_S)
        sent = len(devices) * _LATE_DAYS * 288
        print(f"| {sent:,} late readings, to days | {run.seconds:.0f} s; {run.peak_mb:,.0f} MB |")
        print(f"| The score route meanwhile | {_spread(answers)} |", flush=True)

    def _delay(self, probe: Publisher, message: bytes, route: str, field: str) -> float:
        before = self.api.get(route).json()[field]
        started = time.perf_counter()
        probe.publish(message)
        eventually(lambda: self.api.get(route).json()[field] != before)
        return time.perf_counter() - started

    @contextmanager
    def _trickle(self) -> Iterator[None]:
        stop, devices = threading.Event(), cycle(self.devices)
        reading, a_tick = _template(1, EVENING), max(1, len(self.devices) // 3000)

        def send(gateways: traffic.Gateways) -> None:
            started = time.monotonic()
            for tick, name in zip(count(1), cycle(self.passwords)):
                messages = [_of(next(devices), reading) for _ in range(a_tick)]
                gateways.send({name: traffic.publications(name, "readings", messages)})
                if stop.wait(started + tick / 10 - time.monotonic()):
                    return

        with traffic.Gateways(self.service.mqtt_port, self.passwords) as gateways:
            sender = threading.Thread(target=send, args=[gateways])
            sender.start()
            try:
                yield
            finally:
                stop.set()
                sender.join()

    @contextmanager
    def _asking(self) -> Iterator[list[float]]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        customers, answers = [farm["customer"] for farm in self.farms[::97]], []
        arguments = (self.service.url, self.key, customers, theirs)
        asker = context.Process(target=_ask, args=arguments, daemon=True)
        asker.start()
        ours.recv()
        yield answers
        ours.send("stop")
        answers += ours.recv()
        asker.join()


def _ask(url: str, key: str, customers: Sequence[str], pipe) -> None:
    """Ask for a score fifty times a second until told to stop, then send how long each took."""
    api, took = _client(url, key), []
    pipe.send("ready")
    for customer in cycle(customers):
        started = time.perf_counter()
        api.get(f"/v1/customers/{customer}/score").raise_for_status()
        took.append(time.perf_counter() - started)
        if pipe.poll(0.02):
            break
    pipe.send(took)


def _client(url: str, key: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)


def _template(readings: int, start) -> bytes:
    return traffic.json_messages(traffic.pump_readings([_ANY_DEVICE], readings, start), readings)[0]


def _of(device: str, template: bytes) -> bytes:
    return template.replace(_ANY_DEVICE.encode(), device.encode(), 1)


def _spread(seconds: Sequence[float]) -> str:
    median, p99, worst = np.quantile(seconds, [0.5, 0.99, 1]) * 1000
    return f"median {median:,.0f} ms, p99 {p99:,.0f} ms, worst {worst:,.0f} ms of {len(seconds):,}"


def _help_s() -> float:
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("shamba"), "--help"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["steady", "midnight", "flood"])
    parser.add_argument("--quick", action="store_true", help="only check that it all works")
    chosen = parser.parse_args()
    devices, probes, late = (500, 3, 200_000) if chosen.quick else (100_000, 50, 20_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch) / "home", devices)
        print(f"\n{devices:,} simulated devices\n\n| Work | Result |\n|---|---|")
        print(f"| `shamba --help` | {statistics.median(_help_s() for _ in range(5)):.2f} s |")
        steps: dict[str, Callable[[], None]] = {
            "steady": lambda: bench.steady(probes),
            "midnight": bench.midnight,
            "flood": lambda: bench.flood(late),
        }
        bench.restart()
        try:
            for name in [chosen.only] if chosen.only else steps:
                steps[name]()
        finally:
            bench.service.kill()


if __name__ == "__main__":
    main()
