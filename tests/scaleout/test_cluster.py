"""The Compose file's services as real processes, beside `shamba up` on the same input.

Starting them is most of the cost, so one test takes them through every trial in turn.
"""

import json
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pyarrow.parquet as pq
import pytest

from shamba_featurestore import Store
from shamba_featurestore.days import days_table
from tests.scaleout import forms
from tests.scaleout.forms import CUSTOMERS, FLEET, at, caught_at, patiently, ready
from tests.support.compose import Stack
from tests.support.homes import make_store
from tests.support.kafka import new_prefix
from tests.support.link import Link
from tests.support.models import simple_model
from tests.support.service import Service, eventually

pytestmark = pytest.mark.scaleout

SETTINGS = "min_days = 2\nstale_after_days = 30\nreport_every_minutes = 60\n"
# The clock stands at 23:00 on this day, so the days before it close as they arrive.
TODAY = 9


class Both:
    """An embedded home with three days of history, and the services on a restored copy of it."""

    def __init__(self, held, folder, shamba, kafka, s3, postgres):
        self.held, self.shamba = held, shamba
        settings = f"{forms.clock_at(TODAY + 23 / 24)}\n{SETTINGS}"
        store = make_store(folder / "home", settings)
        self.embedded = Service(store.home)
        self.passwords = {name: self.embedded.enrol(name, FLEET[name]) for name in FLEET}
        book = folder / "assignments.csv"
        rows = [f"{device},{customer},2026-01-01" for device, customer in CUSTOMERS.items()]
        book.write_text("\n".join(["device,customer,start", *rows]))
        shamba("import", "assignments", book)
        self.key = shamba("key", "create", "tests", "--role", "officer", "--json").json["key"]
        simple_model(store)
        held.enter_context(self.embedded)
        near = forms.Agents(folder / "near", {"port": self.embedded.mqtt_port}, self.passwords)
        self.to_embedded = near
        near.send(0, 3)

        self.database = postgres.database()
        self.s3_link = held.enter_context(Link(urlsplit(s3.endpoint).port))
        self.postgres_link = held.enter_context(Link(postgres.port))
        self.stack = Stack(
            folder,
            kafka=kafka.address,
            s3=f"http://127.0.0.1:{self.s3_link.port}",
            bucket=s3.bucket(),
            postgres=self.database.replace(f":{postgres.port}/", f":{self.postgres_link.port}/"),
            settings=settings,
            kafka_settings=f'prefix = "{new_prefix()}"\npartitions = 4\nsession_timeout_s = 6',
        )
        # The link runs in this process, and Delta holds the interpreter while it opens a table.
        own = (self.stack.store.home / "shamba.toml").read_text()
        direct = own.replace(f"http://127.0.0.1:{self.s3_link.port}", s3.endpoint)
        self.store = make_store(self.stack.store.home, direct)
        shamba("backup", folder / "backup.zip")
        shamba("restore", folder / "backup.zip", "--home", self.store.home)

        held.enter_context(self.stack.mosquitto())
        self.bridge, self.scorer = self.start("bridge"), self.start("scorer")
        self.workers = [self.start("worker"), self.start("worker")]
        self.apis = [self.start("api"), self.start("api-2")]
        self.agents = forms.Agents(folder / "far", self.stack.broker, self.passwords)
        ready(*self.services)

    @property
    def services(self):
        return [self.bridge, *self.workers, self.scorer, *self.apis]

    def start(self, name):
        service = self.stack.process(name).start(wait=False)
        self.held.callback(service.kill)
        return service

    def agree(self, days, customers=6):
        """Wait until both forms have this many days of each customer, and compare them."""

        def settled():
            served = forms.served_by(self.embedded, self.key)
            used = [score["days_used"] for score in served.values()]
            return served if used == [days] * customers else None

        expected = patiently(settled)
        for api in self.apis:
            patiently(lambda api=api: forms.served_by(api, self.key) == expected)
        near = self.embedded.store
        assert {score["status"] for score in expected.values()} == {"ok"}
        assert forms.scores_of(self.store) == forms.scores_of(near)
        found = forms.days_of(self.store)
        assert found == forms.days_of(near)
        assert [day["n_readings"] for day in found] == [24] * days * customers

    def agree_on(self, day, **expected):
        self.to_embedded.send(day, day + 1)
        self.agree(days=day + 1, **expected)


def an_embedded_home_moves_by_backup_and_restore(both):
    both.agree(days=3)


def agents_report_through_mosquitto(both):
    both.agents.send(3, 4)
    both.agree_on(3)


def a_worker_joins_and_another_leaves(both):
    with both.agents.sending(4, 5), caught_at(both.database, "readings", "gate") as stuck:
        stuck()
        both.workers.append(both.start("worker"))
        patiently(lambda: forms.has_joined(both.workers[-1]))
    assert both.workers.pop(0).stop() == 0
    both.agree_on(4)


def the_bridge_the_scorer_and_an_api_are_killed_in_turn(both):
    with both.agents.sending(5, 6), caught_at(both.database, "scores", "scores") as scorer_stuck:
        with caught_at(both.database, "readings", "gate") as stuck:
            stuck()
            both.bridge.kill()
            both.bridge.start(wait=False)
        scorer_stuck()
        both.scorer.kill()
        both.scorer.start(wait=False)
        both.apis[0].kill()
        assert len(forms.served_by(both.apis[1], both.key)) == 6
        both.apis[0].start(wait=False)
    ready(*both.services)
    both.agree_on(5)


def storage_is_away_for_a_while(both):
    for day, link in ((6, both.s3_link), (7, both.postgres_link)):
        link.cut()
        with both.agents.sending(day, day + 1) as agents:
            for service in (*both.workers, both.scorer):
                patiently(lambda service=service: not service.is_ready())
            assert [agent.poll() for agent in agents] == [None, None]
            link.mend()
    both.to_embedded.send(6, 7)
    both.agree_on(7)


def workers_are_killed_in_mid_write(both):
    with (
        both.agents.sending(8, TODAY + 23 / 24),
        caught_at(both.database, "readings", "gate") as stuck,
    ):
        stuck()
        for worker in both.workers:
            worker.kill()
        both.workers[0].start(wait=False)
    both.to_embedded.send(TODAY, TODAY + 23 / 24)
    both.agree_on(8)


def a_worker_is_killed_while_midnight_closes_the_day(both):
    """No device reports again, so only the clock can close their last day."""
    last_hour = {"t": at(TODAY + 23 / 24).isoformat(), "flow_lpm": 2.5, "soil_moisture_pct": 30}
    for gateway, devices in FLEET.items():
        for service in (both.bridge, both.embedded):
            for device in devices:
                receipt = httpx.post(
                    f"{service.url}/v1/intake/readings",
                    auth=(gateway, both.passwords[gateway]),
                    content=json.dumps({"id": device, "device": device, "readings": [last_hour]}),
                    timeout=60,
                    trust_env=False,
                    verify=False,
                )
                assert receipt.json() == {"id": device, "stored": 1, "rejected": 0}
    both.workers[0].kill()
    both.embedded.kill()
    after_the_grace = forms.clock_at(TODAY + 1 + 2 / 24)
    for home in (both.embedded.home, both.stack.folder / "home", both.store.home):
        forms.set_clock(home, after_the_grace)
    both.store = Store(both.store.home)
    with caught_at(both.database, days_table(both.store).spec.name, "days") as stuck:
        both.embedded.start(wait=False)
        both.workers[0].start(wait=False)
        stuck()
        both.workers[0].kill()
    for worker in both.workers:
        worker.start(wait=False)
    ready(both.embedded, *both.workers)
    both.agree(days=TODAY + 1)


def compaction_and_erasure_run_among_the_writers(both):
    """The agents send everything again meanwhile, the erased customer's readings included."""
    both.shamba("erase", "farmer-2", "--yes")
    with both.agents.sending(0, TODAY):
        both.shamba("compact", "--home", both.store.home)
        both.shamba("erase", "farmer-2", "--yes", "--home", both.store.home)
    both.agents.send(0, 1)
    both.agree(days=TODAY + 1, customers=5)
    files = both.store.files
    for name in files.list("tables"):
        if name.endswith(".parquet") and "_delta_log" not in name and "tombstones" not in name:
            rows = str(pq.read_table(files.open(name)).to_pydict())
            assert "pump-2" not in rows, name
            assert "farmer-2" not in rows, name


def each_service_has_metrics_and_stops_cleanly(both):
    def page(service):
        assert service.get("/healthz").status_code == 200
        return service.get("/metrics", both.stack.metrics_token).text

    eventually(lambda: "\nshamba_bridge_waiting_messages 0.0" in page(both.bridge))
    for worker in both.workers:
        patiently(lambda worker=worker: "\nshamba_kafka_lag_messages 0.0" in page(worker))
        assert "shamba_intake_readings_total" in page(worker)
    for service in both.services:
        assert "shamba_part_ready" in page(service)
    for service in both.services:
        service.process.terminate()
    for service in both.services:
        assert service.process.wait(60) == 0, service.log.read_text()
        assert not [path for path in service.home.rglob("*") if not path.is_symlink()]


@pytest.mark.timeout(900)
def test_days_and_scores_equal_the_embedded_runners(tmp_path, shamba, kafka, s3, postgres):
    with ExitStack() as held:
        both = Both(held, tmp_path, shamba, kafka, s3, postgres)
        for trial in (
            an_embedded_home_moves_by_backup_and_restore,
            agents_report_through_mosquitto,
            a_worker_joins_and_another_leaves,
            the_bridge_the_scorer_and_an_api_are_killed_in_turn,
            storage_is_away_for_a_while,
            workers_are_killed_in_mid_write,
            a_worker_is_killed_while_midnight_closes_the_day,
            compaction_and_erasure_run_among_the_writers,
            each_service_has_metrics_and_stops_cleanly,
        ):
            trial(both)
