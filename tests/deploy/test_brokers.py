"""What holds on either broker: the embedded one, and a real Mosquitto with the written files."""

from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from paho.mqtt.client import MQTTv31

from shamba_deploy.broker import OutsideBroker
from shamba_edge_agent.wire import health, topics
from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store
from shamba_featurestore.fleet.accounts import device_accounts
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_stream.enrolment import enrol
from shamba_stream.intake import Intake
from tests.support.brokers import Client, batch, embedded, running
from tests.support.homes import make_store
from tests.support.manual import needs, shell_examples
from tests.support.mosquitto import Mosquitto
from tests.support.service import eventually


@dataclass
class Site:
    store: Store
    port: int
    mosquitto: Mosquitto | None

    def enrol(self, gateway):
        """Enrol a gateway for the devices that start with its name."""
        password = enrol(self.store, gateway, [f"{gateway}-*"])
        if self.mosquitto:
            self.mosquitto.reload()
        return password

    def client(self, gateway, **options):
        return Client(self.port, gateway, self.enrol(gateway), **options)

    def stored(self, device):
        return len(self.store.arrow(f"select t from readings where device = '{device}'"))

    def state(self, gateway):
        return next(g for g in gateway_states(self.store).to_pylist() if g["gateway"] == gateway)


@pytest.fixture(scope="module", params=["embedded", "mosquitto"])
def site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    store = make_store(folder / "home", "[gateways]\nmax_message_bytes = 200_000")
    with ExitStack() as stack:
        if request.param == "embedded":
            yield Site(store, stack.enter_context(embedded(store)).port, None)
        else:
            mosquitto = stack.enter_context(Mosquitto(store, folder / "mosquitto"))
            intake = stack.enter_context(running(Intake(store)))
            stack.enter_context(running(OutsideBroker(store, intake, mosquitto.link)))
            yield Site(store, mosquitto.port, mosquitto)


def test_a_gateway_enrolled_just_now_gets_a_receipt_for_what_is_stored(site):
    with site.client("new") as client:
        for qos in (0, 1, 2):
            assert client.send(batch("b-1", "new-1", 1000), qos=qos) == Receipt("b-1", 1000, 0)
            assert site.stored("new-1") == 1000


def test_a_burst_gets_every_receipt_in_fewer_messages(site):
    with site.client("burst") as client:
        for n in range(500):
            client.publish(batch(f"b-{n}", f"burst-{n}"), qos=0)
        ids, messages = [], 0
        while len(ids) < 500:
            ids += [receipt.id for receipt in client.receipts()]
            messages += 1
    assert ids == [f"b-{n}" for n in range(500)]
    assert messages < 250


def test_a_wrong_password_or_name_is_turned_away(site):
    password = site.enrol("guarded")
    for login in (("guarded", "wrong"), ("guarded", None), ("stranger", password), (None, None)):
        with Client(site.port, *login) as client:
            assert not client.accepted


def test_a_gateway_cannot_write_for_anothers_device(site):
    site.enrol("owner")
    with site.client("writer") as writer:
        writer.publish(batch("by-topic", "owner-1"), topics.readings("owner"))
        receipt = writer.send(batch("by-device", "owner-1"))

    assert receipt[:3] == ("by-device", 0, 1)
    assert "not enrolled for this device" in receipt.error
    assert site.stored("owner-1") == 0


def test_a_gateway_can_neither_read_nor_forge_anothers_receipts(site):
    with site.client("private") as private, site.client("curious") as curious:
        for topic in (topics.ack("private"), topics.topic("+", "ack"), "#", "shamba/v1/private/#"):
            curious.subscribe(topic)
        forged = b'{"id": "forged", "stored": 1, "rejected": 0}'
        curious.publish(forged, topics.ack("private")).wait_for_publish()

        assert private.send(batch("secret", "private-1")).id == "secret"
        assert curious.send(batch("own", "curious-1")).id == "own"


def test_a_will_is_confined_like_any_message(site):
    site.enrol("heir")
    will = topics.readings("heir"), batch("will", "heir-1")
    password = site.enrol("dying")
    with Client(site.port, "dying", password, will=will) as dying:
        dying.vanish()
    with Client(site.port, "dying", password) as again:
        again.send(batch("later", "dying-1"))

    assert site.stored("heir-1") == 0


def test_taking_anothers_client_id_does_not_cut_it_off(site):
    with site.client("steady", client_id="steady") as steady:
        with Client(site.port, "steady", "wrong", client_id="steady") as refused:
            assert not refused.accepted
        with site.client("rival", client_id="steady") as rival:
            assert rival.accepted
        assert steady.send(batch("still", "steady-1")).stored == 1


def test_an_oversized_message_ends_that_connection_alone(site):
    with site.client("huge") as huge, site.client("modest") as modest:
        huge.publish(batch("big", "huge-1", 10_000))
        assert huge.is_cut_off()
        assert modest.send(batch("small", "modest-1")).stored == 1
    assert huge.messages.empty()


def test_revoking_ends_a_live_connection_and_the_next_login(site, shamba):
    password = site.enrol("stolen")
    with Client(site.port, "stolen", password) as stolen, site.client("kept") as kept:
        shamba("revoke", "stolen", "--home", site.store.home)
        stolen.publish(batch("after", "stolen-1"))
        assert kept.send(batch("fine", "kept-1")).stored == 1
        if site.mosquitto:
            site.mosquitto.reload()
        assert stolen.is_cut_off()
    with Client(site.port, "stolen", password) as again:
        assert not again.accepted
    assert site.stored("stolen-1") == 0


def test_health_data_use_and_the_last_will_reach_the_fleet_view(site):
    devices = {"well-1": health.Account(12, 3, 7, 2), "another-1": health.Account(9, 0, 0, 9)}
    report = health.Health("1.2", "box", "good", 4096, 0, 5000, devices, {})
    message = batch("b-1", "well-1", 3)
    with site.client("well", will=(topics.status("well"), topics.OFFLINE)) as client:
        client.send(message)
        client.publish(health.encode(report), topics.health("well")).wait_for_publish()
        client.vanish()
    eventually(lambda: site.state("well")["link"] == "offline")

    state = site.state("well")
    assert (state["version"], state["pending"], state["lost"]) == ("1.2", 7, 2)
    assert 0 < state["bytes_this_month"] - len(message) - len(health.encode(report)) < 400
    assert state["last_refusal"] == "it is not enrolled for 'another-1'"
    [account] = device_accounts(site.store, ["well-1", "another-1"]).to_pylist()
    assert (account["sampled"], account["stored"], account["missing"]) == (12, 3, 0)


@needs("mosquitto_pub", "mosquitto_rr")
def test_the_mosquitto_clients_work_as_the_docs_show(site):
    password = enrol(site.store, "gw-1", ["pump-*"])
    if site.mosquitto:
        site.mosquitto.reload()
    publish, ask = (e for e in shell_examples("device-payloads.md") if "mosquitto" in e.program)

    publish.run(PASSWORD=password, mqtt_port=site.port)
    eventually(lambda: site.stored("pump-17") == 1)
    # Receipts leave in order, so by this one the first has gone, and cannot be taken for the next.
    with site.client("next") as client:
        client.send(batch("b", "next-1"))
    ask.run(PASSWORD=password, mqtt_port=site.port)

    assert site.stored("pump-17") == 2


def test_a_modem_that_speaks_mqtt_3_1_is_served(site):
    with site.client("modem", client_id="sim800", protocol=MQTTv31) as client:
        assert client.send(batch("b", "modem-1")).stored == 1
