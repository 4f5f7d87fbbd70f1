"""Real servers: live events, and two replicas on one home."""

import json
from contextlib import contextmanager

import pytest

from shamba_featurestore.readings import add_readings
from tests.scoring.api.clients import replica
from tests.support.homes import steady
from tests.support.lender import DEVICES, FARMS, build_lender
from tests.support.service import eventually


@contextmanager
def following(api, role="officer", last_id=None, **query):
    """Give a stream's events as dictionaries of their fields, once it is open."""
    headers = api.headers(role) | ({} if last_id is None else {"Last-Event-ID": last_id})

    def events(lines):
        fields = {}
        for line in lines:
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            else:
                yield fields
                fields = {}

    with api.client.stream("GET", "/v1/events", headers=headers, params=query) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield events(response.iter_lines())


def scores_in(events):
    return (json.loads(event["data"]) for event in events if event.get("event") == "score")


def correct_a_day(lender, customer):
    day = steady(DEVICES[customer], "2026-05-25T00:00+03:00", 24, 60, flow_lpm=0.5)
    add_readings(lender.store, day, correct=True)
    lender.catch_up()


def test_a_changed_score_is_pushed_and_a_client_can_resume_at_another_replica(lender):
    with replica(lender) as one, replica(lender) as other:
        with following(one) as events, following(one, customer="middling") as narrowed:
            next(events), next(narrowed)
            correct_a_day(lender, "steady")
            pushed = next(scores_in(events))
            last_id = next(event["id"] for event in events if "id" in event)
            assert any(event.get("event") == "book" for event in events)
            correct_a_day(lender, "middling")
            assert next(scores_in(narrowed))["customer"] == "middling"

        assert pushed == one.about("steady") | {"cause": "late_data"}
        eventually(lambda: other.about("middling") == one.about("middling"))
        with following(other, last_id=last_id, seconds=0) as events:
            assert [score["customer"] for score in scores_in(events)] == ["middling"]
        with following(other, last_id="0", seconds=0) as events:
            assert len(list(scores_in(events))) == len(FARMS)


@pytest.mark.parametrize("storage", ["local", pytest.param("remote", marks=pytest.mark.scaleout)])
def test_what_is_done_at_one_replica_holds_at_the_other(storage, request, tmp_path):
    if storage == "local":
        lender = request.getfixturevalue("lender")
    else:
        settings = request.getfixturevalue("remote_storage")()
        lender = build_lender(tmp_path / "home", settings=settings)

    with replica(lender) as one, replica(lender) as other:
        assert one.get("/portfolio") == other.get("/portfolio")
        form = {"customer": "paid-off", "outcome": "approve", "request_id": "once"}
        assert one.post("/decisions", **form) == other.post("/decisions", **form)
        assert other.send("GET", "/snapshot", "scientist").content.startswith(b"PK")

        one.post("/erasures", customer="paid-off")
        assert other.get("/decisions")["total"] == 0
        eventually(lambda: other.post("/scores", customers=["paid-off"])["unknown"])
        assert other.listed("/customers", q="Omondi") == []

        with following(other, "officer") as events:
            next(events)
            one.send("POST", "/keys/revoke", "admin", json={"name": "officer"})
            other.send("GET", "/customers/steady/score", "officer", 401)
            assert list(scores_in(events)) == []  # It ends, long before its ten minutes.
        assert other.about("steady", role="colleague")["status"] == "ok"
