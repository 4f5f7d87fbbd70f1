"""The processes of a fault run: farms that keep sampling, the service, and perhaps Mosquitto."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from shamba_scoring.keys import create_key
from tests.faults.farms import STEP, Farm
from tests.faults.world import World
from tests.support.homes import make_store
from tests.support.models import simple_model
from tests.support.mosquitto import Mosquitto
from tests.support.service import PATIENCE_S, Service, eventually

MODEL_WEIGHTS = (-0.3, -0.1, 0.2)

_BEGINS = datetime(2026, 3, 1, tzinfo=UTC)
_HISTORY = timedelta(days=10)
_TICK_S = 0.25
_AGENT_SETTINGS = {
    "send_every_s": 0.5,
    "receipt_timeout_s": 2,
    "retry_min_s": 0.1,
    "retry_max_s": 1,
}


class _Launched(Service):
    """`shamba up` through the run's own launcher. Starting it does not wait until it is ready."""

    def start(self):
        command = [sys.executable, "-m", "tests.faults.launch_server", *self._command]
        command += ["--http-port", self.http_port]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                map(str, command), env=self._env, stdout=log, stderr=log
            )
        return self


class Rig:
    """Use it in a `with` block. Time passes only while it waits: half an hour for each tick.

    Like systemd, it starts again whatever exits. `exits` counts those that had a failing disk for
    an excuse, and `flaws` describes the others.
    """

    def __init__(self, folder, *, seed, gateways, pumps, home=None, early_receipts=False):
        self.folder, self.world = folder, World(int(_BEGINS.timestamp()))
        self._world_file = folder / "world.json"
        self.world.write(self._world_file)
        self.store = make_store(home or folder / "home", clock=self.now)
        self.models = {
            simple_model(self.store, name=f"model-{n}", weight=weight).manifest.id: weight
            for n, weight in enumerate(MODEL_WEIGHTS)
        }
        self.farms = [
            Farm(self.store, folder / f"gw{n}", pumps=pumps, since=_BEGINS - _HISTORY, seed=seed)
            for n in range(gateways)
        ]
        self.key = create_key(self.store, "auditor", "admin")
        self.env = {
            "FAULTS_WORLD": str(self._world_file),
            "FAULTS_EARLY_RECEIPTS": "yes" if early_receipts else "",
            "PYTHONPATH": f"{Path(__file__).parents[2]}:{os.environ.get('PYTHONPATH', '')}",
        }
        self.service = _Launched(self.store.home, env=self.env)
        self.service.log = folder / "service.log"
        self.mosquitto = None
        self.held_down, self.hampered = set(), set()
        self.exits, self.flaws = Counter(), []
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.enter_context(self.service).wait_until_ready()
            command = ["env", f"PYTHONPATH={self.env['PYTHONPATH']}", sys.executable]
            command += ["-m", "tests.faults.launch_agent", self._world_file]
            for farm in self.farms:
                cleanup.callback(farm.close)
                farm.connect(self.service.mqtt_port, command=command, **_AGENT_SETTINGS)
            self.wait_for(lambda: all(farm.ledger().delivered for farm in self.farms))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def now(self):
        return datetime.fromtimestamp(self.world.true_s, UTC)

    def move_to_mosquitto(self):
        """Change from the embedded broker, with whatever is in flight."""
        self.mosquitto = self._cleanup.enter_context(Mosquitto(self.store, self.folder / "broker"))
        (self.store.home / "shamba.toml").write_text(self.mosquitto.toml)
        for farm in self.farms:
            farm.link.target_port = self.mosquitto.port
        self.service.kill()
        self.service.start()

    def problems(self):
        """Give what keeps each part of the service from its work."""
        with suppress(httpx.TransportError):
            parts = self.service.get("/readyz").json()["parts"]
            return {part: problem for part, problem in parts.items() if problem}
        return {"http": "no answer"}

    def wait(self, seconds):
        for _ in range(round(seconds / _TICK_S)):
            self._tick()

    def wait_for(self, check, timeout_s=PATIENCE_S):
        eventually(lambda: self._tick() or check(), timeout_s)

    def settle(self):
        """Stop sampling, let every batch arrive, and move the clock past the last day."""
        self.world.is_sampling = False
        self.wait(1)
        self.wait_for(lambda: all(farm.is_drained() for farm in self.farms) and not self.problems())
        self.world.true_s += 2 * 86400
        self.world.write(self._world_file)

    def _tick(self):
        if self.world.is_sampling:
            self.world.true_s += STEP.seconds
            for farm in self.farms:
                farm.sample(until=self.now())
        self.world.write(self._world_file)
        for owner in {self.service, *self.farms} - self.held_down:
            if (status := owner.process.poll()) is not None:
                name = "service" if owner is self.service else "agent"
                if owner.process in self.hampered:
                    self.exits[name] += 1
                else:
                    self.flaws.append(f"the {name} exited with status {status} on a sound disk")
                owner.start()
        time.sleep(_TICK_S)
