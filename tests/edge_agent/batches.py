"""Compact batches for tests: the published vectors, random ones, and random damage to them."""

import json
from pathlib import Path

from hypothesis import strategies as st

from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.layout import CODED_CHANNELS
from shamba_edge_agent.wire.reading import MAX_INTEGER, Reading, Timing

VECTORS = json.loads((Path(__file__).parents[2] / "edge_agent" / "test-vectors.json").read_text())

_values = st.one_of(
    st.integers(-5000, 5000).map(lambda n: n / 10),
    st.integers(1 - MAX_INTEGER, MAX_INTEGER - 1).map(float),
    st.floats(allow_nan=False, allow_infinity=False),
)
_times = st.integers(0, MAX_INTEGER - 1) | st.integers(0, 2**31).map(lambda s: s * 10**6)
reading_lists = st.lists(
    st.builds(
        Reading,
        st.sampled_from(["pump-1", "pampu/+/#", "水"]),
        _times,
        st.dictionaries(st.sampled_from([*CODED_CHANNELS[:2], "kwh"]), _values),
        st.sampled_from([Timing.GOOD, Timing.GOOD, *Timing]),
    ),
    max_size=12,
)


@st.composite
def damaged_payloads(draw):
    """A valid message with a few bytes changed, dropped or added."""
    payload = bytearray.fromhex(draw(st.sampled_from(VECTORS["valid"]))["hex"])
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(payload)))
        payload[at : at + draw(st.integers(0, 1))] = draw(st.binary(max_size=2))
    return bytes(payload)


payloads = damaged_payloads() | reading_lists.map(lambda readings: compact.encode("b", readings))


def vector_readings(vector):
    return [
        Reading(each["device"], each["t_us"], each["values"], Timing[each["timing"].upper()])
        for each in vector["readings"]
    ]
