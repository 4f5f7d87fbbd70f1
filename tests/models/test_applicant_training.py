"""From a loan table to a registered model that scores an application."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from shamba_featurestore.errors import ShambaError
from shamba_models.registry import Registry
from shamba_models.tabular.cut_off import Costs, judge
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.protected import is_protected
from shamba_models.tabular.roles import Roles
from shamba_models.tabular.scorer import ApplicationScorer
from shamba_models.tabular.simulation import simulate_loans
from shamba_models.tabular.training import register, train_applicants
from shamba_models.tabular.validation import cross_validate, later_period
from tests.support.homes import make_store

LOANS = simulate_loans(1200, default_rate=0.25)
FORM = {
    "county": "Meru",
    "crop": "beans",
    "water_source": "river",
    "farm_acres": 1.5,
    "household_size": 5,
    "monthly_income_kes": 12_000,
    "savings_group": "yes",
    "amount_kes": 72_000,
    "term_months": 24,
    "deposit_share": 0.15,
}


def train(table, model="logistic", **options):
    return train_applicants(table, model, compare=(), **options)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store, run = make_store(tmp_path_factory.mktemp("home")), train(LoanTable.of(LOANS))
    Registry(store).promote(register(store, run).manifest.id)
    return store, run, ApplicationScorer(Registry(store).live("applicant"))


@pytest.mark.parametrize(
    ("name", "protected"),
    [
        *((name, True) for name in ("SEX", "age_in_years", "DateOfBirth", "marital status")),
        *((name, False) for name in ("loan_age_days", "acreage", "village", "mortgage", "Essex")),
    ],
)
def test_protected_fields_are_recognised_by_name(name, protected):
    assert is_protected(name) is protected


def test_protected_fields_ids_and_dates_are_no_inputs_unless_kept():
    frame = LOANS.assign(LoanNr=np.arange(1200) * 7 + 1000)
    table = LoanTable.of(frame, Roles(protected=["County"], keep=["age"]))
    assert set(table.inputs) == set(FORM) - {"county"} | {"age"}
    assert list(table.protected) == ["sex", "age", "county"]
    assert table.leaks == []
    assert table.simulated


def test_columns_that_give_away_the_outcome_are_named_and_left_out():
    bad = LOANS.defaulted == 1
    frame = LOANS.assign(
        status=np.where(bad, "written off", "closed"),
        repossessed_on=LOANS.applied_on.where(bad),
        recovery_fee=np.where(bad & (LOANS.index % 3 == 0), 500, 0),
    )
    table = LoanTable.of(frame)
    assert {leak.column for leak in table.leaks} == {"status", "repossessed_on", "recovery_fee"}
    assert set(table.inputs) == set(FORM)


def test_the_sba_loans_leaks_are_named_and_the_later_period_is_harder(public_data):
    table = LoanTable.of(pd.read_csv(public_data / "credit/sba_case.csv"))
    leaks = {"MIS_Status", "ChgOffDate", "ChgOffPrinGr", "Term", "daysterm", "xx"}
    assert {leak.column for leak in table.leaks} == leaks | {"DisbursementDate"}
    later = later_period("logistic", table)
    assert later.default_rate > 2 * later.earlier_default_rate
    assert later.auc.high < cross_validate("logistic", table, folds=2).fold_aucs.mean()


def test_an_outcome_that_could_be_read_both_ways_is_asked_about():
    frame = LOANS.head(100).assign(defaulted=LOANS.defaulted + 1)
    with pytest.raises(ShambaError, match="holds 1, 2. Say which is a default"):
        LoanTable.of(frame)
    assert (LoanTable.of(frame, Roles(bad="2")).labels == LOANS.defaulted.head(100)).all()


def test_chance_labels_give_no_skill_and_such_a_model_cannot_be_promoted(store):
    tables = [LoanTable.of(simulate_loans(500, labels="chance", seed=seed)) for seed in range(6)]
    aucs = [cross_validate("logistic", table, folds=2).fold_aucs for table in tables]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.03)
    bundle = register(store, train(tables[0]))
    with pytest.raises(ShambaError, match="better than guessing"):
        Registry(store).promote(bundle.manifest.id)


def test_a_model_that_learns_chance_labels_from_repeated_applicants_fails_the_run():
    # A forest recognises a farmer's form in another of their rows.
    repeated = pd.concat([LOANS.head(120)] * 4)
    with pytest.raises(ShambaError, match="learnt from chance labels.*--customer"):
        train(LoanTable.of(repeated.drop(columns="customer")), "random-forest")
    assert train(LoanTable.of(repeated), "random-forest").checks[0].passed


def test_the_later_period_shows_a_rule_that_stopped_holding():
    late = LOANS.index >= 900
    turned = LOANS.assign(defaulted=np.where(late, 1 - LOANS.defaulted, LOANS.defaulted))
    assert later_period("logistic", LoanTable.of(turned)).auc.high < 0.5


def test_propensity_weights_undo_the_old_policys_selection():
    propensity = np.where(LOANS.defaulted == 1, 0.25, 1.0)
    lent = np.random.default_rng(0).random(1200) < propensity
    table = LoanTable.of(
        LOANS.assign(propensity=propensity, defaulted=LOANS.defaulted.where(lent))
    ).labelled()
    assert table.labels.mean() < 0.1
    assert cross_validate("logistic", table).probabilities.mean() == pytest.approx(0.25, abs=0.04)


def test_the_cut_off_from_the_costs_is_the_cheapest_for_true_probabilities():
    random, costs = np.random.default_rng(0), Costs(default=3, declined_good=1)
    risk = random.random(50_000)
    labels = (random.random(50_000) < risk) * 1.0
    decisions = {
        c: judge(labels, (risk >= c) * 1.0, np.ones(50_000), costs) for c in (0.15, 0.25, 0.35)
    }
    assert min(decisions, key=lambda c: decisions[c].cost) == costs.cut_off
    assert decisions[0.25].precision == pytest.approx(0.625, abs=0.01)
    assert decisions[0.25].recall == pytest.approx(1 - 0.25**2, abs=0.01)


def test_importance_puts_what_the_simulator_uses_above_what_it_does_not(served):
    importance = served[1].trials["logistic"].validation.importance
    assert importance["monthly_income_kes"] > 0.02 > importance[["county", "household_size"]].max()


def test_the_served_score_is_the_trained_models(served):
    _, run, scorer = served
    score = scorer.score(FORM | {"sex": "female", "crpo": "kale"})
    assert score.probability == pytest.approx(run.model.predict_proba(pd.DataFrame([FORM]))[0, 1])
    assert score.approve is (score.probability < 1 / 6)
    assert (score.ignored, score.missing, score.simulated) == (["sex", "crpo"], [], True)
    typed = FORM | {"amount_kes": "72,000", "crop": " Beans", "savings_group": True}
    assert scorer.score(typed).probability == score.probability


def test_reasons_follow_the_answers(served):
    scorer = served[2]
    poor = scorer.score(FORM | {"monthly_income_kes": 2000, "amount_kes": 110_000})
    rich = scorer.score(FORM | {"monthly_income_kes": 40_000})
    silent = scorer.score(FORM | {"monthly_income_kes": None})
    assert {r.field for r in poor.reasons if r.effect > 0} >= {"monthly_income_kes", "amount_kes"}
    assert rich.reasons[0].text.startswith("Monthly income kes is 40,000 (typically ")
    assert rich.reasons[0].text.endswith("lowers the risk")
    assert silent.missing == ["monthly_income_kes"]
    assert silent.reasons[0].text == "Monthly income kes is not given, which raises the risk"


def test_a_decline_leads_with_what_counted_against_the_applicant(served, monkeypatch):
    monkeypatch.setattr("shamba_models.tabular.scorer._MOST_REASONS", len(FORM))
    strong_but_silent = {"monthly_income_kes": None, "savings_group": None, "deposit_share": 0.3}
    score = served[2].score(FORM | strong_but_silent | {"crop": "maize"})
    against = [reason.effect > 0 for reason in score.reasons]
    assert not score.approve
    assert against == sorted(against, reverse=True)
    assert min(reason.effect for reason in score.reasons) < -score.reasons[sum(against) - 1].effect


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (FORM | {"amount_kes": "a lot"}, "amount_kes: 'a lot' is not a number"),
        (FORM | {"amount_kes": float("inf")}, "amount_kes: inf"),
        (FORM | {"crop": "x" * 5000}, "at most 1,000 characters"),
        ({"Crop": "maize"}, "none of the model's fields"),
    ],
)
def test_an_unreadable_application_is_refused(served, answers, message):
    with pytest.raises(ShambaError, match=message):
        served[2].score(answers)


def test_a_fresh_process_scores_alike_without_any_training_library(served):
    store, _, scorer = served
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "lightgbm", "xgboost", "torch", "matplotlib"]))
from shamba_featurestore import Store
from shamba_models.registry import Registry
from shamba_models.tabular.scorer import ApplicationScorer
bundle = Registry(Store({str(store.home)!r})).live("applicant")
print(ApplicationScorer(bundle).score({FORM!r}).probability)
"""
    assert (
        float(subprocess.check_output([sys.executable, "-c", script]))
        == scorer.score(FORM).probability
    )
