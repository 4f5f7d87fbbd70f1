"""The window function, against pandas and against days worked out by hand."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import catalogue, window
from tests.support.homes import steady

MIDNIGHT = "2026-03-01T00:00+03:00"
PUMP = Settings()
METER = Settings(channels={"total": {"kind": "counter"}})


def one_day(readings, settings=PUMP):
    (day,) = window(readings, settings).table.to_pylist()
    return day


def column(readings, name, settings):
    return window(readings, settings).table[name].to_pylist()


@given(
    seed=st.integers(0, 2**32 - 1),
    count=st.integers(1, 400),
    zone=st.sampled_from(["Africa/Nairobi", "Europe/Zurich", "Asia/Kathmandu", "America/Havana"]),
    start=st.sampled_from(["2026-03-07", "2026-03-28", "2026-10-24", "2026-10-31"]),
    slot_minutes=st.sampled_from([15, 60, 1440]),
)
def test_days_equal_a_pandas_groupby(seed, count, zone, start, slot_minutes):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "device": random.choice(["a", "b", "é"], count),
            "t": pd.Timestamp(start, tz="UTC")
            + pd.to_timedelta(random.integers(0, 3 * 86400, count), "s"),
            "level": np.where(random.random(count) < 0.3, np.nan, random.normal(size=count)),
            "used": np.where(random.random(count) < 0.3, np.nan, random.random(count)),
        }
    ).drop_duplicates(["device", "t"])
    channels = {"level": {"kind": "gauge"}, "used": {"kind": "amount"}}
    settings = Settings(timezone=zone, slot_minutes=slot_minutes, channels=channels)
    table = pa.Table.from_pandas(frame)
    days = window(table.set_column(1, "t", table["t"].cast(pa.timestamp("us", "UTC"))), settings)

    local = frame["t"].dt.tz_convert(zone)
    slot = (local.dt.hour * 60 + local.dt.minute) // slot_minutes
    frame = frame.assign(day=local.dt.date, slot=slot)
    by_day, by_slot = (frame.groupby(["device", "day", *more]) for more in ([], ["slot"]))
    ours = days.table.to_pandas().set_index(["device", "day"])
    assert ours["n_readings"].to_dict() == by_day.size().to_dict()
    np.testing.assert_allclose(ours["used_total"], by_day["used"].sum(min_count=1))
    slots = {"level": by_slot["level"].mean(), "used": by_slot["used"].sum(min_count=1)}
    for position, (name, per_slot) in enumerate(slots.items()):
        for statistic in ("mean", "min", "max"):
            np.testing.assert_allclose(ours[f"{name}_{statistic}"], by_day[name].agg(statistic))
        np.testing.assert_allclose(ours[f"{name}_std"], by_day[name].std(ddof=0), atol=1e-12)
        expected = per_slot.unstack().reindex(columns=range(settings.slots))
        np.testing.assert_allclose(days.tensor[:, position], expected, rtol=1e-6)
        np.testing.assert_allclose(ours[f"{name}_p90"], expected.quantile(0.9, axis=1))


def test_a_day_does_not_depend_on_the_order_or_company_of_its_readings():
    random = np.random.default_rng(0)
    values = {name: list(random.integers(0, 2, 500) * 1.0) for name in PUMP.channels}
    alone = steady("b", MIDNIGHT, 500, **values)
    together = pa.concat_tables([alone, steady("a", MIDNIGHT, 500, 7, **values)])
    shuffled = window(together.take(random.permutation(1000)), PUMP)
    expected = window(alone, PUMP)
    assert shuffled.table[-len(expected) :] == expected.table
    np.testing.assert_array_equal(shuffled.tensor[-len(expected) :], expected.tensor)


def test_a_pumping_day_worked_out_by_hand():
    flow, power, soil = [0.0] * 96, [0.0] * 96, [20.0] * 96
    flow[32:36], flow[60:62] = [20.0] * 4, [10.0] * 2  # 08:00 to 09:00, and 15:00 to 15:30
    power[32:36], power[60:63] = [400.0] * 4, [200.0] * 3  # The last step draws power dry.
    soil[36:], soil[88:] = [23.0] * 60, [28.0] * 8  # Watered at 09:00, rained on at 22:00.
    day = one_day(steady("p", MIDNIGHT, 96, flow_lpm=flow, power_w=power, soil_moisture_pct=soil))
    expected = {
        "pumped_l": 1500,
        "run_minutes": 90,
        "starts": 2,
        "longest_run_minutes": 60,
        "first_run_hour": 8,
        "last_run_hour": 15.25,
        "morning_share": 0.8,
        "afternoon_share": 0.2,
        "energy_used_wh": 550,
        "dry_run_minutes": 15,
        "soil_change": 8,
        "soil_change_pumping": 3,
        "soil_change_idle": 5,
        "soil_response": 2,
        "coverage": 1,
        "n_gaps": 0,
    }
    assert {name: day[name] for name in expected} == pytest.approx(expected)


def test_an_idle_pump_is_zero_and_a_silent_sensor_is_missing():
    idle = one_day(steady("p", MIDNIGHT, 96, flow_lpm=0.0))
    silent = one_day(steady("p", MIDNIGHT, 96, panel_v=30.0))
    for name in ("flow_lpm_mean", "pumped_l", "run_minutes", "starts", "longest_run_minutes"):
        assert (idle[name], silent[name]) == (0, None)


@pytest.mark.parametrize("every_minutes", [1, 5, 15, 60])
def test_coverage_is_the_share_of_expected_readings_at_any_pace(every_minutes):
    count = 1440 // every_minutes
    full = steady("p", MIDNIGHT, count, every_minutes, flow_lpm=1.0)
    assert one_day(full)["coverage"] == 1
    assert one_day(full[: count // 2])["coverage"] == 0.5
    assert one_day(full.filter(np.arange(count) % 4 != 1))["coverage"] == 0.75


def test_jitter_and_bursts_do_not_lower_coverage():
    regular = steady("p", MIDNIGHT, 96, flow_lpm=1.0)
    jitter = np.random.default_rng(0).integers(0, 20_000_000, 96).astype("timedelta64[us]")
    times = pa.array(regular["t"].to_numpy() + jitter, regular["t"].type)
    burst = steady("p", "2026-03-01T09:00:10+03:00", 300, 1 / 3, flow_lpm=1.0)
    assert one_day(regular.set_column(1, "t", times))["coverage"] == 1
    assert one_day(pa.concat_tables([regular, burst]))["coverage"] == pytest.approx(1, abs=0.01)


def test_a_slow_device_is_thin_unless_its_pace_is_declared():
    readings = steady("probe-1", MIDNIGHT, 4, 360, soil_moisture_pct=20.0)
    assert one_day(readings)["coverage"] == pytest.approx(4 / 24)
    assert one_day(readings, Settings(report_every_minutes={"probe-*": 360}))["coverage"] == 1


@pytest.mark.parametrize(("day", "hours"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 25)])
def test_short_and_long_days_keep_every_reading_once(day, hours):
    settings = Settings(timezone="Europe/Zurich", channels={"kwh": {"kind": "amount"}})
    start = datetime(day.year, day.month, day.day - 2, 12, tzinfo=UTC)
    days = window(steady("m", start, 4 * 96, kwh=1.0), settings)
    row = days.table["day"].to_pylist().index(day)
    found = days.table.to_pylist()[row]
    assert (found["n_readings"], found["kwh_total"], found["coverage"]) == (hours * 4, hours * 4, 1)
    assert np.nansum(days.tensor) == 4 * 96
    assert days.mask[row].sum() == min(hours, 24) * 4


def test_a_counter_loses_nothing_over_midnight():
    readings = steady("m", MIDNIGHT, 72, 60, total=[1000.0 + 10 * hour for hour in range(72)])
    assert column(readings, "total_total", METER) == [230, 240, 240]


@pytest.mark.parametrize(
    ("totals", "used"),
    [
        ([500, 510, 520, 530, 540, 4, 14], 54),  # Reset, then 4 were used.
        ([500, 510, 520, 530, 540, 300, 310], 50),  # Replaced by a meter that shows less,
        ([500, 510, 520, 530, 540, 90_000, 90_010], 50),  # or more.
    ],
)
def test_a_reset_or_replaced_counter_makes_no_spike(totals, used):
    day = one_day(steady("m", MIDNIGHT, 7, total=list(map(float, totals))), METER)
    assert (day["total_total"], day["total_max"], day["total_resets"]) == (used, 10, 1)


def test_the_catalogue_describes_every_feature_and_keeps_locks_from_models():
    features = catalogue(PUMP)
    columns = window(steady("p", MIDNIGHT, 2, flow_lpm=1.0), PUMP).table.column_names
    assert [feature.name for feature in features] == columns[-len(features) :]
    inputs = [feature for feature in features if feature.model_input]
    assert len(inputs) >= 36
    assert not {feature.channel for feature in inputs} & {"locked", "fault", None}


def test_channels_whose_features_would_share_a_name_are_refused():
    channels = {"flow_lpm": {}, "morning": {"kind": "state"}}
    with pytest.raises(ShambaError, match="morning_share"):
        catalogue(Settings(channels=channels))
