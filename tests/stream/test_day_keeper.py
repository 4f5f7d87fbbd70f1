"""Days close, are revised, and come out the same whatever befalls the keeper."""

import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_featurestore import upkeep
from shamba_featurestore.days import days_table, open_day, read_days
from shamba_featurestore.readings import add_readings, read_readings
from shamba_featurestore.windows import window
from shamba_stream import day_keeper
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store, steady

TODAY = "2026-06-01T00:00+03:00"
METER = '[channels.total]\nkind = "counter"\n[channels.level]\n'


def days(store, columns="device, day, n_readings"):
    DayKeeper(store).refresh()
    rows = store.arrow(f"select {columns} from device_days order by device, day").to_pylist()
    return [tuple(row.values()) for row in rows]


def assert_equals_a_recompute(store):
    stored, expected = read_days(store), window(read_readings(store), store.settings)
    assert stored.table == expected.table
    np.testing.assert_array_equal(stored.tensor, expected.tensor)


def test_a_device_silent_at_noon_has_its_day_closed_by_the_clock(store, clock):
    keeper = DayKeeper(store)
    add_readings(store, steady("p", TODAY, 48, flow_lpm=2.0))
    clock.now = datetime.fromisoformat("2026-06-02T01:59:59+03:00")
    assert keeper.refresh() == 0
    clock.advance(seconds=1)
    assert keeper.refresh() == 1
    clock.advance(days=5)
    assert days(store, "day, coverage, flow_lpm_mean") == [(date(2026, 6, 1), 0.5, 2)]


def test_today_is_live_and_closes_when_its_own_device_reports_tomorrow(store, clock):
    for device in "pq":
        add_readings(store, steady(device, TODAY, 48, flow_lpm=2.0))
    assert (days(store), open_day(store, "p").table["n_readings"].to_pylist()) == ([], [48])
    clock.now = datetime.fromisoformat("2026-06-02T00:10+03:00")
    add_readings(store, steady("p", clock.now, 1, flow_lpm=2.0))
    assert days(store) == [("p", date(2026, 6, 1), 48)]


def test_a_device_that_says_it_is_2036_closes_and_loses_nothing_of_the_others(store):
    add_readings(store, steady("q", TODAY, 4, flow_lpm=2.0))
    add_readings(store, steady("p", "2036-01-01T00:00Z", 4, flow_lpm=2.0))
    add_readings(store, steady("q", "2026-05-01T00:00+03:00", 4, flow_lpm=2.0))
    assert days(store) == [("q", date(2026, 5, 1), 4)]
    assert store.sql("from rejects")["device"].tolist() == ["p"] * 4


def test_late_readings_revise_their_day_and_the_earlier_revision_stays(store, clock):
    add_readings(store, steady("p", "2026-05-30T00:00+03:00", 48, flow_lpm=2.0))
    days(store)
    version = days_table(store).version()
    clock.advance(days=21)
    add_readings(store, steady("p", "2026-05-30T12:00+03:00", 48, flow_lpm=4.0))
    assert days(store, "coverage, flow_lpm_mean") == [(1, 3)]
    assert sorted(store.sql("from day_history")["coverage"]) == [0.5, 1]
    assert read_days(store, version=version).table["coverage"].to_pylist() == [0.5]


@pytest.mark.parametrize("host_zone", ["UTC", "America/Los_Angeles", "Pacific/Kiritimati"])
def test_midnight_is_the_homes_whatever_the_hosts_zone(store, monkeypatch, host_zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", host_zone)
        time.tzset()
        add_readings(store, steady("p", "2026-05-01T23:59+03:00", 2, 2, flow_lpm=1.0))
        found = days(store)
    time.tzset()
    assert found == [("p", date(2026, 5, 1), 1), ("p", date(2026, 5, 2), 1)]


def test_a_restart_windows_nothing_again(store):
    add_readings(store, steady("p", "2026-05-29T00:00+03:00", 330, flow_lpm=1.0))
    assert [DayKeeper(store).refresh() for _ in range(2)] == [3, 0]


def test_a_clock_that_jumps_ahead_and_back_leaves_today_open(store, clock):
    keeper = DayKeeper(store)
    add_readings(store, steady("p", "2026-05-01T00:00+03:00", 1, flow_lpm=1.0))
    clock.advance(days=3650)
    keeper.refresh()
    clock.advance(days=-3650)
    add_readings(store, steady("p", TODAY, 4, flow_lpm=1.0))
    assert keeper.refresh() == 0
    clock.advance(days=1)
    assert keeper.refresh() == 1


def test_a_keeper_that_dies_between_commits_skips_nothing(store, monkeypatch):
    monkeypatch.setattr(day_keeper, "_CHUNK_READINGS", 300)
    add_readings(store, steady("p", "2026-05-01T00:00+03:00", 960, flow_lpm=1.0))

    def die(done, total):
        assert done < total
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        DayKeeper(store).refresh(progress=die)
    assert len(days(store)) == 10
    assert_equals_a_recompute(store)


uploads = st.tuples(
    st.sampled_from("pq"), st.integers(0, 70), st.integers(1, 30), st.integers(0, 3)
)
steps = uploads | st.sampled_from(["wait", "first", "second", "restart", "compact"])


@settings(max_examples=15)
@given(st.lists(steps, min_size=6, max_size=20))
def test_two_keepers_under_any_history_equal_one_recompute(history):
    with tempfile.TemporaryDirectory() as folder:
        clock = TestClock(datetime(2026, 6, 1, 20, tzinfo=UTC))
        store = make_store(Path(folder), METER, clock)
        keepers = {"first": DayKeeper(store), "second": DayKeeper(store)}
        for step in history:
            match step:
                case (device, hours_ago, count, level):
                    start = clock.now - timedelta(hours=hours_ago + count - 1)
                    totals = [start.timestamp() / 3600 + n for n in range(count)]
                    readings = steady(device, start, count, 60, total=totals, level=float(level))
                    add_readings(
                        store, readings.append_column("known_at", pa.repeat(clock.now, count))
                    )
                case "wait":
                    clock.advance(hours=2)
                case "restart":
                    keepers["first"] = DayKeeper(store)
                case "compact":
                    upkeep.compact(store)
                case name:
                    keepers[name].refresh()
        clock.advance(days=2)
        keepers["first"].refresh()
        assert_equals_a_recompute(store)
