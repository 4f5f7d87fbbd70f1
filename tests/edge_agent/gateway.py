"""Gateways for tests: configuration files, agents in threads, and a board's clock."""

import json
import random
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from shamba_edge_agent.agent import Agent
from shamba_edge_agent.clock import Moment, system_clock
from shamba_edge_agent.config import load_config
from shamba_edge_agent.outbox.database import read_ledger
from shamba_edge_agent.outbox.ledger import Ledger
from shamba_edge_agent.wire.reading import Reading

AGENT_COMMAND = Path(sys.executable).with_name("shamba-agent")
EXAMPLES = Path(__file__).parents[2] / "edge_agent" / "examples"
MARCH_S = 1_740_787_200  # 2025-03-01T00:00:00Z
IMPATIENT = {"send_every_s": 0.05, "retry_min_s": 0.02, "retry_max_s": 0.2}


def write_config(folder, *sources, broker=None, gateway="gw-1", **settings):
    """Write an agent's file. A source is a dict, whose `devices` are dicts too."""

    def lines(values):
        return [f"{key} = {json.dumps(value)}" for key, value in values.items() if key != "devices"]

    broker = {"host": "127.0.0.1", "port": 1, "username": gateway, "password": "x"} | (broker or {})
    text = [*lines({"gateway": gateway} | settings), "[broker]", *lines(broker)]
    for source in sources:
        text += ["[[sources]]", *lines(source)]
        for device in source.get("devices", []):
            text += ["[[sources.devices]]", *lines(device)]
    path = folder / "agent.toml"
    path.write_text("\n".join(text))
    return path


def source_of(folder, **source):
    """Return the source that these settings describe."""
    return load_config(write_config(folder, source)).sources[0]


def read_all(source, position=None):
    """Return the readings, samples and problems that a source has now, and its position."""
    chunks = list(source.read(position, follow=False, stop=threading.Event()))
    found = [item for chunk in chunks for item in (*chunk.readings, *chunk.samples)]
    problems = [problem for chunk in chunks for problem in chunk.problems]
    return found, problems, chunks[-1].position if chunks else position


def pump_readings(count, device="pump-1", seed=0):
    """Return six-channel readings, five minutes apart."""
    draw = random.Random(seed)
    return [
        Reading(
            device,
            (MARCH_S + 300 * i) * 10**6,
            {
                "flow_lpm": draw.randrange(400) / 10,
                "power_w": float(draw.randrange(500)),
                "panel_v": draw.randrange(300, 400) / 10,
                "soil_moisture_pct": draw.randrange(200, 400) / 10,
                "soil_temp_c": draw.randrange(150, 300) / 10,
                "locked": 0.0,
            },
        )
        for i in range(count)
    ]


def ledger_of(outbox):
    """Read the totals of an outbox that may be in use, or not be there yet."""
    if not outbox.exists():
        return Ledger()
    with closing(sqlite3.connect(outbox, timeout=120)) as connection:
        return read_ledger(connection)


class Running:
    """An agent in a thread. Its last report is in `health` once it has stopped."""

    health = None
    error = None


@contextmanager
def running(config, clock=system_clock):
    stop, run = threading.Event(), Running()

    def work():
        try:
            run.health = Agent(config, clock).run(stop)
        except Exception as error:
            run.error = error

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield run
    finally:
        stop.set()
        thread.join()
        if run.error:
            raise run.error


class Board:
    """A board that boots at the true time `began_s`, believing it to be `believed_s`."""

    def __init__(self, boot_id, began_s, believed_s):
        self.uptime_s = 0
        self._boot_id = boot_id
        self._began_s = began_s
        self._believed_s = believed_s

    def sync(self):
        self._believed_s = None

    def __call__(self):
        believed_s, uptime_s = self._believed_s, self.uptime_s
        synced = believed_s is None
        began_s = self._began_s if synced else believed_s
        return Moment(self._boot_id, uptime_s, began_s + uptime_s, synced)
