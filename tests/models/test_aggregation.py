import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_models.aggregation.fitting import choose_members, fit_aggregation, fit_stage
from shamba_models.aggregation.rolling import Aggregation, Timeline
from shamba_models.aggregation.stage import sigmoid
from shamba_models.evaluation import groups, metrics

POOLING = Aggregation(window_days=28, half_life_days=10, shrinkage_days=5, typical_logit=-2)
DAYS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 60), st.floats(0.5, 1), st.floats(-6, 6)),
    min_size=1,
    max_size=40,
)


def timeline_of(days, cases=4):
    case, day, coverage, logits = map(np.array, zip(*days, strict=True))
    return Timeline(case, day, coverage, cases), logits


def full_timeline(cases, days):
    case, day = np.divmod(np.arange(cases * days), days)
    return Timeline(case, day, np.ones(cases * days), cases)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(DAYS)
def test_pooling_equals_a_plain_loop(days):
    timeline, logits = timeline_of(days)
    for case in range(4):
        own = [day for day in days if day[0] == case]
        last = max((day for _, day, _, _ in own), default=0)
        inside = [
            (day, c * 0.5 ** ((last - day) / 10), z) for _, day, c, z in own if last - day < 28
        ]
        expected = sum(w * (z + 2) for _, w, z in inside) / (sum(w for _, w, _ in inside) + 5)
        assert POOLING.evidence(timeline, logits)[case] == pytest.approx(expected)
        assert timeline.days_within(28)[case] == len({day for day, _, _ in inside})


def test_one_alarming_day_moves_a_customer_far_less_than_a_month_of_them():
    timeline, logits = timeline_of([(0, 0, 1, 4)] + [(1, day, 1, 4) for day in range(28)], 2)
    one, many = POOLING.evidence(timeline, logits)
    assert 0 < one < many / 4
    assert POOLING.variance(timeline)[0] >= POOLING.variance(timeline)[1]


@pytest.mark.parametrize(("telling_days", "longest"), [(7, 28), (90, 91)])
def test_the_window_follows_where_the_signal_is(telling_days, longest):
    random = np.random.default_rng(0)
    timeline, labels = full_timeline(400, 90), (random.random(400) < 0.3).astype(float)
    signal = labels[timeline.case] * (timeline.age < telling_days) * 2 / np.sqrt(telling_days)
    chosen = fit_aggregation(timeline, random.normal(signal), labels)
    assert longest / 2 <= chosen.window_days <= longest


def test_a_blend_is_kept_unless_one_member_is_clearly_better():
    random = np.random.default_rng(0)
    timeline, labels = full_timeline(400, 10), (random.random(400) < 0.3).astype(float)
    good, also_good = random.normal(0.5 * labels[timeline.case], size=(2, 4000))
    noise = random.normal(scale=3, size=4000)
    assert choose_members(timeline, np.stack([good, also_good]), labels) == [0, 1]
    assert choose_members(timeline, np.stack([noise, good]), labels) == [1]


def test_the_stage_turns_overconfident_evidence_into_honest_probabilities():
    random = np.random.default_rng(0)
    truth = random.normal(-2, 1, 8000)
    labels = (random.random(8000) < sigmoid(truth)).astype(float)
    stage = fit_stage(5 * (truth + 2), {}, labels)
    assert (stage.intercept, stage.slope) == pytest.approx((-2, 0.2), rel=0.1)


def test_evidence_that_points_the_wrong_way_is_ignored_not_inverted():
    labels = np.tile([0.0, 0, 0, 1], 100)
    evidence = np.random.default_rng(0).normal(-labels)
    stage = fit_stage(evidence, {}, labels)
    assert stage.slope > 0
    assert sigmoid(stage.logits(evidence, {})) == pytest.approx(0.25, abs=0.03)


def test_an_unanswered_question_is_an_input_and_a_reason():
    random = np.random.default_rng(0)
    silent = random.random(1000) < 0.3
    labels = (random.random(1000) < np.where(silent, 0.4, 0.05)).astype(float)
    survey = pa.table(
        {
            "acres": pa.array(random.random(1000), mask=silent).cast(pa.string()),
            "crop": [*random.choice(["Kale", "kale ", "maize"], 999), "Wanjiru's own beans"],
        }
    )
    stage = fit_stage(np.zeros(1000), {"survey": survey}, labels)
    assert {term.category for term in stage.terms} == {None, "kale", "maize"}

    later = {"survey": pa.table({"acres": [None, "0.5", "about 2"], "crop": ["kale"] * 3})}
    unanswered, answered, vague = sigmoid(stage.logits(np.zeros(3), later))
    assert unanswered > 3 * answered
    assert vague == pytest.approx(answered, abs=0.02)
    assert stage.effects(later)["How much of the survey was answered"][0] > 1


def test_fields_that_tell_nothing_cost_almost_nothing():
    random = np.random.default_rng(0)
    labels = (random.random(600) < 0.1).astype(float)
    evidence = random.normal(labels)
    facts = {"survey": pa.table({f"q{n}": random.normal(size=600) for n in range(30)})}
    stage = fit_stage(evidence, facts, labels)
    assert np.corrcoef(stage.logits(evidence, facts), evidence)[0, 1] > 0.9


def test_the_good_payer_threshold_holds_on_new_customers():
    random = np.random.default_rng(0)
    scores = sigmoid(random.normal(-4, 1.5, 40_000))
    labels = (random.random(40_000) < scores).astype(float)
    limit = groups.good_payer_threshold(labels[:20_000], scores[:20_000], 0.99)
    group = groups.describe_group(scores[20_000:] <= limit, labels[20_000:] == 0, np.arange(20_000))
    assert group.precision.value == pytest.approx(0.99, abs=0.003)
    assert group.share.value > 0.4


def test_a_few_good_payers_prove_nothing():
    assert groups.good_payer_threshold(np.r_[np.zeros(20), 1], np.arange(21.0), 0.99) == -np.inf
    spotless = groups.proportion(np.ones(20, bool), np.arange(20))
    assert spotless.low == pytest.approx(0.025 ** (1 / 20))


def test_repeating_a_customer_does_not_narrow_an_interval():
    random = np.random.default_rng(0)
    labels = np.arange(60) < 20
    scores = random.normal(labels)
    once = metrics.estimate(metrics.auc, labels, scores)
    customers = np.tile(np.arange(60), 9)
    often = metrics.estimate(metrics.auc, labels[customers], scores[customers], customers=customers)
    assert (often.low, often.high) == pytest.approx((once.low, once.high))
