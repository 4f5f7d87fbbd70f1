"""Advice, decisions, appeals, and what the backtest learns from them."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

from shamba_featurestore import imports
from shamba_featurestore.errors import ShambaError
from shamba_scoring.policy import Policy
from tests.scoring.api.clients import FORM, in_process
from tests.support.homes import make_store
from tests.support.lender import HOSTILE
from tests.support.models import simple_model

EXPLORING = '[policy.exploration]\nloss_budget = 0.1\nsalt = "never shown"\n'


@pytest.mark.parametrize(
    ("customer", "verdict", "because"),
    [
        ("steady", "approve", "below 6.0%"),
        ("middling", "review", "between"),
        ("fading", "decline", "limit of 15.0%"),
        ("late", "review", "40 days past due"),
        ("silent", "review", "stale"),
        ("new", "review", "too few days"),
    ],
)
def test_advice_says_why(shared, customer, verdict, because):
    advice = shared.about(customer, "advice")["advice"]
    assert advice["verdict"] == verdict
    assert because in advice["because"]


def test_a_loan_is_smaller_for_more_risk_and_for_more_doubt():
    def amount(probability, high):
        return Policy().advise("c", "ok", probability, high, 0).amount

    assert 50_000 >= amount(0.01, 0.02) > amount(0.01, 0.08) > amount(0.1, 0.13) > amount(0.1, 0.9)
    assert (amount(0.1, 0.9), amount(0.2, 0.3)) == (5_000, 0)


def test_a_policy_that_contradicts_itself_is_refused(tmp_path):
    store = make_store(tmp_path, "[policy]\napprove_below = 0.5\n")
    with pytest.raises(ShambaError, match="approve_below must not be above decline_from"):
        store.settings.section("policy", Policy)


def test_confirming_needs_no_reason_and_overriding_does(shared):
    advised = shared.about("steady", "advice")["advice"]["amount"]
    confirmed = shared.post("/decisions", customer="steady", outcome="approve")
    assert (confirmed["override"], float(confirmed["amount"])) == (False, float(advised))

    for customer, request in [
        ("steady", {"outcome": "decline"}),
        ("steady", {"outcome": "approve", "amount": float(advised) + 1, "reason": "  "}),
        ("middling", {"outcome": "approve"}),
        ("fading", {"outcome": "approve", "amount": 5000}),
    ]:
        assert "reason" in shared.refusal(422, "/decisions", customer=customer, **request)
    unsized = {"customer": "fading", "outcome": "approve", "reason": "Known to us."}
    assert "names no amount" in shared.refusal(422, "/decisions", **unsized)
    assert "changed" in shared.refusal(409, "/decisions", **unsized, advised="approve")
    assert shared.get("/decisions", customer="fading")["total"] == 0


def test_a_request_sent_many_times_at_once_is_recorded_once(shared):
    request = {"customer": "rained-on", "outcome": "approve", "request_id": "form-1"}
    with ThreadPoolExecutor(4) as pool:
        numbers = set(pool.map(lambda _: shared.post("/decisions", **request)["id"], range(4)))

    assert len(numbers) == shared.get("/audit", "admin", customer="rained-on")["total"] == 1
    assert "differently" in shared.refusal(409, "/decisions", **request, amount=1)


def test_an_appeal_is_answered_once_and_by_someone_else(shared):
    path = f"/decisions/{shared.post('/decisions', customer='defaulted', outcome='decline')['id']}"
    answer = {"finding": "overturned", "reason": "The arrears were our error.", "amount": 6000}

    shared.refusal(409, f"{path}/review", "colleague", **answer)
    shared.post(f"{path}/appeal", reason="I did pay.")
    shared.refusal(409, f"{path}/appeal", reason="Again.")
    assert shared.listed("/decisions", stage="appealed") == ["defaulted"]
    assert "someone else" in shared.refusal(403, f"{path}/review", **answer)
    shared.refusal(422, f"{path}/review", "colleague", **answer | {"amount": None})
    reviewed = shared.post(f"{path}/review", "colleague", **answer)
    shared.refusal(409, f"{path}/review", "admin", **answer)

    assert (reviewed["outcome"], reviewed["review"]["amount"]) == ("decline", "6000.00")
    assert shared.listed("/decisions", stage="appealed") == []


def test_a_record_outlasts_another_model_and_another_policy(api, tmp_path):
    decision = api.post("/decisions", customer="fading", outcome="decline")
    assert decision["basis"]["score"] == api.about("fading")
    assert len(decision["basis"]["model_sha256"]) == 64
    simple_model(api.store, weight=0.5)
    api.settle()

    with in_process(api.lender.copy(tmp_path / "later", "[policy]\nmax_amount = 9000")) as later:
        advice = later.about("fading", "advice")["advice"]
        assert (advice["verdict"], 5000 < float(advice["amount"]) <= 9000) == ("approve", True)
        assert later.get(f"/decisions/{decision['id']}") == decision


def test_an_application_is_scored_with_reasons_that_follow_its_answers(shared):
    def scored(**answers):
        return shared.post("/applications/score", fields=FORM | answers)

    modest, large = scored(amount_kes=30_000), scored(amount_kes=400_000, sex="female")

    assert modest["probability"] < large["probability"]
    assert (large["reasons"][0]["field"], large["reasons"][0]["effect"] > 0) == ("amount_kes", True)
    assert large["ignored"] == ["sex"]
    assert {field["name"] for field in shared.get("/applications/fields")} >= FORM.keys()
    assert "not a number" in shared.refusal(422, "/applications/score", fields={"amount_kes": "?!"})


def test_a_first_loan_freezes_the_answers_that_the_model_read_and_can_be_erased(shared):
    request = {"customer": "applicant-1", "application": FORM | {"sex": "female"}}
    advice = shared.post("/advice", **request)
    basis = shared.post("/decisions", **request, outcome="decline", reason="No water.")["basis"]

    assert basis == advice
    expected = shared.post("/applications/score", fields=FORM)
    assert (basis["score"]["probability"], basis["score"]["model"]) == (
        expected["probability"],
        expected["model"],
    )
    assert FORM.items() <= basis["application"].items()
    assert "sex" not in basis["application"]

    assert shared.post("/erasures", customer="applicant-1")["rows"]["decisions"] == 1
    assert "was erased" in shared.refusal(409, "/advice", **request)


def test_exploration_draws_once_and_its_chances_reach_the_backtest(
    lender_template, tmp_path, shamba
):
    risky = ["fading", *HOSTILE]
    with in_process(lender_template.copy(tmp_path / "home", EXPLORING)) as api:
        bases = {customer: api.about(customer, "advice") for customer in risky}
        advice = {customer: basis["advice"] for customer, basis in bases.items()}
        assert advice == {customer: api.about(customer, "advice")["advice"] for customer in risky}
        assert "never shown" not in str(bases)
        assert api.about("defaulted", "advice")["advice"]["approval_probability"] == 0
        for customer, given in advice.items():
            api.post("/decisions", customer=customer, outcome=given["verdict"])
        api.post("/decisions", customer="steady", outcome="approve")
        api.post("/decisions", customer="defaulted", outcome="approve", amount=1, reason="Pity.")
    drawn = {customer for customer, given in advice.items() if given["explored"]}
    assert set() < drawn < set(risky)
    assert {advice[customer]["amount"] for customer in drawn} == {"5000"}
    labelled = [*risky, "steady", "defaulted"]
    labels = pa.table({"customer": labelled, "label": [int(c != "steady") for c in labelled]})
    imports.import_labels(api.store, labels)

    shamba("credit", "decisions", tmp_path / "decisions.csv")

    rows = pd.read_csv(tmp_path / "decisions.csv")
    chances = [min(0.1 / basis["score"]["probability"], 0.5) for basis in bases.values()]
    assert list(rows["propensity"]) == pytest.approx([*chances, 1, 1])
    assert list(rows["defaulted"].notna()) == [*(c in drawn for c in risky), True, True]
    result = shamba("credit", "backtest", tmp_path / "decisions.csv", "--json").json
    assert 0 <= result["low"] <= result["default_rate"] <= result["high"] <= 1
