"""The agent against a real Mosquitto: lost messages, the send window, TLS and the last will."""

import subprocess
from contextlib import contextmanager

import paho.mqtt.client as mqtt
import pytest
import trustme

from shamba_deploy.broker.settings import INTAKE_USER
from shamba_edge_agent.agent import Agent
from shamba_edge_agent.config import load_config
from shamba_edge_agent.sources.feed import Feed
from shamba_edge_agent.uplink.connection import RefusedError
from shamba_edge_agent.wire import layout, receipts, topics
from shamba_edge_agent.wire.receipts import Receipt
from shamba_stream.enrolment import enrol
from tests.edge_agent.gateway import (
    AGENT_COMMAND,
    IMPATIENT,
    ledger_of,
    pump_readings,
    running,
    write_config,
)
from tests.support.homes import make_store
from tests.support.mosquitto import Mosquitto
from tests.support.service import Service, eventually


@pytest.fixture
def store(tmp_path):
    return make_store(tmp_path / "home")


@pytest.fixture
def password(store):
    return enrol(store, "gw-1", ["*"])


def file_for(folder, broker, **settings):
    (folder / "readings.csv").write_text("device,t,flow_lpm\n")
    source = {"kind": "csv", "path": "readings.csv"}
    return write_config(folder, source, broker=broker, trust_clock=True, **IMPATIENT | settings)


def feeding(file, lists):
    return load_config(file)._replace(sources=[Feed(lists)])


@contextmanager
def watching(mosquitto, kind):
    """Yield a client in intake's place, and the payloads of one kind that reach it."""
    seen, subscribed = [], []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.username_pw_set(INTAKE_USER, mosquitto.link.password_file.read_text().strip())
    client.on_connect = lambda *_: client.subscribe(topics.topic("gw-1", kind))
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _client, _data, message: seen.append(message.payload)
    client.connect("127.0.0.1", mosquitto.port)
    client.loop_start()
    try:
        eventually(lambda: subscribed)
        yield client, seen
    finally:
        client.disconnect()
        client.loop_stop()


def test_what_the_broker_acknowledges_and_then_drops_is_stored_once(tmp_path, store, password):
    readings, folder = pump_readings(2000), tmp_path / "mosquitto"
    with Mosquitto(store, folder, extra="max_queued_messages 1\nlog_type all") as mosquitto:
        (store.home / "shamba.toml").write_text(mosquitto.toml)
        broker = {"port": mosquitto.port, "password": password}
        # Intake leaves a session behind, for which the broker queues one message and no more.
        with Service(store.home) as service:
            service.kill()
            file = file_for(tmp_path, broker, receipt_timeout_s=0.3)
            with running(feeding(file, [readings])):
                eventually(lambda: "messages are being dropped" in (folder / "log").read_text())
                eventually(lambda: ledger_of(tmp_path / "outbox.db").pending.total() == 2000)
                service.start()
                eventually(lambda: ledger_of(tmp_path / "outbox.db").delivered.total() == 2000)
    stored = store.sql("select flow_lpm from readings order by t")["flow_lpm"]
    assert stored.tolist() == [reading.values["flow_lpm"] for reading in readings]


def test_a_backlog_starts_with_one_batch_and_never_exceeds_the_window(tmp_path, store, password):
    with (
        Mosquitto(store, tmp_path / "mosquitto") as mosquitto,
        watching(mosquitto, "compact") as (intake, batches),
    ):
        broker = {"port": mosquitto.port, "password": password}
        file = file_for(tmp_path, broker, window=3, receipt_timeout_s=600)
        with running(feeding(file, [pump_readings(10_000)])):
            for answered, sent in enumerate([1, 3, 5, 6, 7]):
                eventually(lambda: len(batches) >= sent)  # noqa: B023
                assert len(batches) == sent
                head = layout.head(batches[answered])
                intake.publish(topics.ack("gw-1"), b"not a receipt")
                intake.publish(
                    topics.ack("gw-1"), receipts.encode([Receipt(head.id, head.readings, 0)])
                )
            eventually(lambda: len(batches) == 8)


def test_the_broker_announces_a_dead_agent(tmp_path, store, password):
    with (
        Mosquitto(store, tmp_path / "mosquitto") as mosquitto,
        watching(mosquitto, "status") as (_, states),
    ):
        file = file_for(tmp_path, {"port": mosquitto.port, "password": password})
        with subprocess.Popen([AGENT_COMMAND, "run", "--config", file]) as agent:
            eventually(lambda: states)
            agent.kill()
        eventually(lambda: states == [topics.ONLINE, topics.OFFLINE])


@pytest.mark.parametrize(
    ("name", "trusted", "refusal"),
    [
        ("127.0.0.1", True, None),
        ("127.0.0.1", False, "unable to get local issuer"),
        ("other.example", True, "mismatch"),
    ],
)
def test_tls_verifies_the_server(tmp_path, store, password, name, trusted, refusal):
    authority, certificate = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(certificate)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Mosquitto(store, tmp_path / "mosquitto", cert_file=certificate) as mosquitto:
        trust = {"ca_file": "ca.pem"} if trusted else {"tls": True}
        file = file_for(tmp_path, {"port": mosquitto.port, "password": password} | trust)
        if refusal:
            with pytest.raises(RefusedError, match=f"certificate is not trusted .*{refusal}"):
                Agent(load_config(file)).run(until_drained=True)
        else:
            Agent(load_config(file)).run(until_drained=True)
        logged_in = "u'gw-1'" in (tmp_path / "mosquitto" / "log").read_text()
    assert logged_in == (refusal is None)
