from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_models import backtest
from shamba_models.backtesting.decisions import with_outcomes
from shamba_models.exploration import approval_probability


@pytest.fixture
def loans(shamba, tmp_path):
    shamba("credit", "simulate", tmp_path / "loans.csv", "--rows", 500, "--default-rate", 0.3)
    return tmp_path / "loans.csv"


def test_a_lender_trains_scores_plans_and_backtests(shamba, loans, tmp_path):
    report, scored = tmp_path / "report.html", tmp_path / "scored.csv"
    table = pd.read_csv(loans).rename(columns={"crop": "<script>"})
    table.loc[0, "customer"] = "=1+1"
    table.to_csv(loans, index=False, sep=";", decimal=",")

    options = ["--model", "logistic", "--default-cost", 3, "--promote", "--report", report]
    trained = shamba("credit", "train", loans, *options, "--json").json
    assert (trained["cut_off"], trained["simulated"], trained["live"]) == (0.25, True, True)
    assert trained["left_out"]["sex"] == "protected"
    page = report.read_text()
    assert all(part in page for part in ("AUC, latest loans", "Decisions by sex", "are simulated"))
    assert "<script>" not in page

    scores = pd.DataFrame(shamba("credit", "score", loans, "--out", scored, "--json").json)
    assert scores.approve.equals(scores.probability < 0.25)
    assert pd.read_csv(scored).customer[0] == "'=1+1"

    options = ["--cut-off", 0.25, "--budget", 0.01, "--amount", "amount_kes", "--report", report]
    (level,) = shamba("credit", "plan", loans, "--model", trained["id"], *options, "--json").json
    assert level["expected_loss"] == pytest.approx(0.01 * table.amount_kes[~scores.approve].sum())

    table["propensity"] = approval_probability(scores.probability, cut_off=0.25, loss_budget=0.05)
    table["defaulted"] = table.defaulted.where(
        np.random.default_rng(0).random(500) < table.propensity
    )
    table.to_csv(loans, index=False)
    ran = shamba(
        "credit", "backtest", loans, "--model", trained["id"], "--report", report, "--json"
    )
    with pytest.warns(UserWarning, match="swap-ins were explored"):
        expected = backtest(table.assign(probability=scores.probability))
    assert ran.json["default_rate"] == pytest.approx(expected.default_rate)
    assert expected.warnings[0] in ran.err
    assert "Swap-in" in report.read_text()


def test_buckets_are_printed_drawn_and_written_for_each_row(shamba, loans, tmp_path):
    fields = ["--field", "farm_acres", "--field", "age"]
    files = ["--out", tmp_path / "buckets.csv", "--report", tmp_path / "buckets.html"]
    found = shamba("credit", "buckets", loans, *fields, "--k", 3, *files, "--json").json
    sizes = pd.read_csv(tmp_path / "buckets.csv").bucket.value_counts().sort_index()
    assert sizes.tolist() == [bucket["customers"] for bucket in found["buckets"]]
    assert "Gap statistic" in (tmp_path / "buckets.html").read_text()


def test_anyones_probabilities_can_be_audited(shamba, loans):
    table = pd.read_csv(loans)
    table.assign(risk=np.where(table.county == "Meru", 0.3, 0.1)).to_csv(loans, index=False)
    ran = shamba("credit", "fairness", loans, "--probability", "risk", "--protected", "county")
    assert 'county: the approval rate is 0% for "meru"' in ran.err
    assert "By sex" in ran.out


def test_a_snapshot_is_a_loan_table_with_labels_only_where_they_cannot_leak(
    shamba, store, tmp_path
):
    load(store, Fleet(Scenario(customers=40, days=10, interval_minutes=60, default_rate=0.3)))
    store.snapshots.create("labels", at_labels=True, out=tmp_path / "labels")
    store.snapshots.create("now")
    options = ["--field", "flow_lpm_mean_7d", "--k", 2, "--json"]
    at_labels = shamba("credit", "buckets", tmp_path / "labels", *options).json
    assert at_labels["simulated"]
    assert at_labels["buckets"][0]["default_rate"] is not None
    later = shamba("credit", "train", "--snapshot", "now", check=False)
    assert later.code == 1
    assert "--at-labels" in later.err


def test_decisions_get_the_outcome_that_followed_them(store):
    def at(day):
        return datetime(2026, 3, day, 9, tzinfo=UTC)

    decisions = pa.table(
        {
            "customer": ["a", "a", "b", "c"],
            "decided_at": [at(10), at(20), at(10), at(10)],
            "probability": [0.1, 0.2, 0.5, 0.1],
            "propensity": [1, 1, 0.02, 1],
            "approved": [True, True, False, True],
            "model": ["m"] * 4,
        }
    )
    days = [date(2026, 3, day) for day in (1, 11, 25, 11, 1)]
    labels = pa.table({"customer": list("aaabc"), "label": [0, 1, 0, 0, 1], "as_of": days})
    table = with_outcomes(decisions, labels, store.calendar).set_index("customer")
    assert table.defaulted.fillna(-1).to_dict() == {"a": 1, "b": -1, "c": -1}
    assert table.old_probability["a"] == 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--outcome", "paid_back"], 'no column "paid_back"'),
        (["train", "--outcome", "crop"], "Say which is a default"),
        (["train", "--model", "convrnn"], "not a table model"),
        (["train", "--default-cost", 0], "must cost something"),
        (["backtest"], "no column 'probability'"),
        (["score"], "no live applicant model"),
    ],
)
def test_mistakes_get_a_message(shamba, store, loans, arguments, message):
    ran = shamba("credit", arguments[0], loans, *arguments[1:], check=False)
    assert ran.code == 1
    assert message in ran.err
