"""The fast paths against the definition, under random lateness, corrections and duplicates."""

import tempfile
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_featurestore.readings import add_readings
from shamba_featurestore.snapshots import days_at, features_at, take
from shamba_featurestore.upkeep import compact
from shamba_featurestore.windows import window
from shamba_stream.day_keeper import DayKeeper
from tests.featurestore.snapshots.farm import NAIROBI, asks, assign, march
from tests.support.homes import TestClock, make_store

SETTINGS = """
slot_minutes = 360
min_coverage = 0.5
report_every_minutes = {a = 360, b = 180}
[channels.flow_lpm]
[channels.litres]
kind = "%s"
"""
CHANNELS = ("flow_lpm", "litres")


def random_uploads(random):
    """Draw from so few times and values that repeats, corrections and ties are common."""
    uploads = []
    for _ in range(4):
        rows = {}
        for _ in range(30):
            t = march(1, 6 * int(random.integers(20)))
            known_at = t + timedelta(hours=int(random.choice([0, 0, 1, 7, 20, 50, 100])))
            values = {name: random.choice([1.0, 2.0, 5.0, None]) for name in CHANNELS}
            device = str(random.choice(["a", "b"]))
            if any(values.values()):
                rows[device, t] = {"device": device, "t": t, "known_at": known_at, **values}
        uploads.append(list(rows.values()))
    return uploads


def days_by_a_loop(store, uploads, moment):
    """Window what was known, where the value that first arrived last wins; keep the closed days."""
    arrivals = defaultdict(dict)
    for order, upload in enumerate(uploads):
        for row in upload:
            for name in CHANNELS:
                if row["known_at"] < moment and row[name] is not None:
                    seen, arrival = (
                        arrivals[row["device"], row["t"], name],
                        (row["known_at"], order),
                    )
                    seen[row[name]] = min(seen.get(row[name], arrival), arrival)
    readings = defaultdict(dict)
    for (device, t, name), seen in arrivals.items():
        readings[device, t][name] = max(seen, key=seen.get)
    schema = {"device": pa.string(), "t": pa.timestamp("us", "UTC")}
    rows = [{"device": device, "t": t, **values} for (device, t), values in readings.items()]
    schema = pa.schema(schema | dict.fromkeys(CHANNELS, pa.float64()))
    days = window(pa.Table.from_pylist(rows, schema), store.settings)

    today = (moment - timedelta(hours=2)).astimezone(NAIROBI).date()
    keys = days.table.select(["device", "day"]).to_pylist()
    closed = [
        key["day"] < today
        or any(k["device"] == key["device"] and k["day"] > key["day"] for k in keys)
        for key in keys
    ]
    days = days.filter(np.array(closed, bool))
    return days.table.drop_columns(["first_known_at", "known_at"]), days.tensor


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from(["amount", "counter"]))
def test_every_way_of_asking_equals_a_plain_loop(seed, kind):
    random = np.random.default_rng(seed)
    uploads = random_uploads(random)
    moments = [march(2, int(hour)) for hour in random.integers(0, 200, 5)]
    moments += [march(int(random.integers(2, 7)), 1)]
    with tempfile.TemporaryDirectory() as home:
        store = make_store(Path(home), SETTINGS % kind, TestClock(march(20)))
        for device in "ab":
            assign(store, device, "c")
        for number, upload in enumerate(uploads):
            add_readings(store, pa.Table.from_pylist(upload))
            if random.random() < 0.75:
                DayKeeper(store).refresh()
            if number == 2:
                early = store.snapshots.create("early", moments[0]).manifest
        if random.random() < 0.5:
            compact(store)

        expected = [days_by_a_loop(store, uploads, moment) for moment in moments]
        check_snapshot(take(store, moments[-1]), *expected[-1])
        check_requests(store, moments, expected)
        check_latest_days(store, moments, expected)
        rebuilt = store.snapshots.rebuild("early")
        assert rebuilt.manifest.digests == early.digests
        check_snapshot(rebuilt, *days_by_a_loop(store, uploads[:3], moments[0]))


def check_snapshot(snapshot, table, tensor):
    days = snapshot.days()
    assert days.table.select(table.column_names).to_pylist() == table.to_pylist()
    np.testing.assert_array_equal(days.tensor, tensor)


def check_requests(store, moments, expected):
    requests = asks(*(("c", moment) for moment in moments))
    days, features = take(store, requests=requests).days(), features_at(store, requests)
    for number, (moment, (table, tensor)) in enumerate(zip(moments, expected, strict=True)):
        mine = days.filter(days.table["request"].to_numpy() == number)
        assert mine.table.select(table.column_names).to_pylist() == table.to_pylist()
        np.testing.assert_array_equal(mine.tensor, tensor)

        week = [
            row["litres_total"]
            for row in table.to_pylist()
            if row["coverage"] >= 0.5 and (moment.date() - row["day"]).days <= 7
        ]
        totals = [total for total in week if total is not None]
        assert features["days_7d"][number].as_py() == len(week)
        mean = pytest.approx(np.mean(totals)) if totals else None
        assert features["litres_total_7d"][number].as_py() == mean


def check_latest_days(store, moments, expected):
    requests = asks(*((device, moment) for moment in moments for device in "ab"), key="device")
    names = expected[0][0].column_names
    wanted = []
    for table, _ in expected:
        for device in "ab":
            rows = [row for row in table.to_pylist() if row["device"] == device]
            wanted.append(rows[-1] if rows else dict.fromkeys(names) | {"device": device})
    assert days_at(store, requests).select(names).to_pylist() == wanted
