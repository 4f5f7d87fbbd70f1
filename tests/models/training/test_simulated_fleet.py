"""On simulated fleets, where what default depends on is known."""

import re

from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.evaluation import metrics
from shamba_models.experiments.comparison import compare
from shamba_models.experiments.setup import open_bench
from shamba_models.serving import DayModel
from tests.models.training.homes import quick_train, score_everyone
from tests.support.homes import make_store

NO_SIGNAL = dict.fromkeys(["level_signal", "timing_signal", "payment_signal", "survey_signal"], 0)


def fleet_home(home, days, **signal):
    scenario = Scenario(
        customers=200, days=days, interval_minutes=60, default_rate=0.2, **NO_SIGNAL | signal
    )
    store, fleet = make_store(home, "slot_minutes = 60"), Fleet(scenario)
    load(store, fleet)
    return store


def test_the_default_model_finds_a_signal_that_lies_in_timing_alone(tmp_path):
    store = fleet_home(tmp_path, days=50, timing_signal=3)
    bundle = quick_train(store)
    assert bundle.manifest.simulated
    assert bundle.manifest.metrics["days_alone_auc"].low > 0.7
    assert bundle.manifest.metrics["gain_over_payments"].low > 0.1

    scores = score_everyone(store, DayModel(bundle, store.settings))
    riskiest = sorted(scores.values(), key=lambda score: -score["probability"])[:20]
    first_reasons = [score["reasons"][0]["text"] for score in riskiest]
    assert (
        sum(
            re.fullmatch("The time of day .* raises the risk", r) is not None for r in first_reasons
        )
        >= 15
    )


def test_locked_pumps_give_no_gain_over_payments_when_farming_says_nothing(tmp_path):
    store = fleet_home(tmp_path, days=70, payment_signal=4)
    models = [Model.named(DEFAULT)]
    bench = open_bench(store, models, quick=True)
    result = compare(bench, models)
    found = {assessment.name: assessment.metrics for assessment in result.assessments}

    # The leak is there for the taking, and the model leaves it.
    assert metrics.measure(metrics.auc, bench.cohort.labels, bench.cohort.locked_share) > 0.7
    assert found["payments alone"]["auc"].low > 0.7
    assert found[DEFAULT]["days_alone_auc"].low < 0.5
    assert found[DEFAULT]["gain_over_payments"].low <= 0
    assert "No model shows a gain over payments alone" in result.report().html()
