"""Farms whose sensors write CSV files, each followed by a real agent behind a link of its own."""

import csv
import random
import subprocess
from datetime import timedelta

import pyarrow as pa

from shamba_featurestore.imports import import_assignments
from shamba_stream.enrolment import enrol
from tests.edge_agent.gateway import AGENT_COMMAND, ledger_of, write_config
from tests.support.link import Link

CHANNELS = ["flow_lpm", "power_w", "soil_moisture_pct"]
STEP = timedelta(minutes=30)


class Farm:
    """One gateway and its pumps. Its CSV file is the record of all that was sampled."""

    def __init__(self, store, folder, *, pumps, since, seed=0):
        self.name, self.folder = folder.name, folder
        self.devices = [f"{self.name}-pump-{n}" for n in range(pumps)]
        self.customers = [f"{self.name}-farmer-{n}" for n in range(pumps)]
        self.file = folder / "readings.csv"
        self.link = self.process = None
        self._next = since
        self._draw = random.Random(f"{seed} {self.name}")
        self._password = enrol(store, self.name, [f"{self.name}-*"])
        folder.mkdir(parents=True)
        self._write([["device", "t", *CHANNELS]])
        self.assign(store)

    def assign(self, store):
        import_assignments(store, pa.table({"device": self.devices, "customer": self.customers}))

    def connect(self, port, *, command=(AGENT_COMMAND, "run", "--config"), **settings):
        """Start the agent, with a link to a broker's port."""
        self.link = Link(port)
        config = write_config(
            self.folder,
            {"kind": "csv", "path": self.file.name},
            broker={"port": self.link.port, "password": self._password},
            gateway=self.name,
            **settings,
        )
        self._command = [*command, config]
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()
            self.link.close()

    def sample(self, until):
        """Take every pump's readings up to a time."""
        rows = []
        while self._next < until:
            for n, device in enumerate(self.devices):
                flow = self._draw.randrange(20 + 30 * (n % 7)) / 10
                values = flow, self._draw.randrange(500), self._draw.randrange(200, 400) / 10
                rows.append([device, self._next.isoformat(), *values])
            self._next += STEP
        self._write(rows)

    def ledger(self):
        return ledger_of(self.folder / "outbox.db")

    def is_drained(self):
        """Say whether the agent has read the whole file, and holds no batch."""
        ledger, rows = self.ledger(), self.file.read_bytes().count(b"\n") - 1
        read = sum(ledger.sampled[device] for device in self.devices)
        return read >= rows and not ledger.pending.total()

    def _write(self, rows):
        with self.file.open("a", newline="") as file:
            csv.writer(file).writerows(rows)
