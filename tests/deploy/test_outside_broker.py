"""Intake behind a real Mosquitto that stops, starts and is configured by others."""

import signal
import socket

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_deploy.broker import OutsideBroker
from shamba_deploy.broker.packets import ProtocolError
from shamba_deploy.broker.subscriber import Subscriber
from shamba_edge_agent.wire import topics
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_stream.enrolment import enrol
from shamba_stream.intake import Intake
from tests.support.brokers import Client, batch, framed, running
from tests.support.homes import make_store
from tests.support.mosquitto import Mosquitto
from tests.support.service import PATIENCE_S, Publisher, Service, eventually


@pytest.fixture
def intake(store):
    with running(Intake(store)) as part:
        yield part


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def test_messages_wait_in_mosquitto_while_intake_is_down_and_it_restarts(store, intake, tmp_path):
    password = enrol(store, "gw", ["*"])
    with Mosquitto(store, tmp_path / "mosquitto") as mosquitto:
        with running(OutsideBroker(store, intake, mosquitto.link)):
            pass
        with Client(mosquitto.port, "gw", password) as client:
            sent = [client.publish(batch(f"b-{n}", f"pump-{n}")) for n in range(1500)]
            sent[-1].wait_for_publish()
        mosquitto.stop()
        mosquitto.start()

        with running(OutsideBroker(store, intake, mosquitto.link)):
            eventually(lambda: len(store.arrow("select t from readings")) == 1500)


def test_the_link_reports_a_dead_broker_and_returns_with_it(store, intake, tmp_path):
    password = enrol(store, "gw", ["*"])
    with (
        Mosquitto(store, tmp_path / "mosquitto") as mosquitto,
        running(OutsideBroker(store, intake, mosquitto.link)) as link,
    ):
        mosquitto.stop(signal.SIGKILL)
        assert f"127.0.0.1:{mosquitto.port}" in eventually(link.problem)
        mosquitto.start()
        eventually(lambda: link.problem() is None)

        with Client(mosquitto.port, "gw", password) as client:
            assert client.send(batch("b", "pump-1")).stored == 1


def test_limits_hold_behind_a_broker_that_has_none(tmp_path):
    limits = "[gateways]\nmax_message_bytes = 100_000\nbytes_per_s = 10\nburst_s = 100"
    store = make_store(tmp_path / "home", limits)
    passwords = {name: enrol(store, name, ["*"]) for name in ("greedy", "modest")}
    with (
        Mosquitto(store, tmp_path / "mosquitto", extra="max_packet_size 9000000") as mosquitto,
        running(Intake(store)) as intake,
        running(OutsideBroker(store, intake, mosquitto.link)),
        Client(mosquitto.port, "greedy", passwords["greedy"]) as greedy,
        Client(mosquitto.port, "modest", passwords["modest"]) as modest,
    ):
        greedy.publish(batch("too large", "pump-1") + b" " * 2_000_000)
        assert greedy.send(batch("overdraft", "pump-2") + b" " * 90_000).id == "overdraft"
        greedy.publish(batch("too soon", "pump-3")).wait_for_publish()
        assert modest.send(batch("fine", "pump-4")).stored == 1
        assert greedy.messages.empty()

    assert sorted(store.sql("select device from readings").device) == ["pump-2", "pump-4"]
    assert gateway_states(store)["refusals"].to_pylist() == [2, 0]


def test_a_retained_reading_is_not_dated_anew_at_each_start(store, intake, clock, tmp_path):
    password = enrol(store, "gw", ["*"])
    with (
        Mosquitto(store, tmp_path / "mosquitto") as mosquitto,
        Client(mosquitto.port, "gw", password) as client,
    ):
        with running(OutsideBroker(store, intake, mosquitto.link)):
            reading = '{"device": "undated", "flow_lpm": 1}'
            client.paho.publish(topics.topic("gw", "flat"), reading, 1, retain=True)
            client.send(batch("first", "pump-1"))
        clock.advance(hours=1)
        with running(OutsideBroker(store, intake, mosquitto.link)):
            client.send(batch("second", "pump-1"))

    assert len(store.arrow("select t from readings where device = 'undated'")) == 1


def test_the_link_and_gateways_reach_mosquitto_over_tls(store, intake, tmp_path):
    authority, ca_file, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    password = enrol(store, "gw", ["*"])
    with Mosquitto(store, tmp_path / "mosquitto", cert_file=pem) as mosquitto:
        link = mosquitto.link.model_copy(update={"ca_file": ca_file})
        with (
            running(OutsideBroker(store, intake, link)),
            Client(mosquitto.port, "gw", password, ca_file=ca_file) as client,
        ):
            assert client.send(batch("b", "pump-1", 5000)).stored == 5000


@settings(max_examples=200)
@given(st.lists(framed | st.binary(max_size=8), max_size=4))
def test_a_broker_that_talks_nonsense_only_ends_the_session(listener, noise):
    with socket.create_connection(listener.getsockname()) as link:
        with listener.accept()[0] as broker:
            broker.sendall(b"".join(noise))
        subscriber = Subscriber(link, max_message_bytes=1024)
        with pytest.raises((ProtocolError, ConnectionError)):  # noqa: PT012
            while True:
                list(subscriber.deliveries(PATIENCE_S))


def test_the_command_writes_hashes_only_and_keeps_intakes_password(store, shamba, tmp_path):
    password = shamba("enroll", "gw", "--device", "*", "--json").json["password"]
    folder = tmp_path / "mosquitto"
    shamba("mosquitto", "--out", folder)
    first = (folder / "intake.password").read_text()

    assert shamba("mosquitto", "--out", folder, "--seen-as", "/mq", "--json").json["gateways"] == 1
    assert (folder / "intake.password").read_text() == first
    assert password not in (folder / "passwords").read_text()
    assert (folder / "passwords").stat().st_mode & 0o077 == 0
    assert "password_file /mq/passwords" in (folder / "mosquitto.conf").read_text()


def test_a_missing_password_file_is_explained(store, tmp_path):
    with pytest.raises(ShambaError, match="`shamba mosquitto` writes it"):
        OutsideBroker(store, Intake(store), Mosquitto(store, tmp_path / "unwritten").link)


def test_shamba_up_uses_the_outside_broker_that_its_settings_name(store, tmp_path):
    password = enrol(store, "gw", ["*"])
    with Mosquitto(store, tmp_path / "mosquitto") as mosquitto:
        (store.home / "shamba.toml").write_text(mosquitto.toml)
        with Service(store.home), Publisher(mosquitto.port, "gw", password) as gateway:
            assert gateway.send(batch("b", "pump-1")) == {"id": "b", "stored": 1, "rejected": 0}
