"""The embedded broker's own rules: limits, keep-alive, back-pressure, TLS and malformed input."""

import socket
import ssl
import time
from contextlib import ExitStack, suppress
from itertools import pairwise

import paho.mqtt.client as mqtt
import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_deploy.broker import EmbeddedBroker, MqttSettings, packets
from shamba_edge_agent.wire import topics
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_stream.enrolment import Application, amend, enrol, enrol_all
from shamba_stream.intake import Intake
from tests.support.brokers import Client, batch, embedded, framed, running
from tests.support.homes import make_store
from tests.support.service import PATIENCE_S, eventually

ACCEPTED = packets.connack(0)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    store = make_store(tmp_path_factory.mktemp("broker") / "home")
    with embedded(store, max_connections_per_gateway=3) as broker:
        yield store, broker, enrol(store, "gw", ["pump-*"])


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)


def read_to_end(link):
    data = b""
    with suppress(ConnectionResetError):
        while chunk := link.recv(65536):
            data += chunk
    return data


def test_a_client_that_outstays_its_keep_alive_is_dropped_and_its_will_is_read(shared):
    store, broker, password = shared
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.username_pw_set("gw", password)
    client.will_set(topics.readings("gw"), batch("will", "pump-will"))
    client.connect("127.0.0.1", broker.port, keepalive=1)  # With no loop, it never pings.

    with client.socket() as link:
        link.settimeout(PATIENCE_S)
        assert read_to_end(link) == ACCEPTED
    eventually(lambda: len(store.arrow("select t from readings where device = 'pump-will'")))


def test_a_clean_goodbye_and_a_refused_login_leave_no_will_and_no_state(shared):
    store, broker, password = shared
    will = topics.readings("gw"), batch("will", "pump-unsaid")
    for attempt in ["wrong"] * 10 + [password]:
        with Client(broker.port, "gw", attempt, will=will):
            pass
    eventually(lambda: broker.connections == 0)

    with Client(broker.port, "gw", password) as client:
        client.send(batch("later", "pump-1"))
    assert len(store.arrow("select t from readings where device = 'pump-unsaid'")) == 0


def test_a_connection_that_never_logs_in_is_dropped(store):
    with embedded(store, login_timeout_s=0.1) as broker, connect(broker.port) as link:
        assert read_to_end(link) == b""


def test_a_huge_packet_is_refused_on_its_header_alone(shared):
    _, broker, password = shared
    huge = b"\xff\xff\xff\x7f"
    with connect(broker.port) as link:
        link.sendall(b"\x10" + huge)
        assert read_to_end(link) == b""
    with connect(broker.port) as link:
        link.sendall(packets.connect("c", "gw", password, 0) + b"\x30" + huge)
        assert read_to_end(link) == ACCEPTED


def test_another_version_of_mqtt_is_told_so(shared):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.connect("127.0.0.1", shared[1].port)
    with client.socket() as link:
        link.settimeout(PATIENCE_S)
        assert read_to_end(link) == packets.connack(1)


def test_a_new_connection_replaces_its_namesake_or_the_oldest_of_too_many(shared):
    _, broker, password = shared
    with ExitStack() as stack:
        a, b, b_again, c, d = (
            stack.enter_context(Client(broker.port, "gw", password, client_id=name))
            for name in "abbcd"
        )
        assert a.is_cut_off()
        assert b.is_cut_off()
        d.publish(batch("to-all", "pump-1"))
        assert [client.receipts()[0].id for client in (b_again, c, d)] == ["to-all"] * 3


def test_changed_devices_apply_to_a_live_connection_and_a_new_password_ends_it(shared):
    store, broker, _ = shared
    with Client(broker.port, "moved", enrol(store, "moved", ["old"])) as client:
        amend(store, Application("moved", ("new",)))
        eventually(lambda: client.send(batch("b", "new")).stored)
        assert client.send(batch("b", "old")).rejected == 1
        enrol(store, "moved", ["new"], replace=True)
        assert client.is_cut_off()


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 700), max_size=12))
def test_packets_may_be_cut_anywhere_and_need_not_wait_for_the_login(shared, cuts):
    _, broker, password = shared
    stream = packets.connect("c", "gw", password, 60) + packets.subscribe([topics.ack("gw")])
    stream += packets.publish(topics.readings("gw"), batch("whole", "pump-1", 12))
    edges = [0, *sorted(cuts), len(stream)]
    with connect(broker.port) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start, end in pairwise(edges):
            link.sendall(stream[start:end])
            time.sleep(0.002)
        receipt = packets.publish(topics.ack("gw"), b'{"id":"whole","stored":12,"rejected":0}')
        expected = ACCEPTED + packets.suback(1, [1]) + receipt
        with link.makefile("rb") as answers:
            assert answers.read(len(expected)) == expected


def test_a_correction_wins_even_in_the_same_segment_as_what_it_corrects(shared):
    store, broker, password = shared
    stream = packets.connect("c", "gw", password, 60)
    for flow in (b"5", b"9", b"1", b"7"):
        payload = batch("b", "pump-corrected").replace(b"18.2", flow)
        stream += packets.publish(topics.readings("gw"), payload)
    with connect(broker.port) as link:
        link.sendall(stream)
        query = "select flow_lpm from readings where device = 'pump-corrected'"
        eventually(lambda: store.arrow(query)["flow_lpm"].to_pylist() == [7])


def test_malformed_packets_raise_nothing_and_disturb_nobody(shared, caplog):
    _, broker, password = shared

    @settings(max_examples=300)
    @given(logged_in=st.booleans(), noise=st.lists(framed | st.binary(max_size=8), max_size=4))
    def send(logged_in, noise):
        login = packets.connect("noisy", "gw", password, 60) if logged_in else b""
        with connect(broker.port) as link, suppress(OSError):
            link.sendall(login + b"".join(noise))
            link.shutdown(socket.SHUT_WR)
            read_to_end(link)

    with Client(broker.port, "gw", password) as bystander:
        send()
        assert bystander.send(batch("fine", "pump-1")).stored == 1
    assert [record for record in caplog.records if record.exc_info] == []


def test_a_full_intake_holds_the_sender_back_and_loses_nothing(store):
    password, intake = enrol(store, "gw", ["*"]), Intake(store)
    padding = b" " * 2**20
    with (
        running(EmbeddedBroker(store, intake, MqttSettings(port=0))) as broker,
        Client(broker.port, "gw", password) as client,
    ):
        sent = [client.publish(batch(f"b-{n}", f"pump-{n}") + padding) for n in range(70)]
        sent[63].wait_for_publish(PATIENCE_S)
        with Client(broker.port, "gw", password) as latecomer:
            assert latecomer.accepted
        assert not sent[64].is_published()

        with running(intake):
            assert [receipt.id for receipt in client.receipts(70)] == [f"b-{n}" for n in range(70)]


def test_a_gateway_over_its_rate_waits_while_others_go_on(tmp_path):
    store = make_store(tmp_path / "home", "[gateways]\nbytes_per_s = 1000\nburst_s = 1")
    with (
        embedded(store) as broker,
        Client(broker.port, "greedy", enrol(store, "greedy", ["*"])) as greedy,
        Client(broker.port, "modest", enrol(store, "modest", ["*"])) as modest,
    ):
        assert greedy.send(batch("overdraft", "pump-1") + b" " * 10**6).stored == 1
        held = greedy.publish(batch("held", "pump-1"))
        modest.publish(batch("a", "pump-2") + b" " * 1000)
        modest.publish(batch("waits a moment", "pump-2"))

        assert [receipt.stored for receipt in modest.receipts(2)] == [1, 1]
        assert not held.is_published()


def test_a_thousand_gateways_connect_drop_and_return(store):
    passwords = enrol_all(store, [Application(f"gw-{n}", ("*",)) for n in range(1000)])
    with embedded(store) as broker:
        for _ in range(2):
            with ExitStack() as stack:
                links = [stack.enter_context(connect(broker.port)) for _ in passwords]
                for link, (name, password) in zip(links, passwords.items(), strict=True):
                    link.sendall(packets.connect(name, name, password, 600))
                assert {link.recv(4) for link in links} == {ACCEPTED}
                assert broker.connections == 1000
            eventually(lambda: broker.connections == 0)
    assert gateway_states(store)["last_seen"].null_count == 0


def test_tls_serves_a_client_that_verifies_the_broker(store, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    password = enrol(store, "gw", ["*"])
    with embedded(store, cert_file=tmp_path / "pem") as broker:
        with Client(broker.port, "gw", password, ca_file=tmp_path / "ca.pem") as client:
            assert client.send(batch("b", "pump-1", 5000)).stored == 5000
        with connect(broker.port) as plain:
            plain.sendall(packets.connect("gw", "gw", password, 60))
            assert ACCEPTED not in read_to_end(plain)
        with connect(broker.port) as link, pytest.raises(ssl.SSLCertVerificationError):
            ssl.create_default_context().wrap_socket(link, server_hostname="127.0.0.1")


def test_listening_beyond_loopback_needs_tls_or_a_proxy():
    assert MqttSettings().host == "127.0.0.1"
    for host in ("0.0.0.0", "::", "", "mqtt.example.org"):
        with pytest.raises(ShambaError, match="without TLS"):
            MqttSettings(host=host).check("mqtt")
        MqttSettings(host=host, behind_tls_proxy=True).check("mqtt")
        MqttSettings(host=host, cert_file="server.pem").check("mqtt")


def test_a_taken_port_or_a_missing_certificate_is_explained(shared, tmp_path):
    store, broker, _ = shared
    with pytest.raises(ShambaError, match="--mqtt-port"):
        EmbeddedBroker(store, Intake(store), MqttSettings(port=broker.port))
    with pytest.raises(ShambaError, match="absent.pem"):
        EmbeddedBroker(store, Intake(store), MqttSettings(cert_file=tmp_path / "absent.pem"))
