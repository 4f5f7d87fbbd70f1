"""Flat readings, SenML and LoRaWAN uplinks: the right readings, or the right refusal."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from shamba_stream.enrolment import enrol
from shamba_stream.forms import senml, units
from shamba_stream.replay import matching, replay
from tests.stream.payloads import T, reasons, send, stored
from tests.support.homes import TestClock, make_store

SOIL_PROBE = """
[channels.soil_moisture_pct]
aliases = ["water_SOIL"]
[channels.soil_temp_c]
aliases = ["temp_SOIL"]
[gateways]
ignore_fields = ["Bat*", "TempC_*", "conduct_*", "Hardware_flag", "Interrupt_flag", "Sensor_flag"]
"""
# The channel of each field in the SenML examples, which tell values apart by name or by unit.
SENML_CHANNELS = {
    "celsius": ["Cel", "temperature", "temp"],
    "humidity": ["%RH"],
    "battery": ["%EL"],
    "ratio": ["/"],
    **{name: [] for name in ("voltage", "current", "lon", "lat", "heat", "fan")},
}
SENML_RESOLVED_AT = datetime.fromtimestamp(1_498_780_179, UTC)


def test_a_flat_reading_takes_its_own_time_or_that_of_arrival(store):
    timed = {"id": 7, "device": "a", "t": "2026-03-01T09:05:00+03:00", "FLOW_LPM": "18.2"}
    receipts = send(store, "flat", timed, {"device": "b", "locked": True, "power_w": "0.25 kW"})

    assert [receipt[:3] for receipt in receipts] == [("7", 1, 0), ("", 1, 0)]
    assert stored(store) == [
        ("a", T, {"flow_lpm": 18.2}),
        ("b", store.now().timestamp(), {"power_w": 250, "locked": 1}),
    ]


def test_what_fits_no_channel_is_kept_and_can_be_replayed_under_an_alias(tmp_path, clock):
    channels = "[channels.flow_lpm]\n[channels.soil_temp_c]\n"
    store = make_store(tmp_path, channels, clock)
    reading = {"device": "a", "t": T, "flow_lpm": 1, "soil": {"probes": ["300.15 K"]}}
    assert send(store, "flat", reading)[0][1:3] == (0, 1)
    assert reasons(store) == ["unknown channel 'soil.probes.0'"]

    store = make_store(tmp_path, f'{channels}aliases = ["soil.probes.0"]', clock)
    enrol(store, "gw-1", ["*"])
    assert replay(store, matching(None, None, None)).mended == 1
    assert stored(store) == [("a", T, {"flow_lpm": 1, "soil_temp_c": pytest.approx(27)})]


@pytest.mark.parametrize(
    ("form", "body", "reason"),
    [
        ("flat", {"flow_lpm": 1}, 'needs "device"'),
        ("flat", [{"device": "a"}], "not a flat reading"),
        ("flat", {"device": "a", "t": True, "flow_lpm": 1}, '"t" must be'),
        ("flat", {"device": "a", "flow_lpm": "3 V"}, "is in 'V', but flow_lpm is in L/min"),
        ("flat", {"device": "a", "flow_lpm": "0x1F"}, "not a number"),
        ("flat", {"device": "a", "flow_lpm": "1,250"}, "not a number"),
        ("senml", {"n": "a/flow_lpm", "v": 1}, "not a SenML pack"),
        ("senml", [{"n": "a/flow_lpm", "v": "1"}], "not a SenML record"),
        ("senml", [{"n": "a/flow_lpm", "v": 1, "bver": 11}], "version 11"),
        ("senml", [{"n": "a/flow_lpm", "v": 1, "scale_": 2}], "must be understood"),
        ("senml", [{"n": "a/flow_lpm", "vd": "qg"}], "not a number"),
        ("tts", {"deviceInfo": {"devEui": "01"}}, "no end_device_ids"),
        ("tts", b"", "empty"),
        ("chirpstack", {"end_device_ids": {"device_id": "a"}}, "not a ChirpStack event"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(store, form, body, reason):
    (receipt,) = send(store, form, body)
    assert reason in receipt.error
    assert (reasons(store), stored(store)) == ([receipt.error], [])


@pytest.mark.parametrize(
    ("value", "unit", "to", "expected"),
    [(212, "°F", "Cel", 100), (0.3, "/", "%", 30), (1.2, "m3/h", "L/min", 20), (1, "V", "W", None)],
)
def test_units_convert_within_a_quantity(value, unit, to, expected):
    assert units.convert(value, unit, to) == pytest.approx(expected)


def test_senml_applies_base_values_sums_and_relative_times(tmp_path, clock):
    settings = '[channels.flow_lpm]\n[channels.water_l]\naliases = ["flow_lpm.sum"]'
    store = make_store(tmp_path, settings, clock)
    pack = [
        {"bn": "pump-1:", "bv": 10, "bs": 1000, "n": "flow_lpm", "t": -60, "v": 2, "s": 5},
        {"bn": "pump-2/", "bv": 0, "bt": T, "n": "flow_lpm", "u": "l/s", "t": 1.5, "v": 0.25},
    ]
    assert send(store, "senml", pack)[0][1:3] == (2, 0)
    assert stored(store) == [
        ("pump-1", clock.now.timestamp() - 60, {"flow_lpm": 12, "water_l": 1005}),
        ("pump-2", T + 1.5, {"flow_lpm": 15}),
    ]


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12])
def test_each_senml_example_is_stored_as_its_resolved_form(tmp_path, public_data, number):
    pack = (public_data / f"payloads/senml/ex{number}.json").read_bytes()
    records = json.loads((public_data / f"payloads/senml/ex{number}.resolved.json").read_text())
    resolved = [(n, round(t, 3), *value) for n, t, value in senml.resolve(pack, SENML_RESOLVED_AT)]
    assert resolved == [(r["n"], r["t"], r["v"], r["u"]) for r in records]

    settings = "".join(f"[channels.{c}]\naliases = {a}\n" for c, a in SENML_CHANNELS.items())
    store = make_store(tmp_path, settings, TestClock(SENML_RESOLVED_AT))
    channel_of = {field: c for c, aliases in SENML_CHANNELS.items() for field in (c, *aliases)}
    expected = defaultdict(dict)
    for record in records:
        named = re.fullmatch(r"(.*)[:/]([a-z]+)", record["n"])
        device, field = named.groups() if named else (record["n"], record["u"])
        expected[device, record["t"]][channel_of[field]] = record["v"]
    assert send(store, "senml", pack)[0][1:3] == (len(expected), 0)
    assert {(device, round(t, 3)): values for device, t, values in stored(store)} == expected


@pytest.mark.parametrize("way", ["storage API", "webhook"])
def test_real_things_stack_uplinks_give_the_probes_readings(tmp_path, clock, public_data, way):
    store = make_store(tmp_path, SOIL_PROBE, clock)
    bodies = [(public_data / "payloads/things_stack_uplinks.ndjson").read_bytes()]
    if way == "webhook":
        events = [json.loads(line)["result"] for line in bodies[0].splitlines()]
        bodies = [json.dumps(event, indent=2).encode() for event in events]

    receipts = send(store, "tts", *bodies)

    assert [sum(counts) for counts in zip(*(r[1:3] for r in receipts), strict=True)] == [41, 55]
    moisture = [values["soil_moisture_pct"] for _, _, values in stored(store)]
    assert (len(moisture), round(sum(moisture) / 41, 3)) == (41, 44.431)
    assert set(reasons(store)) == {"nothing decoded: set a payload formatter on the network server"}


def test_a_chirpstack_uplink_needs_a_codec_and_keeps_its_frame(store, public_data):
    event = json.loads((public_data / "payloads/chirpstack_up.json").read_text())
    assert "set a codec" in send(store, "chirpstack", event)[0].error
    assert b'"qg=="' in store.sql("select payload from rejects")["payload"].item()

    send(store, "chirpstack", event | {"object": {"soil_temp_c": 21.5}})
    assert stored(store) == [("0101010101010101", 1658136855.775023, {"soil_temp_c": 21.5})]


def test_a_join_is_neither_a_reading_nor_a_reject(store):
    joins = {
        "tts": {"end_device_ids": {"device_id": "a"}, "join_accept": {}},
        "chirpstack": {"deviceInfo": {"devEui": "01"}, "devAddr": "00189440"},
    }
    assert [send(store, *join)[0][1:4] for join in joins.items()] == [(0, 0, None)] * 2
    assert (stored(store), reasons(store)) == ([], [])
