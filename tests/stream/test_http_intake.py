"""Readings over HTTP: who may post, and what each answer promises."""

import pytest

from shamba_edge_agent.wire import compact
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_stream.enrolment import enrol, revoke
from shamba_stream.http import desk
from tests.edge_agent.gateway import pump_readings
from tests.stream.doors import http_intake
from tests.stream.payloads import reasons, stored
from tests.support.brokers import batch, writes_failing
from tests.support.homes import make_store

URL = "/v1/intake/readings"


@pytest.fixture
def http(store):
    with http_intake(store) as client:
        client.password = enrol(store, "gw", ["pump-*"])
        client.auth = ("gw", client.password)
        yield client


def test_an_answer_means_stored_and_a_repeat_changes_nothing(store, http):
    bearer = {"auth": None, "headers": {"Authorization": f"Bearer gw:{http.password}"}}
    for login in ({}, bearer):
        answer = http.post(URL, content=batch("b-1", "pump-1", 3), **login)
        assert answer.json() == {"id": "b-1", "stored": 3, "rejected": 0}
        assert (answer.status_code, len(stored(store))) == (200, 3)


def test_no_answer_says_stored_while_writes_fail(store, http, monkeypatch):
    with writes_failing(store), monkeypatch.context() as impatient:
        impatient.setattr(desk, "COMMIT_TIMEOUT_S", 0.3)
        answer = http.post(URL, content=batch("b-1", "pump-1"))
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "10")
    assert http.post(URL, content=batch("b-1", "pump-1")).status_code == 200
    assert len(stored(store)) == 1


def test_only_an_enrolled_gateway_with_its_password_is_heard(store, http):
    headers = [{}, *({"Authorization": h} for h in ("Basic /w==", "Basic ?", "Bearer gw:x", ""))]
    answers = [http.post(URL, content=batch("b", "pump-1"), auth=None, headers=h) for h in headers]
    revoke(store, "gw")
    answers.append(http.post(URL, content=batch("b", "pump-1")))

    assert {answer.status_code for answer in answers} == {401}
    assert (stored(store), reasons(store)) == ([], [])


def test_a_refusal_is_an_error_except_to_a_webhook(store, http):
    foreign = http.post(URL, content=batch("b-1", "meter-1"))
    webhook = http.post("/v1/intake/chirpstack", content=b"{}")

    assert (foreign.status_code, webhook.status_code) == (422, 200)
    assert reasons(store) == [foreign.json()["error"], webhook.json()["error"]]
    assert "not enrolled for this device" in foreign.text


def test_an_unknown_form_or_a_compressed_body_is_explained(http):
    assert "readings, compact, flat" in http.post("/v1/intake/xml").text
    assert http.post(URL, headers={"Content-Encoding": "gzip"}).status_code == 415


def test_a_gateway_over_its_size_or_rate_is_told_and_others_go_on(tmp_path):
    limits = "[gateways]\nmax_message_bytes = 100_000\nbytes_per_s = 10\nburst_s = 100"
    store = make_store(tmp_path, limits)
    greedy, modest = ((name, enrol(store, name, ["*"])) for name in ("greedy", "modest"))
    with http_intake(store) as http:
        answers = [
            http.post(URL, content=b" " * 100_001, auth=greedy),
            http.post(URL, content=iter([b" " * 60_000] * 2), auth=greedy),
            http.post(URL, content=batch("b", "pump-1") + b" " * 90_000, auth=greedy),
            http.post(URL, content=batch("b", "pump-2"), auth=greedy),
            http.post(URL, content=batch("b", "pump-3"), auth=modest),
        ]

    assert [answer.status_code for answer in answers] == [413, 413, 200, 429, 200]
    assert 8000 < int(answers[3].headers["retry-after"]) < 9000
    assert [device for device, _, _ in stored(store)] == ["pump-1", "pump-3"]
    assert gateway_states(store)["refusals"].to_pylist() == [3, 0]


def test_a_tiny_message_that_unpacks_to_much_uses_up_the_rate(tmp_path):
    store = make_store(tmp_path, "[gateways]\nbytes_per_s = 10\nburst_s = 100")
    tiny = compact.encode("b", pump_readings(1) * 1000)
    login = "gw", enrol(store, "gw", ["*"])
    with http_intake(store) as http:
        answers = [http.post("/v1/intake/compact", content=tiny, auth=login) for _ in range(2)]
    assert len(tiny) < 100
    assert [answer.status_code for answer in answers] == [200, 429]
