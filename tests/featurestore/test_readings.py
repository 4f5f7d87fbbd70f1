"""Which value stands when a reading comes more than once, and what is set aside."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_featurestore import upkeep
from shamba_featurestore.readings import add_readings, read_readings, readings_table
from tests.support.homes import TestClock, make_store, steady

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
CHANNELS = ("flow_lpm", "power_w")


def send(store, clock, correct=False, **values):
    clock.advance(minutes=1)
    add_readings(store, steady("p", NOON, 1, known_at=clock.now, **values), correct=correct)


def flow(store):
    (row,) = store.arrow("from readings").to_pylist()
    return row["flow_lpm"]


def test_a_replay_never_undoes_a_correction(store, clock):
    for value in (10.0, 12.0, 10.0):
        send(store, clock, flow_lpm=value)
    assert flow(store) == 12
    assert len(store.arrow("from reading_history")) == 3


def test_only_a_correction_restores_an_earlier_value(store, clock):
    send(store, clock, flow_lpm=10.0)
    send(store, clock, flow_lpm=12.0)
    send(store, clock, flow_lpm=10.0, correct=True)
    send(store, clock, flow_lpm=12.0)
    assert flow(store) == 10


def test_channels_that_come_apart_make_one_reading(store, clock):
    send(store, clock, flow_lpm=10.0)
    send(store, clock, power_w=300.0)
    assert store.arrow("select flow_lpm, power_w from readings").to_pylist() == [
        {"flow_lpm": 10, "power_w": 300}
    ]


values = st.sampled_from([1.0, 2.0, 3.0])
sent = st.tuples(st.integers(0, 2), st.integers(0, 3), values, st.none() | values)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.lists(sent, min_size=1, max_size=4), st.booleans()), max_size=5))
def test_values_equal_a_plain_loop_before_and_after_compaction(commits):
    with tempfile.TemporaryDirectory() as folder:
        store = make_store(Path(folder), clock=TestClock())
        arrivals = {}
        for number, (rows, correct) in enumerate(commits):
            times = [NOON + timedelta(minutes=row[0]) for row in rows]
            known = [NOON + timedelta(days=row[1]) for row in rows]
            columns = {name: [row[2 + n] for row in rows] for n, name in enumerate(CHANNELS)}
            table = pa.table({"device": ["p"] * len(rows), "t": times, "known_at": known} | columns)
            add_readings(store, table, correct=correct)
            for name, column in columns.items():
                for t, known_at, value in zip(times, known, column, strict=True):
                    if value is not None:
                        seen = arrivals.setdefault((t, name), {}).setdefault(value, [])
                        seen.append(((known_at, number), correct))

        def arrival(seen):
            return max((at for at, correct in seen if correct), default=min(at for at, _ in seen))

        expected = {
            key: max(options, key=lambda value: (arrival(options[value]), value))
            for key, options in arrivals.items()
        }
        for _ in range(2):
            for found in (read_readings(store), store.arrow("from readings")):
                cells = {(row["t"], n): row[n] for row in found.to_pylist() for n in CHANNELS}
                assert {key: value for key, value in cells.items() if value} == expected
                assert len(found) == len({t for t, _ in expected})
            upkeep.compact(store)


def test_compaction_folds_replays_and_changes_no_answer_about_the_past(store, clock):
    readings, table = steady("p", NOON, 50, flow_lpm=1.0), readings_table(store)
    versions = []
    for days_late in (5, 5, 9, 2):
        known_at = pa.repeat(NOON + timedelta(days=days_late), 50)
        add_readings(store, readings.append_column("known_at", known_at))
        versions.append(table.version())

    def answers():
        moments = [NOON + timedelta(days=days) for days in (1, 3, 6)]
        return [read_readings(store, as_of=m, version=v) for m in moments for v in versions]

    before = answers()
    upkeep.compact(store)
    assert answers() == before
    assert [len(answer) for answer in before[4:8]] == [0, 0, 0, 50]
    assert (len(table.read()), table.version()) == (100, versions[-1])


def test_history_without_arrival_times_is_known_when_it_happened(store, clock):
    add_readings(store, steady("p", NOON, 1, flow_lpm=1.0))
    (row,) = store.arrow("from reading_history").to_pylist()
    assert (row["known_at"], row["assumed"], row["stored_at"]) == (NOON, True, clock.now)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"flow_lpm": -1.0}, "-1 is below the minimum of 0"),
        ({"flow_lpm": float("inf")}, "above the maximum of 1000"),
        ({"locked": 2.0}, "a state is 0 or 1"),
    ],
)
def test_a_bad_value_is_set_aside_whole_and_its_neighbours_are_kept(store, bad, reason):
    added = add_readings(store, steady("p", NOON, 1, power_w=5.0, **bad))
    (reject,) = store.arrow("from rejects").to_pylist()
    assert (added.stored, added.rejected) == (0, 1)
    assert reason in reject["reason"]
    (kept,) = json.loads(reject["payload"])["readings"]
    assert (kept["power_w"], set(kept)) == (5, {"t", "power_w", *bad})
    (row,) = store.arrow("from readings").to_pylist()
    assert (row["power_w"], row["flow_lpm"], row["locked"]) == (5, None, None)


@pytest.mark.parametrize(
    ("device", "t", "reason"),
    [
        ("p", "2036-01-01T00:00Z", "in the future"),
        ("p", "2026-06-01T13:00:01Z", "in the future"),
        ("p", "1970-01-01T06:00Z", "the clock was not set"),
        ("", "2026-05-01T00:00Z", "no id"),
        ("p" * 129, "2026-05-01T00:00Z", "longer than 128"),
    ],
)
def test_a_reading_that_cannot_be_placed_is_set_aside(store, device, t, reason):
    fine = steady("q", "2026-06-01T13:00Z", 1, flow_lpm=1.0)
    add_readings(store, pa.concat_tables([steady(device, t, 1, flow_lpm=1.0), fine]))
    assert store.sql("from readings")["device"].tolist() == ["q"]
    assert reason in store.sql("from rejects")["reason"].item()
