"""The cloud's NumPy decoder of compact batches, against the plain one that the agent has."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import Reading, Timing
from shamba_featurestore.ordering import integers
from shamba_stream.acceptance import accept
from shamba_stream.forms.compact import decode, size_as_json
from shamba_stream.messages import Message
from tests.edge_agent.batches import VECTORS, payloads
from tests.edge_agent.gateway import MARCH_S, pump_readings
from tests.support.homes import make_store

CHANNELS = ["flow_lpm", "power_w", "panel_v", "locked", "fault", "kwh", "air_temp_c", "energy_kwh"]


class Anyone:
    name = "gw-1"

    def may_report(self, device):
        return device != "foreign"


def messages_of(store, *sent):
    return [Message(Anyone(), "compact", payload, store.now(), print) for payload in sent]


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    text = "".join(f'[channels.{name}]\nkind = "gauge"\n' for name in CHANNELS)
    return make_store(tmp_path_factory.mktemp("home"), text)


def assert_agrees(store, sent):
    decoded = decode(messages_of(store, *sent), store.settings)
    table = decoded.readings.append_column("t_us", [integers(decoded.readings["t"].fill_null(0))])
    rows = table.drop_columns("t").to_pylist()
    for position, payload in enumerate(sent):
        mine = [(n, row) for n, row in enumerate(rows) if row["message"] == position]
        try:
            expected = compact.decode(payload)
        except WireError:
            assert position in decoded.refusals
            assert not mine
            continue
        for (number, row), reading in zip(mine, expected, strict=True):
            if number in decoded.flaws:
                assert is_explainable(reading)
                continue
            values = {c: row[c] for c in CHANNELS if row.get(c) is not None and row[c] == row[c]}
            timing = Timing.REPAIRED if row["time_repaired"] else Timing.GOOD
            sent_values = {channel.lower(): value for channel, value in reading.values.items()}
            assert Reading(row["device"], row["t_us"], values, timing) == reading._replace(
                values=sent_values
            )


def is_explainable(reading):
    odd = any(c not in CHANNELS or abs(value) >= 1e300 for c, value in reading.values.items())
    return odd or reading.timing == Timing.UNKNOWN


def test_it_agrees_on_the_published_vectors(roomy):
    assert_agrees(roomy, [bytes.fromhex(v["hex"]) for v in VECTORS["invalid"] + VECTORS["valid"]])


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.lists(payloads, min_size=1, max_size=4))
def test_it_agrees_on_any_batches_sound_or_damaged(roomy, sent):
    assert_agrees(roomy, sent)


def test_each_fault_costs_only_its_own_readings(store):
    t_us = MARCH_S * 10**6
    mixed = [
        Reading("pump-1", t_us, {"flow_lpm": 1.5}, Timing.REPAIRED),
        Reading("pump-2", t_us, {"flow_lpm": 2.5, "salinity": 9.0}),
        Reading("pump-3", t_us, {"flow_lpm": 3.5}, Timing.UNKNOWN),
        Reading("foreign", t_us, {"flow_lpm": 4.5}),
    ]
    sent = [compact.encode("a", mixed), compact.encode("b", mixed)[:-1], compact.encode("c", [])]
    first, cut_short, question = accept(store, messages_of(store, *sent))
    assert (first[:3], cut_short[:3]) == (("a", 1, 3), ("b", 0, 4))
    assert question.now == store.now().timestamp()
    stored = store.sql("select device, flow_lpm, time_repaired from readings order by 1")
    assert stored.to_numpy().tolist() == [["pump-1", 1.5, True], ["pump-2", 2.5, False]]
    (kept,) = store.sql("select payload from rejects where reason = 'time unknown'")["payload"]
    (reading,) = json.loads(bytes(kept))["readings"]
    assert reading == {"t": "unknown: the clock said 2025-03-01T00:00:00+00:00", "flow_lpm": 3.5}


def test_a_tiny_batch_that_unpacks_to_much_is_weighed_as_large():
    steady = compact.encode("b", [pump_readings(1)[0]] * 10_000)
    assert len(steady) < 100
    assert size_as_json(steady) > 1_000_000
