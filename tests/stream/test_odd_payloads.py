"""No payload of any form may trip its decoder, fail the commit or go unaccounted for."""

import json
from contextlib import suppress

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.reading import Reading
from shamba_featurestore.fleet.accounts import device_accounts
from shamba_stream.acceptance import accept
from shamba_stream.forms import FORMS
from shamba_stream.forms.samples import PayloadError
from shamba_stream.http.openpaygo import as_json
from shamba_stream.openpaygo.request import read_requests
from shamba_stream.openpaygo.signatures import verify
from tests.stream.payloads import T, encoded, message, nested, send, stored
from tests.support.homes import make_store

ISO = "2026-03-01T06:05:00Z"
FORMAT = {
    "data_order": {"1": "locked"},
    "historical_data_order": ["flow_lpm", "relative_time"],
    "historical_data_interval": -60,
    "variables": {"flow_lpm": {"unit": "L/s", "scale_factor": 0.1}},
}


def examples(device):
    """A sound payload of each JSON form, which gives one reading of this device at T."""
    values = {"flow_lpm": 1.0}
    uplink = {"received_at": ISO, "decoded_payload": values, "frm_payload": "qg=="}
    return {
        "readings": {"id": "b", "device": device, "readings": [{"t": T, **values}]},
        "flat": {"id": "b", "device": device, "t": T, **values},
        "senml": [{"bn": f"{device}/", "bt": T, "bv": 0, "n": "flow_lpm", "u": "lpm", "v": 1}],
        "tts": {"end_device_ids": {"device_id": device}, "uplink_message": uplink},
        "chirpstack": {"deviceInfo": {"devEui": device}, "time": ISO, "object": values},
        "openpaygo": {"sn": device, "ts": T, "d": values},
    }


CONDENSED = {"sn": "a", "ts": T, "rc": 1, "a": "ra0", "d": [0], "hd": [[1], {"0": 2, "1": -5}]}
CONDENSED |= {"dfo": FORMAT, "acc": [{"sn": "b", "dct": T, "hd": [{"timestamp": T, "fault": 0}]}]}
SEEDS = examples("a") | {"openpaygo": CONDENSED}

odd_values = st.recursive(
    st.sampled_from([None, True, 0, -1, 1e308, -1e308, 2**63, 10**400, T, ISO, "1e999", "\0", ""])
    | st.sampled_from(["0001-01-01T00:00:00+14:00", "9" * 70, "\ud800", "da0", "1 K"])
    | st.floats()
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


def changed(draw, value):
    """Give JSON with one part, at any depth, replaced or left out."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 9)) == 9:
        return draw(odd_values)
    value = value.copy()
    key = draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    if draw(st.integers(0, 5)) == 5:
        del value[key]
    else:
        value[key] = changed(draw, value[key])
    return value


@st.composite
def damaged(draw, seed, encode=encoded):
    if draw(st.integers(0, 3)) < 3:
        return encoded(changed(draw, seed))
    payload = encode(seed)
    at = draw(st.integers(0, len(payload)))
    return payload[:at] + draw(st.binary(max_size=3)) + payload[at + draw(st.integers(0, 2)) :]


@pytest.mark.parametrize("form", SEEDS)
def test_a_damaged_payload_is_read_or_refused_and_always_commits(store, form):
    sent, channels = [], store.settings

    @settings(max_examples=200)
    @given(damaged(SEEDS[form]))
    def decodes(payload):
        decoded = FORMS[form]([message(store, form, payload)], channels)
        assert not (decoded.refusals and len(decoded.readings))
        sent.append(payload)

    decodes()
    receipts = send(store, form, *sent)
    assert {bool(r.stored) for r in receipts} == {bool(r.error) for r in receipts} == {True, False}
    kept = set(store.arrow("select reason from rejects")["reason"].to_pylist())
    assert {receipt.error for receipt in receipts} - {None} <= kept


@settings(max_examples=200)
@given(damaged(CONDENSED))
def test_no_damaged_request_passes_for_signed(payload):
    with suppress(PayloadError):
        assert not any(verify(request, bytes(16)) for request in read_requests(payload))


@settings(max_examples=200)
@given(damaged(CONDENSED, cbor2.dumps))
def test_damaged_cbor_is_refused_or_gives_json(payload):
    with suppress(PayloadError):
        json.loads(as_json(payload, "application/cbor"))


@pytest.mark.parametrize("place", [b'"flow_lpm"', b'"t"'])
@pytest.mark.parametrize("form", ["readings", "flat"])
def test_no_depth_of_nesting_fails_the_commit(store, form, place):
    # Python's JSON readers and writers give up at different depths, all of them near a thousand.
    depths = [9, *range(900, 1000), 100_000]
    sound = encoded(examples("a")[form]).replace(place, b'"x"')
    deep = [sound.replace(b'"x"', place + b":" + nested(n) + b',"x"') for n in depths]
    receipts = send(store, form, *deep)
    assert all(receipt.error for receipt in receipts)
    assert stored(store) == []


@pytest.mark.parametrize("device", ["../x", "a/+/#", "'; drop", '"; --', "=1+1", "<b>", "pampu 水"])
def test_any_device_id_stays_text_in_every_form(tmp_path, clock, device):
    store = make_store(tmp_path / "home", clock=clock)
    packed = compact.encode("b", [Reading(device, T * 10**6, {"flow_lpm": 1.0})])
    bodies = examples(device) | {"compact": packed}
    receipts = accept(store, [message(store, form, bodies[form]) for form in FORMS])

    assert {receipt[1:3] for receipt in receipts} == {(1, 0)}
    assert stored(store) == [(device, T, {"flow_lpm": 1})]
    assert device_accounts(store, [device])["stored"].to_pylist() == [1]
    assert list(tmp_path.iterdir()) == [store.home]
