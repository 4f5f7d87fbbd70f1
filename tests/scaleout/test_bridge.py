import json
from contextlib import contextmanager

import pytest
import trustme

from shamba_deploy.broker import OutsideBroker
from shamba_deploy.broker.receipts import ReceiptTray
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.reading import Reading
from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore.errors import ShambaError
from shamba_stream.enrolment import enrol
from shamba_stream.kafka.bridge import Bridge
from shamba_stream.kafka.cluster import Cluster
from shamba_stream.kafka.records import encode_answers, key_of
from shamba_stream.kafka.settings import PASSWORD_VARIABLE, KafkaSettings
from tests.scaleout.doorman import doorman
from tests.scaleout.runners import message, receipt_through, working
from tests.support.brokers import Client, batch, running
from tests.support.homes import make_store
from tests.support.kafka import Kafka, tansu
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.service import eventually, free_port

pytestmark = pytest.mark.scaleout


@contextmanager
def bridging(store, mosquitto):
    tray = ReceiptTray(on_first=lambda: None)
    with running(Bridge(Cluster(store), tray.reply_for)) as bridge:
        link = OutsideBroker(
            store, bridge.mqtt, mosquitto.link, receipts=tray, custody=bridge.custody
        )
        with running(link):
            yield bridge


def test_mosquitto_keeps_a_message_until_kafka_has_it(tmp_path):
    port = free_port()
    with Link(port) as link, tansu(port=port, advertised_port=link.port) as kafka:
        store = make_store(tmp_path / "home", kafka.toml("own"))
        password = enrol(store, "gw-1", ["*"])
        with (
            Mosquitto(store, tmp_path / "mosquitto") as mosquitto,
            Client(mosquitto.port, "gw-1", password) as gateway,
        ):
            with bridging(store, mosquitto) as bridge:
                link.cut()
                gateway.publish(batch("a", "pump-7"))
                eventually(lambda: not bridge.custody().is_set())
                eventually(lambda: "no link to Kafka" in (bridge.problem() or ""))
            link.mend()
            assert kafka.records("own.batches") == []

            # The gateway sends nothing more, and this bridge has never heard from it.
            with bridging(store, mosquitto):
                [record] = eventually(lambda: kafka.records("own.batches"))
                assert (record.key, record.value) == (b"pump-7", batch("a", "pump-7"))
                assert gateway.messages.empty(), "only the store may say that it is stored"
                [answer] = encode_answers([("gw-1", "", Receipt("a", 1, 0))])
                kafka.produce("own.receipts", [(b"junk", None, []), (answer, None, [])])
                assert gateway.receipts() == [Receipt("a", 1, 0)]


def test_the_bridge_and_the_worker_connect_with_tls_and_sasl(tmp_path, monkeypatch):
    authority, port, door = trustme.CA(), free_port(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("shamba").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    (tmp_path / "password").write_text("open sesame\n")
    secure = {
        "tls": "true",
        "ca_file": '"../ca.pem"',
        "cert_file": '"../me.pem"',
        "sasl_mechanism": '"PLAIN"',
        "username": '"shamba"',
        "password_file": '"../password"',
    }
    with (
        tansu(port=port, advertised_port=door) as kafka,
        doorman(door, port, authority.issue_cert("127.0.0.1"), authority, "shamba", "open sesame"),
    ):
        store = make_store(tmp_path / "home", kafka.toml(**secure))
        enrol(store, "gw-1", ["*"])
        with running(Bridge(Cluster(store))) as bridge, working(store):
            assert receipt_through(bridge, store, batch("a", "pump-1", 3)) == Receipt("a", 3, 0)
            assert len(store.sql("select * from readings")) == 3

        del secure["ca_file"]
        distrustful = Cluster(make_store(tmp_path / "other", kafka.toml(**secure)))
        monkeypatch.setenv(PASSWORD_VARIABLE, "wrong")
        for cluster in (distrustful, Cluster(store)):
            with pytest.raises(ShambaError, match="check servers, tls"), running(Bridge(cluster)):
                pass


@pytest.mark.parametrize(
    ("form", "payload", "key"),
    [
        ("readings", batch("a", "pump-1"), b"pump-1"),
        ("compact", compact.encode("a", [Reading("pump-2", 10**15, {"flow_lpm": 1.0})]), b"pump-2"),
        ("flat", json.dumps({"device": "pump-3", "flow_lpm": 1}).encode(), b"pump-3"),
        ("senml", b"[]", b"gw-1"),
        ("compact", b"\x01", b"gw-1"),
        ("readings", b"[" * 100_000, b"gw-1"),
    ],
    ids=["batch", "compact", "flat", "empty", "cut short", "too deep"],
)
def test_a_record_is_keyed_by_its_device_or_else_its_gateway(store, form, payload, key):
    assert key_of(message(store, payload, form=form)) == key


def test_tls_is_on_unless_kafka_is_on_this_machine():
    def protocol(*servers, **settings):
        return KafkaSettings(servers=servers, **settings).security().security_protocol

    assert protocol("127.0.0.1:9092", "[::1]:9092") == "PLAINTEXT"
    assert protocol("127.0.0.1:9092", "kafka.example.org:9092") == "SSL"
    assert protocol("kafka.example.org:9092", tls=False) == "PLAINTEXT"


@pytest.mark.parametrize(
    ("command", "settings", "said"),
    [
        ("worker", "", "kafka.servers"),
        ("bridge", Kafka("127.0.0.1:1").toml(), "--no-mqtt"),
        ("worker", Kafka("127.0.0.1:1").toml(username='"me"'), PASSWORD_VARIABLE),
        ("worker", Kafka("127.0.0.1:1").toml(tls="true", ca_file='"no.pem"'), "PEM files"),
    ],
    ids=["no servers", "no broker", "no password", "no certificate"],
)
def test_a_service_says_which_setting_it_lacks(tmp_path, shamba, command, settings, said):
    make_store(tmp_path / "home", settings)
    ran = shamba(command, "--http-port", 0, check=False)
    assert ran.code == 1
    assert said in ran.err


def test_a_service_refuses_shared_tables_with_locks_of_its_own(tmp_path, shamba, s3):
    storage = f'[storage]\nurl = "s3://{s3.bucket()}/home"\nendpoint = "{s3.endpoint}"\n'
    make_store(tmp_path / "home", storage)
    assert "both url and control_url" in shamba("scorer", check=False).err
