"""Rejects can be replayed once their cause is mended, and none is lost on the way."""

import json
from datetime import timedelta

import pytest

from shamba_featurestore import Store
from shamba_featurestore.readings import add_readings
from shamba_stream.acceptance import accept
from shamba_stream.enrolment import Roster, enrol, revoke
from shamba_stream.messages import Message
from tests.support.homes import steady


def send(store, gateway, payload, form="readings"):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    accept(store, [Message(Roster(store).get(gateway), form, payload, store.now(), print)])


def batch(device, **values):
    return {"id": "b", "device": device, "readings": [{"t": "2026-05-01T06:00:00Z", **values}]}


def rows(store, query):
    return Store(store.home).arrow(query).to_pylist()


def test_a_mended_device_pattern_brings_readings_in_as_known_when_they_came(store, shamba):
    enrol(store, "gw", ["pmup-*"])
    for _ in range(2):
        send(store, "gw", batch("pump-1", flow_lpm=4))
    send(store, "gw", b"not JSON")
    assert shamba("rejects", "replay", "--json").json["mended"] == 0

    shamba("enroll", "gw", "--device", "pump-*", "--keep-password")
    outcome = shamba("rejects", "replay", "--json").json

    assert outcome == {"mended": 1, "still_rejected": 1, "of_revoked_gateways": 0}
    assert rows(store, "select flow_lpm_mean, known_at from device_days") == [
        {"flow_lpm_mean": 4, "known_at": store.now()}
    ]
    assert rows(store, "select payload from rejects") == [{"payload": b"not JSON"}]


@pytest.mark.parametrize(("unit", "stored"), [("l/s", 120), ("m3/h", 100 / 3)])
def test_a_new_alias_completes_a_reading_in_the_channels_unit(store, shamba, unit, stored):
    enrol(store, "gw", ["*"])
    pack = [{"bn": "p/", "n": "rate", "u": unit, "v": 2}, {"n": "wet", "u": "/", "v": 0.25}]
    send(store, "gw", pack, "senml")
    (store.home / "shamba.toml").write_text(
        '[channels.flow_lpm]\naliases = ["rate"]\n[channels.soil_moisture_pct]\naliases = ["wet"]'
    )

    shamba("rejects", "replay")

    [row] = rows(store, "select flow_lpm, soil_moisture_pct from readings")
    assert row == pytest.approx({"flow_lpm": stored, "soil_moisture_pct": 25})
    assert rows(store, "select * from rejects") == []


def test_only_the_chosen_rejects_of_trusted_senders_are_replayed(store, shamba):
    for gateway in ("gw", "stolen"):
        enrol(store, gateway, ["*"])
        send(store, gateway, batch(f"{gateway}-1", flow_lpm=2000))
    send(store, "gw", batch("gw-2", flow_lpm=3000, colour=1))
    send(store, "gw", b"{}")
    add_readings(store, steady("imported", store.now() - timedelta(days=1), 1, flow_lpm=4000.0))
    revoke(store, "stolen")
    (store.home / "shamba.toml").write_text("[channels.flow_lpm]\nmax = 9000")

    assert shamba("rejects", "replay", "--device", "gw-1", "--json").json["mended"] == 1
    outcome = shamba("rejects", "replay", "--reason", "RANGE", "--json").json

    assert outcome == {"mended": 1, "still_rejected": 1, "of_revoked_gateways": 1}
    stored = rows(store, "select device from readings order by 1")
    assert [row["device"] for row in stored] == ["gw-1", "gw-2", "imported"]
    left = rows(store, "select device from rejects order by 1")
    assert [row["device"] for row in left] == ["gw-2", "stolen-1", None]


def test_the_list_groups_rejects_by_cause(store, shamba):
    assert shamba("rejects", "list", "--json").json == []
    enrol(store, "gw", ["*"])
    for n in range(3):
        send(store, "gw", batch(f"pump-{n}", flow_lpm=2000.5 + n))
    send(store, "gw", batch("pump-1", colour=1))

    causes = shamba("rejects", "list", "--json").json

    assert [(cause["rejects"], cause["devices"]) for cause in causes] == [(3, 3), (1, 1)]
    assert "unknown channel 'colour'" in shamba("rejects", "list", "--reason", "colour").out
