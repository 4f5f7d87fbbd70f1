"""A score, its past, and its reasons."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from shamba_featurestore import imports
from shamba_featurestore.readings import add_readings
from shamba_featurestore.scores import SCORES
from shamba_models.aggregation.stage import Stage, sigmoid
from shamba_scoring.keys import create_key
from tests.scoring.api.clients import in_process
from tests.support.homes import steady
from tests.support.lender import DEVICES, FARMS, LOANS, Lender
from tests.support.models import simple_model
from tests.support.service import eventually


def pump(api, customer, first_day_ago, days, flow_lpm, **options):
    """Deliver whole days of a constant flow, and score them."""
    start = api.store.calendar.start_of(api.store.today() - timedelta(days=first_day_ago))
    readings = steady(DEVICES[customer], start, 24 * days, 60, flow_lpm=flow_lpm)
    add_readings(api.store, readings, **options)
    api.settle()


def everyone(api):
    scores = api.post("/scores", customers=[farm.customer for farm in FARMS])["scores"]
    return {score["customer"]: score for score in scores}


def test_a_score_says_how_far_it_can_be_trusted(shared):
    score = shared.about("fading")

    assert score["low"] < score["probability"] < score["high"]
    assert (score["status"], score["band"], score["trend"]) == ("ok", "high", "rising")
    assert (score["horizon_days"], score["model"], score["simulated"]) == (180, "simple-1", True)
    assert (score["last_day"], score["age_days"], score["days_used"]) == ("2026-05-31", 1, 28)
    assert shared.about("steady")["trend"] == "steady"


def test_every_way_to_a_score_gives_the_stored_one(shared):
    stored = shared.store.arrow("select customer, probability, status from scores").to_pylist()
    batch = everyone(shared)

    assert len(stored) == len(FARMS)
    for row in stored:
        short_cut = shared.about(row["customer"])
        assert row.items() <= short_cut.items()
        assert short_cut == shared.about(row["customer"], unused=1) == batch[row["customer"]]


def test_an_unknown_customer_is_named(shared):
    shared.send("GET", "/customers/nobody/score", status=404)
    assert shared.post("/scores", customers=["nobody", "new"])["unknown"] == ["nobody"]


def test_a_silent_customer_is_stale_and_a_new_one_has_no_probability(shared):
    silent, new = shared.about("silent"), shared.about("new")

    assert (silent["status"], silent["age_days"]) == ("stale", 30)
    assert silent["probability"] == pytest.approx(shared.about("steady")["probability"], abs=1e-3)
    assert (new["status"], new["days_used"]) == ("not_enough_data", 3)
    assert (new["probability"], new["band"], new["reasons"]) == (None, None, [])


def test_a_new_home_answers_and_then_follows_its_first_customer_and_model(store, clock):
    lender = Lender(store, clock, {"officer": create_key(store, "officer", "officer")})
    with in_process(lender) as api:
        for path in ("/customers", "/watchlist", "/devices", "/gateways", "/models", "/decisions"):
            assert api.get(path) == {"items": [], "total": 0, "next_offset": None}
        assert api.get("/portfolio")["total"]["par_30"] is None
        assert api.sheet("/watchlist.csv") == []
        assert [row["by"] for row in api.sheet("/portfolio.csv")] == ["total"]

        imports.import_assignments(store, pa.table({"device": ["d"], "customer": ["c"]}))
        assert api.about("c")["status"] == "no_model"
        assert api.about("c", "profile")["loans"] == []
        assert {day["condition"] for day in api.about("c", "activity")["days"]} == {"no_data"}
        assert api.about("c", "advice")["advice"]["verdict"] == "review"
        assert "credit train" in api.refusal(409, "/applications/score", fields={})

        simple_model(store)
        api.settle()
        assert api.about("c")["status"] == "not_enough_data"


def test_two_weeks_without_a_network_make_scores_stale_and_raise_none(api):
    api.clock.advance(days=1)  # The day on which the network failed closes.
    api.settle()
    before = everyone(api)

    for _ in range(2):
        api.clock.advance(days=7)
        api.settle()

    for customer, score in everyone(api).items():
        assert score["probability"] == before[customer]["probability"]
        assert score["status"] == ("not_enough_data" if customer == "new" else "stale")
        assert score["trend"] != "rising"
    eventually(lambda: "steady" in api.listed("/customers", condition="outage"))
    assert "steady" not in api.listed("/watchlist", segment="silent")

    pump(api, "steady", 14, 14, flow_lpm=7)
    assert api.about("steady")["status"] == "ok"


def test_reasons_follow_the_inputs_and_the_model_that_made_the_score(api):
    def effect(intercept):
        score = api.about("steady")
        (reason,) = score["reasons"]
        assert sigmoid(intercept + reason["effect"]) == pytest.approx(score["probability"], 1e-3)
        return reason["effect"], reason["text"]

    usual = -2.944439
    watering, text = effect(usual)
    assert watering < 0
    assert text.startswith("The amount of pumping lowers")

    pump(api, "steady", 28, 28, flow_lpm=1, correct=True)
    dry, text = effect(usual)
    assert dry > 1
    assert "raises" in text

    stage = Stage(intercept=-2, slope=1, covariance=[[0.05, 0], [0, 0.05]])
    simple_model(api.store, weight=0.5, stage=stage, topics=[{"text": "Thrift with water"}])
    api.settle()
    contrary, text = effect(-2)
    assert contrary == pytest.approx(-dry, abs=1e-3)
    assert text.startswith("Thrift with water lowers")


def test_each_past_score_reads_as_it_was_served_and_each_move_has_its_cause(api):
    served = {}

    def note():
        api.clock.advance(minutes=1)
        served[api.clock.now] = api.about("middling")
        api.clock.advance(minutes=1)

    note()
    api.clock.advance(days=2)
    api.settle()
    pump(api, "middling", 1, 1, flow_lpm=0)
    note()
    pump(api, "middling", 20, 10, flow_lpm=9, correct=True)
    note()
    simple_model(api.store, weight=-0.1)
    api.settle()
    note()
    api.clock.advance(days=10)
    api.settle()
    note()

    for moment, score in served.items():
        assert api.about("middling", at=moment.isoformat()) == score
    first, *_, last = served
    assert (served[first]["status"], served[last]["status"]) == ("ok", "stale")
    move = api.about("middling", "change", since=first.isoformat())
    causes = {cause["cause"]: cause["change"] for cause in move["causes"]}
    assert causes.keys() == {"new_days", "late_data", "model"}
    assert causes["new_days"] > 0 > causes["late_data"]
    assert sum(causes.values()) == pytest.approx(move["change"])
    assert move["change"] == served[last]["probability"] - served[first]["probability"]
    history = api.about("middling", "history", limit=3)
    assert [item["cause"] for item in history["items"]] == ["model", "late_data", "new_days"]
    assert history["next_offset"] == 3


def test_a_payment_that_moves_a_score_is_named(api):
    def pay(customer, days_ago):
        paid_at = api.clock.now - timedelta(days=days_ago)
        payment = {"receipt": customer, "loan": LOANS[customer], "paid_at": paid_at, "amount": 3000}
        imports.import_payments(api.store, pa.Table.from_pylist([payment]))
        api.settle()

    # These readings hold no lock state, so they count only once the book shows the days as paid.
    api.clock.advance(days=9)
    pay("steady", days_ago=0)
    pump(api, "late", 8, 8, flow_lpm=12)
    api.clock.advance(minutes=1)
    since = api.clock.now.isoformat()
    api.clock.advance(hours=1)

    pay("late", days_ago=12)

    (cause,) = api.about("late", "change", since=since)["causes"]
    assert (cause["text"], cause["change"] < 0) == ("A payment", True)


def test_moments_that_have_no_score_say_so(shared):
    assert shared.about("steady", at="2026-01-01T00:00Z")["status"] == "no_model"
    for moment in ("2027-01-01T00:00Z", "2026-05-01T00:00", "0001-01-01T00:00+14:00"):
        shared.send("GET", "/customers/steady/score", status=422, params={"at": moment})


def test_a_pass_of_the_scorer_that_changes_nobody_leaves_the_index_whole(api):
    before = everyone(api)
    api.store.table(SCORES).append(SCORES.schema.empty_table(), marks={"a pass": 1})
    api.settle()
    assert everyone(api) == before


def test_today_gives_the_open_day_and_when_a_device_was_last_seen(shared):
    today = shared.get(f"/devices/{DEVICES['steady']}/today")
    silent = shared.get(f"/devices/{DEVICES['silent']}/today")

    assert (today["day"], today["last_seen"]) == ("2026-06-01", "2026-06-01T12:00:00Z")
    assert (today["n_readings"], today["features"]["flow_lpm_mean"]) == (16, 42 * 4 / 16)
    assert today["features"]["panel_v_mean"] is None
    last = shared.store.arrow(f"select t from readings where device = '{DEVICES['silent']}'")
    assert silent["last_seen"] == f"{pc.max(last['t']).as_py():%FT%TZ}"
    assert (silent["n_readings"], silent["features"]) == (0, {})
    shared.send("GET", "/devices/none/today", status=404)
