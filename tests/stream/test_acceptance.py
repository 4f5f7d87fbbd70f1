"""JSON batches: what is stored, what is set aside, and what the receipt says."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shamba_featurestore.settings import Settings
from shamba_stream.acceptance import accept
from shamba_stream.enrolment import Gateway
from shamba_stream.forms import batch as json_batch
from shamba_stream.messages import MAX_READINGS, Message

GATEWAY = Gateway("gw-1", ("pump-*",), password_hash="")
ARRIVAL = datetime(2026, 6, 1, tzinfo=UTC)
T = "2026-03-01T06:05:00Z"
GOOD = {"t": "2026-03-01T06:00:00Z", "flow_lpm": 1}


def message(body):
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Message(GATEWAY, "readings", payload, ARRIVAL, reply=print)


def batch(*readings, **fields):
    return {"id": "b-1", "device": "pump-1", "readings": readings} | fields


def send(store, *bodies):
    return accept(store, [message(body) for body in bodies])


def test_every_spelling_of_one_time_is_one_reading(store):
    times = [T, "2026-03-01T09:05:00+03:00", "2026-03-01 06:05:00.000z", 1772345100, 1772345100.0]
    receipts = send(store, *(batch({"t": t, "flow_lpm": 18.2, "locked": True}) for t in times))
    assert [receipt[:3] for receipt in receipts] == [("b-1", 1, 0)] * 5
    assert store.arrow("select t, flow_lpm, locked, known_at from readings").to_pylist() == [
        {"t": datetime.fromisoformat(T), "flow_lpm": 18.2, "locked": 1, "known_at": ARRIVAL}
    ]


@pytest.mark.parametrize(
    ("reading", "reason", "rows"),
    [
        ({"t": T, "flow_lpm": 2, "flwo": 3}, "unknown channel 'flwo'", 2),
        ({"t": T, "flow_lpm": 2, "power_w": "high"}, "not a number", 2),
        ({"t": T, "flow_lpm": 2, "power_w": True}, "not a number", 2),
        ({"t": T, "flow_lpm": 2, "power_w": -5}, "below the minimum", 2),
        ({"t": "2026-03-01T06:05:00", "flow_lpm": 2}, "has no offset", 1),
        ({"t": "yesterday", "flow_lpm": 2}, "neither ISO 8601 nor", 1),
        ({"t": 1772345100000, "flow_lpm": 2}, "not milliseconds", 1),
        ({"t": "9999-12-31T23:59:59-12:00", "flow_lpm": 2}, "in the future", 1),
        ({"flow_lpm": 2}, "has no time", 1),
        ({"t": T}, "no value", 1),
        (7, "not a reading", 1),
    ],
)
def test_a_bad_reading_stops_nothing_else(store, reading, reason, rows):
    (receipt,) = send(store, batch(GOOD, reading))
    assert receipt[:4] == ("b-1", 1, 1, None)
    assert len(store.sql("from readings")) == rows
    assert reason in store.sql("from rejects where device = 'pump-1'")["reason"].item()


@pytest.mark.parametrize(
    ("body", "receipt", "reason"),
    [
        (b'{"id": "b-1", "device": "pump-1", "readi', ("", 0, 0), "truncated"),
        (b"\xff\x00", ("", 0, 0), "not a JSON batch"),
        (b'{"readings": ' + b"[" * 100_000, ("", 0, 0), "not a JSON batch"),
        ({"id": "b-1", "device": "pump-1"}, ("b-1", 0, 0), '"readings" list'),
        (batch(GOOD, GOOD, device=None), ("b-1", 0, 2), '"device"'),
        (batch(GOOD, id="b" * 129), ("", 0, 0), "at most 128"),
        (batch(*[GOOD] * (MAX_READINGS + 1)), ("b-1", 0, MAX_READINGS + 1), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_message_is_kept_whole_and_stops_no_other(store, body, receipt, reason):
    refused, other = send(store, body, batch(GOOD, id="b-2"))
    assert (refused[:3], other[:3]) == (receipt, ("b-2", 1, 0))
    (reject,) = store.arrow("from rejects").to_pylist()
    assert reason in refused.error
    assert (reject["reason"], reject["payload"]) == (refused.error, message(body).payload)


def test_a_gateway_cannot_report_anothers_device(store):
    (receipt,) = send(store, batch(GOOD, device="meter-1"))
    assert receipt[1:4] == (0, 1, "gateway gw-1 is not enrolled for this device")
    assert store.sql("from readings").empty


def test_a_message_over_too_many_days_is_refused(store):
    readings = [{"t": 1_000_000_000 + 86_400 * n, "flow_lpm": 1} for n in range(5001)]
    (receipt,) = send(store, batch(*readings))
    assert (receipt.stored, receipt.rejected) == (0, 5001)
    assert "5,000 device-days" in receipt.error


def test_a_repeated_batch_gets_the_same_receipt_and_changes_nothing(store):
    body = batch(GOOD, {"t": T, "flow_lpm": -1})
    assert send(store, body) == send(store, body)
    assert [len(store.sql(f"from {view}")) for view in ("readings", "rejects")] == [1, 1]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(T),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["t", "flow_lpm", "locked", "x"]), inner)
    ),
)


@given(st.lists(st.lists(anything, max_size=4), min_size=1, max_size=3))
def test_the_decoder_accounts_for_any_readings(batches):
    decoded = json_batch.decode([message(batch(*readings)) for readings in batches], Settings())
    origins = decoded.readings["message"].to_pylist()
    for position, readings in enumerate(batches):
        assert origins.count(position) == (0 if position in decoded.refusals else len(readings))


values = st.fixed_dictionaries(
    {"t": st.integers(10**9, 2 * 10**9)},
    optional={"flow_lpm": st.none() | st.floats(-1e9, 1e9), "locked": st.booleans()},
)


@given(st.lists(values, min_size=1, max_size=5))
def test_the_quick_and_the_careful_path_read_alike(readings):
    # A number for an id is allowed, but only the careful path takes it.
    quick, careful = (
        json_batch.decode([message(batch(*readings, id=batch_id))], Settings())
        for batch_id in ("7", 7)
    )
    assert quick.readings.to_pandas().equals(careful.readings.to_pandas())
    assert (quick.ids, quick.flaws) == (careful.ids, careful.flaws)
