import json
import re
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_edge_agent.wire import compact, health, layout, packing, receipts, topics
from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.health import Account, Health, SourceHealth
from shamba_edge_agent.wire.reading import Reading
from shamba_edge_agent.wire.receipts import Receipt
from tests.edge_agent.batches import VECTORS, damaged_payloads, reading_lists, vector_readings

quickly = settings(max_examples=100, deadline=None, derandomize=True)
DOCS = (Path(__file__).parents[2] / "docs" / "wire-format.md").read_text()
REPORT = Health(
    "1", "o", "good", 1, 0, 2, {"p": Account(6, 3, 2, 1)}, {"s": SourceHealth(1, "no answer")}
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@pytest.mark.parametrize("vector", VECTORS["valid"], ids=lambda vector: vector["name"])
def test_the_published_vectors_hold(vector):
    payload, readings = bytes.fromhex(vector["hex"]), vector_readings(vector)
    assert (layout.head(payload).id, compact.decode(payload)) == (vector["id"], readings)
    if not payload[0] & layout.DEFLATED:
        assert compact.encode(vector["id"], readings) == payload


@pytest.mark.parametrize("vector", VECTORS["invalid"], ids=lambda vector: vector["name"])
def test_the_published_faults_are_refused(vector):
    with pytest.raises(WireError, match=re.escape(vector["error"])):
        compact.decode(bytes.fromhex(vector["hex"]))


def test_the_manuals_examples_are_valid():
    worked = "".join(re.findall(r"^\| `([0-9a-f ]+)` \|", DOCS, re.MULTILINE))
    assert bytes.fromhex(worked).hex() == VECTORS["valid"][0]["hex"]
    (report,) = re.findall(r'```json\n(\{\s+"version".*?)```', DOCS, re.DOTALL)
    assert health.decode(report.encode()).devices["pump-17"].pending == 3


@quickly
@given(reading_lists)
def test_nothing_is_ever_rounded(readings):
    def by_series(reading):
        return reading.device, reading.timing

    decoded = compact.decode(compact.encode("b", readings))
    assert sorted(decoded, key=by_series) == sorted(readings, key=by_series)


@settings(quickly, max_examples=400)
@given(damaged_payloads())
def test_a_damaged_batch_is_refused_or_gives_valid_readings(payload):
    with suppress(WireError):
        readings = compact.decode(payload)
        assert len(compact.decode(compact.encode("b", readings))) == len(readings)


@pytest.mark.parametrize(
    ("payload", "limit"),
    [
        (
            b"\x81" + packing.name("b") + b"\1\1" + zlib.compress(bytes(20_000_000), 1),
            "decompress to",
        ),
        (compact.encode("b", [Reading("p", 0, {f"c{i}": 0 for i in range(65)})]), "64 channels"),
        (
            compact.encode("b", [Reading("p", 0, {f"c{i}": 0 for i in range(11)})] * 10_000),
            "100,000 values",
        ),
    ],
    ids=["size", "channels", "values"],
)
def test_a_batch_past_a_limit_is_refused_before_it_is_unpacked(payload, limit):
    with pytest.raises(WireError, match=limit):
        layout.parse(payload)
    assert layout.head(payload).id == "b"


def test_receipts_and_reports_come_back_as_they_were_sent():
    sent = [Receipt("a\n", 1, 0), Receipt("b", 0, 2, error="no"), Receipt("c", 0, 0, now=5)]
    assert receipts.decode(receipts.encode(sent)) == sent
    assert health.decode(health.encode(REPORT)) == REPORT


@quickly
@given(st.sampled_from(Receipt._fields), json_values)
def test_an_odd_receipt_is_refused_or_is_well_formed(key, value):
    with suppress(WireError):
        fields = {"id": "a", "stored": 1, "rejected": 0} | {key: value}
        (receipt,) = receipts.decode(json.dumps(fields).encode())
        assert receipts.decode(receipts.encode([receipt])) == [receipt]


@quickly
@given(st.sampled_from(Health._fields), json_values)
def test_an_odd_report_is_refused_or_is_well_formed(key, value):
    with suppress(WireError):
        report = health.decode(
            json.dumps(json.loads(health.encode(REPORT)) | {key: value}).encode()
        )
        assert health.decode(health.encode(report)) == report


@pytest.mark.parametrize("decode", [health.decode, receipts.decode])
@pytest.mark.parametrize("payload", [b"[" * 100_000, b"\xff", b"9" * 5000], ids=len)
def test_deep_or_garbled_json_is_refused(decode, payload):
    with pytest.raises(WireError):
        decode(payload)


def test_a_report_that_does_not_add_up_is_refused():
    with pytest.raises(WireError, match="sampled must equal"):
        health.decode(health.encode(REPORT._replace(devices={"p": Account(6, 3, 2, 0)})))


@pytest.mark.parametrize(
    "name", ["shamba/v1/+/ack", "shamba/v1/a/#", "shamba/v1/../ack", "a/b/c/d"]
)
def test_only_a_gateways_own_kind_of_topic_parses(name):
    assert topics.parse(name) is None
    assert topics.parse(topics.ack("gw-1")) == ("gw-1", "ack")
