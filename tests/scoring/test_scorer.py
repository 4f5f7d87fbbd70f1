"""Scores follow days, assignments and models, and silence changes only their status."""

import shutil
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore import Store
from shamba_featurestore.book.payments import resolve
from shamba_featurestore.imports import import_assignments, import_loans, import_payments
from shamba_featurestore.readings import add_readings
from shamba_featurestore.scores import latest_scores
from shamba_models.registry import Registry
from shamba_scoring.scorer import Scorer
from shamba_scoring.scorer.day_scores import DAY_SCORES
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import steady
from tests.support.models import simple_model

TODAY = date(2026, 6, 1)


def pump(store, device, days_ago, days, flow=5.0, per_day=24, **channels):
    start = store.calendar.start_of(TODAY - timedelta(days=days_ago))
    readings = [
        steady(device, start + timedelta(days=n), per_day, 60, flow_lpm=flow, **channels)
        for n in range(days)
    ]
    add_readings(store, pa.concat_tables(readings))


def assign(store, *rows):
    names = ("device", "customer", "start")
    import_assignments(store, pa.table(dict(zip(names, zip(*rows, strict=True), strict=False))))


def scores(store):
    """Catch up from a cold start, as `shamba score` does."""
    DayKeeper(store).refresh()
    Scorer(store).refresh()
    return {row["customer"]: row for row in store.arrow("from scores").to_pylist()}


def test_there_is_no_score_until_a_model_is_live(store):
    assign(store, ("p1", "a"))
    pump(store, "p1", 10, 10)
    assert (scores(store)["a"]["status"], scores(store)["a"]["probability"]) == ("no_model", None)

    model = simple_model(store).manifest.id
    score = scores(store)["a"]
    assert (score["status"], score["model"], score["cause"]) == ("ok", model, "model")
    assert score["probability"] == pytest.approx(0.05)
    assert (score["days_used"], score["last_day"]) == (10, date(2026, 5, 31))


def test_a_new_customer_has_not_enough_data(store):
    simple_model(store)
    assign(store, ("p1", "three-days"), ("p2", "no-days"))
    pump(store, "p1", 3, 3)
    found = scores(store)
    assert [(s["status"], s["probability"], s["days_used"]) for s in found.values()] == [
        ("not_enough_data", None, 0),
        ("not_enough_data", None, 3),
    ]


@pytest.mark.parametrize(("silent_days", "status"), [(6, "ok"), (7, "stale"), (400, "stale")])
def test_silence_changes_the_status_and_never_the_probability(store, clock, silent_days, status):
    simple_model(store)
    assign(store, ("p1", "a"))
    pump(store, "p1", 10, 10, flow=1.0)
    before = scores(store)["a"]

    clock.advance(days=silent_days)
    assign(store, ("p2", "b"))  # Makes the scorer work everyone out again.
    after = scores(store)["a"]
    assert (after["status"], after["probability"]) == (status, before["probability"])


def test_a_day_three_weeks_late_revises_the_score_and_keeps_the_earlier_one(store, clock):
    simple_model(store)
    assign(store, ("p1", "a"))
    pump(store, "p1", 20, 20)
    before, served_at = scores(store)["a"], clock.now + timedelta(minutes=1)

    clock.advance(hours=1)
    pump(store, "p1", 21, 1, flow=0.0)
    after = scores(store)["a"]
    assert after["probability"] > before["probability"]
    assert (after["cause"], after["days_used"]) == ("late_data", 21)
    assert latest_scores(store, at=served_at)["probability"].to_pylist() == [before["probability"]]


def test_open_thin_and_locked_days_do_not_count(store):
    simple_model(store)
    assign(store, ("p1", "a"))
    pump(store, "p1", 12, 8)
    pump(store, "p1", 4, 2, flow=0.0, per_day=11)
    pump(store, "p1", 2, 2, flow=0.0, locked=1.0)
    pump(store, "p1", 0, 1, flow=0.0, per_day=14)
    score = scores(store)["a"]
    assert (score["days_used"], score["probability"]) == (8, pytest.approx(0.05))


def test_each_day_goes_to_whoever_had_the_pump_then(store):
    simple_model(store)
    assign(store, ("p1", "first", date(2026, 1, 1)), ("p2", "second", date(2026, 1, 1)))
    pump(store, "p1", 20, 10, flow=0.0)
    pump(store, "p1", 10, 10, flow=9.0)
    pump(store, "p2", 15, 5, flow=9.0)
    assert scores(store)["first"]["days_used"] == 20

    assign(store, ("p1", "second", date(2026, 5, 22)))
    first, second = scores(store).values()
    assert (first["days_used"], second["days_used"]) == (10, 15)
    assert first["probability"] > 0.05 > second["probability"]
    assert first["cause"] == "assignment"


def test_a_replay_adds_no_score(store):
    simple_model(store)
    assign(store, ("p1", "a"))
    for _ in range(2):
        pump(store, "p1", 10, 10)
        scores(store)
    assert len(store.arrow("from score_history")) == 1


def test_a_running_scorer_follows_shadowing_promotion_and_roll_back(store):
    first = simple_model(store).manifest.id
    second = simple_model(store, name="other", weight=0.3, promote=False).manifest.id
    assign(store, ("p1", "a"))
    pump(store, "p1", 10, 10, flow=0.0)
    DayKeeper(store).refresh()
    scorer, registry = Scorer(store), Registry(store)

    def served(view="scores"):
        scorer.refresh()
        return store.arrow(f"select model, probability from {view}").to_pylist()

    registry.shadow(second)
    original, shadowed = served(), served("shadow_scores")
    assert [original[0]["model"], shadowed[0]["model"]] == [first, second]
    assert original[0]["probability"] > 0.05 > shadowed[0]["probability"]
    registry.promote(second)
    assert served() == shadowed
    registry.roll_back()
    assert served() == original


def test_scoring_as_days_come_equals_scoring_once_at_the_end(store, clock, tmp_path):
    once = Store(tmp_path / "once", clock=clock)
    for home in (store, once):
        simple_model(home)
        assign(home, ("p1", "a"), ("p2", "a"), ("p3", "b"))
    keeper, scorer = DayKeeper(store), Scorer(store)
    for step, days_ago in enumerate([90, 40, 12, 31, 5, 70]):
        clock.now = datetime(2026, 6, 1, 12, step, tzinfo=UTC)
        for home in (store, once):
            pump(home, f"p{step % 3 + 1}", days_ago, 5, flow=float(step))
            pump(home, "p3", days_ago + 2, 4, flow=7.0 - step)
        keeper.refresh()
        scorer.refresh()
    for customer, expected in scores(once).items():
        assert scores(store)[customer]["probability"] == pytest.approx(expected["probability"])
        assert expected["probability"] is not None


def test_a_new_model_scores_old_days_only_for_those_who_have_no_recent_one(store):
    assign(store, ("p1", "active"), ("p2", "long silent"))
    pump(store, "p1", 10, 10)
    for device in ("p1", "p2"):
        pump(store, device, 300, 10)
    simple_model(store)

    found = scores(store)

    assert (found["long silent"]["status"], found["long silent"]["days_used"]) == ("stale", 10)
    assert found["long silent"]["probability"] == pytest.approx(found["active"]["probability"])
    assert store.table(DAY_SCORES).read(["device"])["device"].to_pylist().count("p1") == 10
    assert scores(store) == found


def test_old_history_that_is_imported_under_a_live_model_is_scored(store):
    assign(store, ("p1", "a"))
    simple_model(store)
    assert scores(store)["a"]["status"] == "not_enough_data"
    pump(store, "p1", 300, 10)
    assert scores(store)["a"]["days_used"] == 10


def test_scoring_as_the_book_changes_equals_scoring_once_at_the_end(store, tmp_path):
    """The devices report no lock state, so each payment decides which of their days count."""
    once = Store(tmp_path / "once", clock=store.now)
    loans = {"loan": ["1", "2", "3"], "customer": ["a", "b", "c"], "kind": "paygo"}
    loans |= {"start": "2026-05-01", "instalment": 100, "financed": 36_000}

    def pay(home, receipt, loan, day, amount):
        row = {"receipt": receipt, "loan": loan, "paid_at": f"2026-05-{day}", "amount": amount}
        import_payments(home, pd.DataFrame([row]))

    steps = [
        lambda home: import_loans(home, pd.DataFrame(loans)),
        lambda home: pay(home, "first", "1", 20, 1000),
        lambda home: pay(home, "earlier", "2", 10, 500),
        lambda home: resolve(home, ["earlier"], "3"),
        lambda home: assign(home, ("p2", "a", "2026-05-25")),
        lambda home: pay(home, "later", "1", 28, 100),
    ]
    for home in (store, once):
        simple_model(home)
        assign(home, *((f"p{n}", name, "2026-05-01") for n, name in enumerate("abc", 1)))
        for n in (1, 2, 3):
            pump(home, f"p{n}", 30, 30, flow=float(n))
    seen = [scores(store)]
    for number, step in enumerate(steps):
        step(store)
        step(once)
        seen.append(scores(store))
        afresh = Store(shutil.copytree(once.home, tmp_path / str(number)), clock=store.now)
        for customer, expected in scores(afresh).items():
            assert seen[-1][customer]["days_used"] == expected["days_used"], (number, customer)
    assert all(before != after for before, after in pairwise(seen[1:]))


def test_scores_of_any_moment_equal_the_history_once_it_has_been_carried_forward(store, clock):
    assign(store, ("p1", "a"), ("p2", "silent since the first day"))
    simple_model(store)
    pump(store, "p2", 10, 10)
    moments = []
    for step in range(8):
        pump(store, "p1", 10 - 4 * step, 8, flow=float(step))
        scores(store)
        moments.append(clock.now)
        clock.advance(days=4)

    history = store.sql("from score_history").sort_values("stored_at")
    assert len(store.sql("from score_history where customer = 'a'")) == 8
    assert store.cut_off().keys() >= {"carried_scores"}
    for moment in (*moments, None):
        served = history[history["stored_at"] <= (moment or clock.now)]
        expected = served.groupby("customer")["stored_at"].last().to_dict()
        found = latest_scores(store, at=moment).to_pylist()
        assert {row["customer"]: row["stored_at"] for row in found} == expected
    assert len(latest_scores(store, customers=["silent since the first day"])) == 1


def test_the_score_command_says_what_to_do_next(shamba, store):
    assign(store, ("p1", "a"))
    pump(store, "p1", 10, 10)
    assert "shamba train --promote" in shamba("score").out
    simple_model(store)
    assert shamba("score", "--json").json["changed"] == 1
