"""One fleet, reporting the same readings to the embedded runner and to the scaled-out services."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from zoneinfo import ZoneInfo

import httpx
import psycopg

from shamba_featurestore.control import lock_key
from tests.edge_agent.gateway import AGENT_COMMAND, write_config
from tests.support.service import PATIENCE_S, eventually

FIRST_DAY = datetime(2026, 3, 1, tzinfo=ZoneInfo("Africa/Nairobi"))
FLEET = {"gw-1": ["pump-1", "pump-2", "pump-3"], "gw-2": ["pump-4", "pump-5", "pump-6"]}
CUSTOMERS = {f"pump-{n}": f"farmer-{n}" for n in range(1, 7)}


def at(day):
    """Give a local time, in days from the first midnight."""
    return FIRST_DAY + timedelta(days=day)


def clock_at(day):
    """Give the line of shamba.toml that starts the clock there."""
    starts_at, started = at(day).isoformat(), datetime.now(UTC).isoformat()
    return f"clock = {{starts_at = {starts_at}, started = {started}}}"


def set_clock(home, line):
    file = home / "shamba.toml"
    others = [old for old in file.read_text().splitlines() if not old.startswith("clock =")]
    file.write_text("\n".join([line, *others, ""]))


def readings_csv(devices, first_day, end_day):
    lines = ["device,t,flow_lpm,soil_moisture_pct"]
    for device in devices:
        for hour in range(round(first_day * 24), round(end_day * 24)):
            draw, t = Random(f"{device} {hour}"), FIRST_DAY + timedelta(hours=hour)
            lines.append(
                f"{device},{t.isoformat()},{draw.randrange(150) / 10},{draw.randrange(50)}"
            )
    return "\n".join(lines) + "\n"


class Agents:
    """The fleet's real agents, pointed at one broker."""

    def __init__(self, folder, broker, passwords):
        self._folders = (folder / f"agent-{n}" for n in count())
        self._broker, self._passwords = broker, passwords

    @contextmanager
    def sending(self, first_day, end_day):
        """Send those days during the block. It ends when every batch has its receipt."""
        agents = [self._start(gateway, first_day, end_day) for gateway in FLEET]
        try:
            yield agents
            for agent in agents:
                said = agent.communicate(timeout=2 * PATIENCE_S)[0]
                assert agent.returncode == 0, said
        finally:
            for agent in agents:
                agent.kill()

    def send(self, first_day, end_day):
        with self.sending(first_day, end_day):
            pass

    def _start(self, gateway, first_day, end_day):
        folder = next(self._folders)
        folder.mkdir(parents=True)
        (folder / "readings.csv").write_text(readings_csv(FLEET[gateway], first_day, end_day))
        config = write_config(
            folder,
            {"kind": "csv", "path": "readings.csv"},
            gateway=gateway,
            broker=self._broker | {"password": self._passwords[gateway]},
            receipt_timeout_s=5,
            retry_min_s=0.2,
            retry_max_s=1,
        )
        command = [AGENT_COMMAND, "run", "--config", config, "--until-drained"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def patiently(check):
    """As `eventually`, for a check that costs the servers something."""
    return eventually(lambda: check() or time.sleep(0.4))


def ready(*services):
    with ThreadPoolExecutor(len(services)) as pool:
        list(pool.map(lambda service: patiently(service.is_ready), services))


def has_joined(worker):
    try:
        return worker.get("/readyz").json()["parts"]["kafka"] is None
    except httpx.TransportError:
        return False


def days_of(store):
    columns = "* exclude (known_at, first_known_at)"  # The two forms get them at different times.
    return store.arrow(f"select {columns} from device_days order by device, day").to_pylist()


def scores_of(store):
    columns = "customer, round(probability, 9) as probability, status, model, days_used, last_day"
    return store.arrow(f"select {columns} from scores order by customer").to_pylist()


def served_by(service, key):
    """Give what an API says of each customer, or its status where it has no score."""
    fields = ("status", "band", "model", "days_used", "last_day")
    served = {}
    for customer in CUSTOMERS.values():
        answer = service.get(f"/v1/customers/{customer}/score", key)
        if answer.status_code == 200:
            score = answer.json()
            served[customer] = {name: score[name] for name in fields}
            served[customer]["probability"] = round(score["probability"] or 0, 9)
    return served


@contextmanager
def caught_at(database_url, table, step):
    """Hold off a table's writers. Give a function that waits until one is stuck in mid-step.

    `step` names the lock that the step holds while it writes.
    """
    stuck = """
        select 1 from pg_locks waiting, pg_locks held
        where pg_backend_pid() = any(pg_blocking_pids(waiting.pid))
        and held.database = waiting.database and held.granted
        and held.classid::bigint << 32 | held.objid::bigint = %s
    """
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("select pg_advisory_lock(%s)", [lock_key(f"{table}.write")])
        yield lambda: eventually(lambda: connection.execute(stuck, [lock_key(step)]).fetchone())
