from dataclasses import replace
from datetime import date
from itertools import islice

import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shamba_deploy.simulator import Fleet, Scenario
from shamba_featurestore.errors import ShambaError

GAUGES = ["flow_lpm", "power_w", "panel_v", "soil_moisture_pct", "soil_temp_c"]
NO_SIGNAL = {"level_signal": 0, "timing_signal": 0, "payment_signal": 0, "survey_signal": 0}


def with_local_time(readings):
    frame = readings.to_pandas().drop_duplicates(["device", "t"])
    local = frame.t.dt.tz_convert("Africa/Nairobi").dt.tz_localize(None)
    return frame.assign(day=local.dt.normalize(), hour=local.dt.hour + local.dt.minute / 60)


@pytest.fixture(scope="module")
def fleet():
    return Fleet(Scenario(customers=100, days=130, interval_minutes=60))


@pytest.fixture(scope="module")
def readings(fleet):
    return with_local_time(fleet.readings())


def test_a_seed_gives_the_same_fleet_and_another_seed_another():
    scenario = Scenario(customers=10, days=3)
    assert Fleet(scenario).readings() == Fleet(scenario).readings()
    assert Fleet(scenario).payments() == Fleet(scenario).payments()
    assert Fleet(scenario).readings() != Fleet(replace(scenario, seed=1)).readings()


def test_any_range_of_days_agrees_with_the_whole():
    fleet = Fleet(Scenario(customers=10, days=10))
    parts = [fleet.readings(0, 4), fleet.readings(4, 12), fleet.readings(12, 15)]
    assert pa.concat_tables(parts) == fleet.readings(0, 15)
    assert pa.concat_tables([fleet.payments(), fleet.payments(10, 40)]) == fleet.payments(stop=40)


def test_a_days_arrivals_are_the_readings_known_on_that_day(fleet):
    everything = fleet.readings(0, 60).to_pandas()
    backlog = 0
    for day, arrived in enumerate(islice(fleet.arrivals(50), 10), start=50):
        begins, ends = fleet.scenario.midnight(day), fleet.scenario.midnight(day + 1)
        expected = everything[(everything.known_at >= begins) & (everything.known_at < ends)]
        pd.testing.assert_frame_equal(arrived.to_pandas(), expected.reset_index(drop=True))
        backlog += (expected.t < begins - pd.Timedelta(days=1)).sum()
    assert backlog > 0


def test_readings_have_the_faults_of_the_field(fleet, readings):
    assert 0 < 1 - len(readings) / len(fleet.readings()) < 0.02
    assert 0 < (readings.known_at - readings.t > pd.Timedelta(days=1)).mean() < 0.2
    assert 0 < readings.soil_moisture_pct.isna().mean() < 0.1
    assert readings.fault.any()
    assert not readings[readings.fault == 1].flow_lpm.any()


def test_pumps_run_only_by_day_and_the_soil_responds(readings):
    assert readings[readings.flow_lpm > 0].hour.between(6.5, 18.5).all()
    days = readings.groupby(["device", "day"]).agg(
        pumped=("flow_lpm", "any"),
        first=("soil_moisture_pct", "first"),
        last=("soil_moisture_pct", "last"),
    )
    change = (days["last"] - days["first"]).groupby(days.pumped).mean()
    assert change[False] < 0 < change[True]


def test_the_long_rains_stop_pumping(readings):
    unlocked = readings[readings.locked == 0]
    by_month = unlocked.groupby(unlocked.day.dt.month).flow_lpm.mean()
    assert by_month[4] < 0.7 * by_month[2]


def test_a_pump_is_locked_exactly_when_its_days_have_run_out(fleet, readings):
    loans = fleet.loans().to_pandas().set_index("loan")
    paid_days = set()
    for loan, payments in fleet.payments().to_pandas().groupby("loan"):
        until = date.min.toordinal()
        for payment in payments.itertuples():
            begins = max(until, payment.paid_at.tz_convert("Africa/Nairobi").toordinal())
            until = begins + int(payment.amount / loans.instalment[loan])
            paid_days |= {(loan.replace("loan", "pump"), day) for day in range(begins, until)}
    locked = readings.groupby(["device", "day"]).locked.max()
    assert [(device, day.toordinal()) not in paid_days for device, day in locked.index] == list(
        locked == 1
    )
    assert 0.02 < locked.mean() < 0.25
    assert not readings[readings.locked == 1].flow_lpm.any()


def test_about_one_in_twenty_defaults_and_some_questions_go_unanswered():
    fleet = Fleet(Scenario(customers=1000))
    assert 0.045 <= fleet.labels().to_pandas().label.mean() <= 0.055
    customers = fleet.customers().to_pandas()
    assert 0.05 < customers.water_source.isna().mean() < 0.3
    assert customers.name.str.startswith("Simulated").all()


def held_out_aucs(**signals):
    """Say how well default is told by daily totals and spreads, and by the hour of pumping."""
    scenario = Scenario(customers=900, days=20, interval_minutes=60, default_rate=0.4)
    fleet = Fleet(replace(scenario, **NO_SIGNAL | signals))
    readings = with_local_time(fleet.readings()).query("locked == 0")
    days = readings.groupby(["device", "day"])[GAUGES].agg(["mean", "std", "min", "max"])
    totals = days.groupby("device").mean()
    timing = readings[readings.flow_lpm > 0].groupby("device")[["hour"]].mean()
    labels = pd.Series(fleet.labels()["label"].to_numpy(), fleet.devices.to_pylist())

    def auc(features):
        model = make_pipeline(StandardScaler(), LogisticRegression())
        x, y = features.fillna(features.mean()).to_numpy(), labels[features.index]
        return roc_auc_score(y, cross_val_predict(model, x, y, method="decision_function"))

    return auc(totals), auc(timing)


def test_the_timing_signal_is_missed_by_totals_and_spreads():
    totals, timing = held_out_aucs(timing_signal=3)
    assert timing > 0.8
    assert totals < 0.57


def test_the_level_signal_shows_in_totals_and_not_in_timing():
    totals, timing = held_out_aucs(level_signal=3)
    assert totals > 0.7
    assert timing < 0.57


def test_with_the_signals_off_farming_says_nothing():
    assert max(held_out_aucs()) < 0.57


@pytest.mark.parametrize("wrong", [{"customers": 0}, {"interval_minutes": 7}, {"default_rate": 2}])
def test_a_scenario_that_makes_no_sense_is_refused(wrong):
    with pytest.raises(ShambaError, match="Choose"):
        Scenario(**wrong)
