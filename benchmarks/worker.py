"""One worker, from a filled topic to durable days, beside Quix Streams and Bytewax.

Each is timed from the moment that it starts on the topic until its last day is on disk, so imports
and joining the group are left out. The worker also stores every reading, sends receipts, and makes
all its features and tensors. The peers keep a count, and a mean, least and greatest value.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measure import Run, report, side_by_side, watching
from benchmarks.peers import peer_python
from benchmarks.traffic import CHANNELS, json_messages, pump_readings
from shamba_featurestore import Store
from shamba_featurestore.days import position
from shamba_featurestore.readings import readings_table
from shamba_stream.enrolment import Gateway, enrol
from shamba_stream.kafka import records
from shamba_stream.kafka.cluster import Cluster
from shamba_stream.messages import Message
from tests.support.homes import make_store
from tests.support.kafka import Kafka, new_prefix, some_kafka

PEERS = {
    "Quix Streams": ("quix_days.py", "quixstreams", "quixstreams==3.28.2", sys.executable),
    # It has no build for a later Python.
    "Bytewax": ("bytewax_days.py", "bytewax", "bytewax[kafka]==0.21.1", "<3.13"),
}
START = datetime(2026, 3, 1, tzinfo=UTC)
DAYS = 2
PER_MESSAGE = 12
# One hour more, which closes the last day.
HOURS = 24 * DAYS + 1
NOW = START + timedelta(hours=HOURS)
KEY = ["device", "day"]
# `locked` is a state, of which Shamba keeps the share of time instead.
COMPARED = ["n_readings", *(f"{c}_{how}" for c in CHANNELS[:-1] for how in ("mean", "min", "max"))]


class Race:
    """A filled topic, and each contender's days from it."""

    def __init__(self, kafka: Kafka, folder: Path, devices: int) -> None:
        self._kafka, self._folder, self._prefix = kafka, folder, new_prefix()
        self._topic = f"{self._prefix}.batches"
        self._expected_days = devices * DAYS
        self.readings = devices * HOURS * PER_MESSAGE
        self.days: dict[str, pd.DataFrame] = {}
        asyncio.run(Cluster(self._new_home()).create_topics())
        names = [f"pump-{n:05}" for n in range(devices)]
        payloads = json_messages(pump_readings(names, HOURS * PER_MESSAGE, START), PER_MESSAGE)
        gateway = Gateway("gw-1", ("*",), "")
        headers = records.headers_of(Message(gateway, "readings", b"", NOW, lambda _: None))
        hour_by_hour = (
            (payloads[n * HOURS + hour], name.encode(), headers)
            for hour in range(HOURS)
            for n, name in enumerate(names)
        )
        kafka.produce(self._topic, hour_by_hour)

    def worker(self) -> Run:
        store = self._new_home()
        enrol(store, "gw-1", ["*"])
        command = [sys.executable, "-m", "shamba_deploy", "worker", "--home", store.home]
        with _started([*command, "--http-port", 0], "Reading") as process:
            with watching(process.pid) as run:
                while not self._is_done(store):
                    assert process.poll() is None, process.communicate()[0]
                    time.sleep(0.05)
            process.terminate()
            process.wait()
        self.days["Shamba"] = store.sql("select * from device_days")
        return run

    def peer(self, name: str) -> Run:
        script, environment, requirement, base = PEERS[name]
        python = peer_python(environment, requirement, "orjson", "pyarrow", base=base)
        out = Path(tempfile.mkdtemp(dir=self._folder))
        arguments = [self._kafka.address, self._topic, self._expected_days, out]
        command = [python, Path(__file__).with_name("rivals") / script, *arguments]
        with _started(command, "started") as process, watching(process.pid) as run:
            _read_until(process, "done")
        self.days[name] = pd.read_parquet(out / "days.parquet")
        return run

    def check(self) -> None:
        ours, *theirs = (
            days.astype({"day": "datetime64[s]"}).set_index(KEY).sort_index()[COMPARED]
            for days in self.days.values()
        )
        assert len(ours) == self._expected_days
        for days in theirs:
            pd.testing.assert_frame_equal(ours, days, check_dtype=False, rtol=1e-6)

    def _new_home(self) -> Store:
        """Make a home whose worker is in a group of its own, and so reads the topic anew."""
        clock = f"{{starts_at = {NOW.isoformat()}, started = {datetime.now(UTC).isoformat()}}}"
        kafka = self._kafka.toml(self._prefix, group=f'"{new_prefix()}"')
        home = Path(tempfile.mkdtemp(dir=self._folder))
        return make_store(home, f'timezone = "UTC"\nclock = {clock}\n{kafka}')

    def _is_done(self, store: Store) -> bool:
        readings = readings_table(store)
        all_stored = sum(file.rows for file in readings.files()) >= self.readings
        return all_stored and position(store).version == readings.version()


@contextmanager
def _started(command: list[object], sign: str) -> Iterator[subprocess.Popen[str]]:
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            _read_until(process, sign)
            yield process
        finally:
            process.kill()


def _read_until(process: subprocess.Popen[str], sign: str) -> None:
    said = []
    for line in process.stdout or ():
        if sign in line:
            return
        said.append(line)
    raise RuntimeError("".join(said))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that the outputs agree")
    quick = parser.parse_args().quick
    with some_kafka() as kafka, tempfile.TemporaryDirectory() as folder:
        race = Race(kafka, Path(folder), devices=20 if quick else 3000)
        contenders = {"Shamba": race.worker} | {name: partial(race.peer, name) for name in PEERS}
        runs = side_by_side(contenders, repeats=1 if quick else 2)
    race.check()
    report("From a filled topic to durable days", race.readings, "readings", runs)
    print("\nThe days agree.")


if __name__ == "__main__":
    main()
