"""What a service tells its operator: /metrics and the log."""

import json
import re
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from shamba_deploy import metrics, service
from shamba_deploy.http_server import HttpSettings
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.parts import Repeating
from shamba_scoring.api import create_app
from tests.support.compose import DEPLOY
from tests.support.lender import build_lender
from tests.support.service import Publisher, Service, eventually

TOKEN = "a-token-of-some-length"
OF_KAFKA_SERVICES = {"shamba_kafka_lag_messages", "shamba_bridge_waiting_messages"}


def values(response):
    """Key each sample by its name and the values of its labels."""
    assert response.status_code == 200, response.text
    return {
        ":".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def bare(running=None, **http):
    app = FastAPI()
    app.include_router(metrics.router(running or service.Service(), HttpSettings(**http)))
    return TestClient(app)


def test_a_running_service_counts_what_it_did_and_names_nobody(tmp_path, shamba):
    now = datetime.now(UTC)
    store = build_lender(tmp_path / "home", now=now).store
    with Service(store.home) as up:
        before = values(up.get("/metrics"))
        up.enrol("gw-idle")
        with Publisher(up.mqtt_port, "gw-private", up.enrol("gw-private")) as gateway:
            times = [now - timedelta(minutes=2), now - timedelta(minutes=1), now + timedelta(9)]
            readings = [{"t": t.isoformat(), "flow_lpm": 1} for t in times]
            gateway.send({"id": "a", "device": "pump-private", "readings": readings})
            gateway.send({"id": "b", "readings": "nonsense"})
        shamba("backup", tmp_path)

        def rise(name):
            return values(up.get("/metrics"))[name] - before[name]

        eventually(lambda: rise("shamba_gateways:heard") == 1)
        assert rise("shamba_gateways:never_seen") == 1
        assert rise("shamba_table_rows:readings") == 2
        page = up.get("/metrics")
        assert up.stop() == 0

    after = values(page)
    assert after["shamba_intake_messages_total"] == after["shamba_intake_delay_seconds_count"] == 2
    assert after["shamba_intake_readings_total:stored"] == 2
    assert after["shamba_intake_readings_total:rejected"] == 1
    assert after["shamba_intake_refused_messages_total"] == 1
    assert after["shamba_part_ready:intake"] == after["shamba_home_readable"] == 1
    assert after["shamba_backup_age_seconds"] < before["shamba_backup_age_seconds"] == float("inf")
    statuses = store.sql("select status, count(*) from scores group by all").to_numpy()
    assert len(statuses) > 1
    assert all(after[f"shamba_scores:{status}"] == count for status, count in statuses)

    labels = {label for key in after for label in key.split(":")[1:]}
    customers = set(store.sql("select customer from scores")["customer"])
    assert labels & customers == {"silent"}  # A state of gateways, and by chance a customer's id.
    assert "private" not in page.text
    served = {key.partition(":")[0] for key in after} | OF_KAFKA_SERVICES
    for file in (DEPLOY / "prometheus/alerts.yml", DEPLOY.parent / "docs/monitoring.md"):
        named = set(re.findall(r"\bshamba_[a-z_]+\b(?!\.)", file.read_text()))
        assert {name for name in named if not {name, f"{name}_sum"} & served} == set()


def test_a_step_that_hangs_is_ready_but_shows_in_the_lag():
    steps, stop, running = threading.Semaphore(0), threading.Event(), service.Service()
    part = running.parts["windows"] = Repeating("windows", steps.acquire, pause_s=0)
    threading.Thread(target=part.run, args=[stop], daemon=True).start()
    client = bare(running)

    def read(name):
        return values(client.get("/metrics"))[f"shamba_part_{name}:windows"]

    assert read("ready") == 0
    steps.release()
    eventually(lambda: read("ready") == 1 and read("lag_seconds") > 0.5)
    steps.release(2)
    lag_s = read("lag_seconds")
    eventually(lambda: steps.release(2) or read("lag_seconds") < max(lag_s, 0.5))
    stop.set()
    steps.release()


def test_a_scrape_outlasts_a_broken_control_database(store):
    router = metrics.router(service.Service(), HttpSettings(), store)
    client = TestClient(create_app(store, routers=[router]))
    assert values(client.get("/metrics"))["shamba_home_readable"] == 1
    (store.home / "control.db").write_bytes(b"not a database" * 100)
    found = values(client.get("/metrics"))
    assert found["shamba_home_readable"] == 0
    assert found["process_resident_memory_bytes"] > 0


@pytest.mark.parametrize(
    ("http", "headers"),
    [({"host": "0.0.0.0"}, {}), ({"behind_tls_proxy": True}, {}), ({}, {"X-Forwarded-For": "::1"})],
)
def test_other_machines_see_nothing_without_the_token(monkeypatch, http, headers):
    def get(client, token):
        return client.get("/metrics", headers=headers | {"Authorization": f"Bearer {token}"})

    refused = get(bare(**http), "")
    assert refused.status_code == 401
    assert "SHAMBA_METRICS_TOKEN" in refused.text
    monkeypatch.setenv("SHAMBA_METRICS_TOKEN", TOKEN)
    assert [get(bare(**http), t).status_code for t in (TOKEN, TOKEN[:-1], "")] == [200, 401, 401]


def test_a_short_token_is_refused(monkeypatch):
    monkeypatch.setenv("SHAMBA_METRICS_TOKEN", "secret")
    with pytest.raises(ShambaError, match="could be guessed"):
        bare()


NOISY = """
import logging, threading, warnings
from shamba_deploy import logs
logs.configure()
logging.getLogger("shamba_stream").debug("too fine")
logging.getLogger("shamba_stream").info("two\\nlines")
warnings.warn("a library's warning")
threading.Thread(target=lambda: 1 / 0, name="windows").start()
"""


def test_every_line_of_the_log_is_json():
    ran = subprocess.run([sys.executable, "-c", NOISY], capture_output=True, text=True)
    info, warning, death = map(json.loads, ran.stderr.splitlines())
    assert (info["level"], info["message"]) == ("info", "two\nlines")
    assert "a library's warning" in warning["message"]
    assert death["part"] == "windows"
    assert "ZeroDivisionError" in death["traceback"]


def test_an_unknown_log_level_is_refused(shamba, monkeypatch):
    monkeypatch.setenv("SHAMBA_LOG_LEVEL", "loud")
    assert "Use one of: debug, info" in shamba("up", check=False).err
