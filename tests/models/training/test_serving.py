import subprocess
import sys
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from shamba_featurestore.days import read_days
from shamba_featurestore.imports import import_assignments, import_loans, import_payments
from shamba_featurestore.readings import add_readings
from shamba_models.aggregation.stage import Stage, Term
from shamba_models.serving import DayModel
from shamba_stream.day_keeper import DayKeeper
from tests.models.training.homes import score_everyone
from tests.support.homes import steady
from tests.support.models import simple_model

UNPAID = Term(source="payments", kind="number", fields=("days_unpaid",), high=100, scale=10)
WITH_PAYMENTS = Stage(intercept=-3, slope=1, terms=[UNPAID], weights=[1], covariance=[[0] * 3] * 3)


def pump(store, device, days, customer=None, first=1, **channels):
    add_readings(store, steady(device, f"2026-05-{first:02}T00:00+03:00", 96 * days, **channels))
    import_assignments(store, pa.table({"device": [device], "customer": [customer or device]}))
    DayKeeper(store).refresh()


def lend(store, customer):
    terms = {
        "kind": ["paygo"],
        "start": [date(2026, 5, 1)],
        "financed": [36000],
        "instalment": [100],
    }
    import_loans(store, pa.table({"loan": [customer], "customer": [customer], **terms}))


def pay(store, customer, day, amount):
    paid = {"paid_at": [datetime(2026, 5, day, 6, tzinfo=UTC)], "amount": [amount]}
    import_payments(store, pa.table({"receipt": [f"{customer}{day}"], "loan": [customer], **paid}))


def serve(store, **manifest):
    return DayModel(simple_model(store, **manifest), store.settings)


def test_locked_broken_and_thin_days_do_not_count(store):
    pump(store, "a", 1, flow_lpm=5, locked=0, fault=[1] * 10 + [0] * 86)
    pump(store, "b", 1, flow_lpm=5, locked=[1] + [0] * 95)
    pump(store, "c", 1, flow_lpm=5, fault=1)
    add_readings(store, steady("d", "2026-05-01T00:00+03:00", 20, flow_lpm=5))
    DayKeeper(store).refresh()
    assert serve(store).usable(read_days(store)).tolist() == [True, False, False, False]


def test_little_evidence_stays_near_the_base_rate_with_a_wide_interval(store):
    pump(store, "new", 1, flow_lpm=0)
    pump(store, "old", 25, flow_lpm=0)
    scores = score_everyone(store, serve(store))
    new, old = scores["new"], scores["old"]
    assert 0.05 < new["probability"] < 0.065 < 0.12 < old["probability"]
    assert new["high"] / new["low"] > old["high"] / old["low"] > 1


def test_two_pumps_make_one_score_and_their_shared_dates_count_once(store):
    pump(store, "idle", 8, "both", flow_lpm=0)
    pump(store, "busy", 8, "both", flow_lpm=10)
    (score,) = score_everyone(store, serve(store)).values()
    assert (score["days_used"], score["last_day"]) == (8, date(2026, 5, 8))
    assert score["probability"] == pytest.approx(0.05)


def test_reasons_follow_the_inputs(store):
    pump(store, "idle", 8, flow_lpm=0)
    pump(store, "busy", 8, flow_lpm=10)
    pump(store, "usual", 8, flow_lpm=5)
    scores = score_everyone(store, serve(store))
    assert {name: [reason["text"] for reason in s["reasons"]] for name, s in scores.items()} == {
        "idle": ["The amount of pumping raises the risk"],
        "busy": ["The amount of pumping lowers the risk"],
        "usual": [],
    }


def test_silence_moves_no_probability_but_unpaid_use_and_a_payment_do(store, clock):
    for customer in ("silent", "other"):
        pump(store, customer, 10, flow_lpm=5, locked=0)
        lend(store, customer)
        pay(store, customer, 1, 800)
    pay(store, "other", 10, 5000)
    model = serve(store, stage=WITH_PAYMENTS)
    before = score_everyone(store, model)["silent"]
    assert before["reasons"][0]["text"] == "Payment history raises the risk"

    pay(store, "other", 25, 100)
    clock.advance(days=30)
    assert score_everyone(store, model)["silent"] == before

    pump(store, "silent", 5, first=11, flow_lpm=5, locked=0)
    assert score_everyone(store, model)["silent"]["probability"] > before["probability"]
    pay(store, "silent", 26, 3000)
    assert score_everyone(store, model)["silent"]["probability"] < before["probability"]


def test_the_book_says_which_days_were_locked_only_where_the_device_does_not(store):
    pump(store, "mute", 20, flow_lpm=5)
    pump(store, "tells", 20, flow_lpm=5, locked=0)
    for customer in ("mute", "tells"):
        lend(store, customer)
        pay(store, customer, 1, 800)
    model = serve(store)
    # Until a later statement comes, nobody can tell unpaid from not yet imported.
    assert score_everyone(store, model)["mute"]["days_used"] == 20
    pay(store, "tells", 25, 100)
    scores = score_everyone(store, model)
    assert (scores["mute"]["days_used"], scores["tells"]["days_used"]) == (8, 20)


def test_serving_imports_no_training_library():
    heavy = "{'torch', 'sklearn', 'lightgbm', 'matplotlib'}"
    code = f"import sys, shamba_models.registry.card; sys.exit(len({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
