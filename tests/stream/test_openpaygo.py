"""OpenPAYGO Metrics over HTTP: each way of signing, replays, data formats and accessories."""

import json
from copy import deepcopy

import cbor2
import pytest
from siphash24 import siphash24

from shamba_stream.enrolment import Application, enrol, enrol_all, revoke
from tests.stream.doors import http_intake
from tests.stream.payloads import T, reasons, send, stored
from tests.support.homes import make_store

URL = "/v1/openpaygo/device_data"
KEY = "000102030405060708090a0b0c0d0e0f"
REQUEST = {
    "serial_number": "A1",
    "timestamp": T,
    "request_count": 7,
    "data": {"token_count": 13, "locked": False},
    "historical_data": [
        {"timestamp": T - 300, "flow_lpm": 18.2},
        {"timestamp": T - 600, "flow_lpm": 17.5},
    ],
}
READINGS = [
    ("A1", T - 600, {"flow_lpm": 17.5}),
    ("A1", T - 300, {"flow_lpm": 18.2}),
    ("A1", T, {"locked": 0}),
]
# What the `openpaygo` package, version 0.6.3, makes of that request and key.
SIGNATURES = {
    "sa": "sa1e8c6eebc94191e2",
    "ta": "ta3afd221c24c8d70f",
    "ca": "ca8d84604100c46dad",
    "da": "daa36244ae146f0dc6",
    "ra": "ra68df2624cea97c96",
}
SOLAR_KIT = "".join(
    f"[channels.{name}]\n"
    for name in "panel_voltage battery_voltage panel_current battery_current".split()  # noqa: SIM905
)
SOLAR_KIT += '[channels.usb_load_1_current]\n[channels.tampered]\nkind = "state"\n'


def signed(mode, *parts):
    digest = siphash24("".join(map(str, parts)).encode(), key=bytes.fromhex(KEY)).digest()
    return mode + digest[::-1].hex()


def enrol_device(store, serial, *accessories):
    enrol_all(store, [Application.of(serial, accessories, KEY)])


@pytest.fixture
def http(store):
    enrol_device(store, "A1", "TV-*")
    with http_intake(store) as client:
        yield client


@pytest.mark.parametrize("mode", SIGNATURES)
def test_each_way_of_signing_admits_the_keys_holder_alone(store, http, mode):
    request = REQUEST | {"auth": SIGNATURES[mode]}
    enrol_device(store, "A2")
    forged = [request | {"auth": request["auth"][:-1] + "0"}, request | {"serial_number": "A2"}]
    if mode != "sa":
        forged.append(request | {"timestamp": T + 1, "request_count": 8})
    if mode in ("da", "ra"):
        forged += [request | {"data": {"locked": True}}, deepcopy(request)]
        forged[-1]["historical_data"][1]["flow_lpm"] = 99
    assert {http.post(URL, json=each).status_code for each in forged} == {401}
    assert stored(store) == []

    answer = http.post(URL, content=json.dumps(request, indent=3))
    assert (answer.status_code, answer.json(), stored(store)) == (201, {}, READINGS)


def test_an_unsigned_request_needs_the_login_of_a_gateway_enrolled_for_it(store, http):
    assert http.post(URL, json=REQUEST).status_code == 401
    http.post(URL, json=REQUEST, auth=("other", enrol(store, "other", ["B*"])))
    assert stored(store) == []
    http.post(URL, json=REQUEST, auth=("maker", enrol(store, "maker", ["A*"])))
    assert stored(store) == READINGS


def test_a_revoked_device_is_refused(store, http):
    revoke(store, "A1")
    assert http.post(URL, json=REQUEST | {"auth": SIGNATURES["ra"]}).status_code == 401


@pytest.mark.parametrize(("mode", "field", "first"), [("ta", "ts", T), ("ca", "rc", 7)])
def test_a_repeat_is_harmless_and_a_replay_is_refused(store, clock, http, mode, field, first):
    def post(number, flow):
        clock.advance(minutes=1)
        request = {"sn": "A1", field: number, "a": signed(mode, "A1", number)}
        return http.post("/v1/openpaygo/dd", json=request | {"d": {"flow_lpm": flow}}).status_code

    assert [post(first, 1), post(first, 1), post(first, 9)] == [201, 201, 409]
    assert [post(4 * 10**9, 9), post(first + 1, 2), post(first, 1)] == [409, 201, 409]
    assert [values["flow_lpm"] for _, _, values in stored(store)] == [1, 2]


def test_a_registered_format_scales_and_dates_condensed_cbor(store, http):
    form = {
        "historical_data_order": ["flow_lpm", "relative_time"],
        "historical_data_interval": 60,
        "variables": {"flow_lpm": {"name": "Flow", "unit": "L/s", "scale_factor": 0.25}},
    }
    register, login = "/v1/openpaygo/data_format", ("maker", enrol(store, "maker", ["x"]))
    assert http.post(register, json=form).status_code == 401
    first, again = (http.post(register, json=form, auth=login).json()["id"] for _ in range(2))
    rows = [[1], [2], {"0": 3, "1": 10}, [4, None, 77]]
    request = {"sn": "A1", "a": SIGNATURES["sa"], "dct": T, "df": first, "hd": rows}

    http.post(URL, content=cbor2.dumps(request), headers={"Content-Type": "cbor"})

    flows = [(t - T, values["flow_lpm"]) for _, t, values in stored(store)]
    assert (again, flows) == (first, [(0, 15), (60, 30), (70, 45), (130, 60)])
    assert reasons(store) == ["unknown channel '2'"]


def test_an_accessory_goes_on_its_own_signature_or_its_carriers_enrolment(store, http):
    enrol_device(store, "F1")
    carried = [{"sn": serial, "ts": T, "d": {"power_w": 5}} for serial in ("TV-1", "F1", "X")]
    request = REQUEST | {"auth": SIGNATURES["sa"], "acc": carried}
    carried[1]["a"] = "sa0"
    assert (http.post(URL, json=request).status_code, stored(store)) == (401, [])

    carried[1]["a"] = signed("sa", "F1")
    assert http.post(URL, json=request).status_code == 201
    assert {device for device, _, _ in stored(store)} == {"A1", "F1", "TV-1"}
    assert reasons(store) == ["gateway A1 is not enrolled for this device"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "needs data or historical_data"),
        ({"d": [1]}, "need a data format"),
        ({"d": [1], "df": 12}, "data format 12 is unknown"),
        ({"d": [1], "df": 12, "dfo": {}}, "not both"),
        ({"hd": [{"flow_lpm": 1}]}, "needs a timestamp or a relative_time"),
        ({"d": {"flow_lpm": 1}, "acc": [{"sn": "TV-1", "d": {}}] * 101}, "100 accessories"),
    ],
)
def test_a_malformed_request_is_explained_and_nothing_is_stored(store, http, fields, reason):
    answer = http.post(URL, json={"sn": "A1", "a": SIGNATURES["sa"]} | fields)
    assert (answer.status_code, stored(store)) == (400, [])
    assert reason in answer.text


def test_cbor_with_tags_is_refused(http):
    body = cbor2.dumps(REQUEST | {"data": {"x": cbor2.CBORTag(30, [1, 3])}})
    answer = http.post(URL, content=body, headers={"Content-Type": "application/cbor"})
    assert (answer.status_code, "not CBOR" in answer.text) == (400, True)


@pytest.mark.parametrize("name", ["simple", "condensed"])
def test_the_specifications_two_examples_give_the_same_readings(tmp_path, clock, public_data, name):
    folder = public_data / "payloads/openpaygo"
    formats = f'[gateways.openpaygo_formats]\n12 = "{folder}/data_format_12.json"'
    store = make_store(tmp_path, SOLAR_KIT + formats, clock)
    login = "maker", enrol(store, "maker", ["A111222"])
    with http_intake(store) as http:
        answer = http.post(URL, content=(folder / f"{name}.json").read_bytes(), auth=login)

    t = 1_611_583_070 if name == "simple" else clock.now.timestamp()
    currents = {"panel_current": 2.2, "battery_current": 3.2}
    earlier = {"panel_voltage": 15.7, "battery_voltage": 12.6, "usb_load_1_current": 0.7}
    latest = {"panel_voltage": 17.5, "battery_voltage": 12.5, "tampered": 0}
    assert (answer.status_code, reasons(store)) == (201, [])
    assert stored(store) == [
        ("A111222", t - 60, earlier | currents),
        ("A111222", t, latest | currents),
    ]


def test_a_format_id_is_refused_where_it_cannot_be_looked_up(store):
    assert "over HTTP only" in send(store, "openpaygo", {"sn": "A1", "df": 12, "d": [1]})[0].error
