import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from shamba_featurestore.errors import ShambaError
from shamba_models.evaluation import metrics
from shamba_models.evaluation.folds import customer_folds


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.auc, reference.roc_auc_score),
        (metrics.average_precision, reference.average_precision_score),
        (metrics.brier, reference.brier_score_loss),
    ],
)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), size=st.integers(2, 60))
def test_weighted_metrics_equal_scikit_learns_with_ties(ours, theirs, seed, size):
    random = np.random.default_rng(seed)
    labels = np.r_[0.0, 1.0, random.integers(0, 2, size)]
    scores = random.random(size + 2).round(1)
    weights = np.r_[1.0, 1.0, random.integers(0, 4, size)]
    expected = theirs(labels, scores, sample_weight=weights)
    assert ours(labels, scores, weights[None])[0] == pytest.approx(expected)


def test_calibration_error_tells_honest_probabilities_from_halved_ones():
    random = np.random.default_rng(0)
    truth = random.random(20_000)
    labels = random.random(20_000) < truth
    assert metrics.measure(metrics.calibration_error, labels, truth) < 0.02
    assert metrics.measure(metrics.calibration_error, labels, truth / 2) > 0.2


def test_the_calibration_interval_of_honest_probabilities_reaches_zero():
    random = np.random.default_rng(0)
    truth = random.random(300)
    found = metrics.estimate(metrics.calibration_error, random.random(300) < truth, truth)
    assert found.low == 0 < found.value < found.high < 0.2


def test_the_auc_interval_covers_the_truth():
    random = np.random.default_rng(0)
    labels = np.arange(150) < 40
    truth = 0.7602  # two unit normals, one apart
    intervals = [metrics.estimate(metrics.auc, labels, random.normal(labels)) for _ in range(60)]
    assert np.mean([e.low <= truth <= e.high for e in intervals]) >= 0.88
    assert np.mean([e.high - e.low for e in intervals]) < 0.2


def test_gain_is_paired_so_a_model_gains_exactly_nothing_over_itself():
    random = np.random.default_rng(0)
    labels, scores = random.random(100) < 0.3, random.random(100)
    gain = metrics.gain(metrics.auc, labels, scores, scores)
    assert (gain.low, gain.value, gain.high) == (0, 0, 0)


def test_no_customer_is_on_both_sides_of_a_fold():
    customers = np.repeat([f"c{n}" for n in range(40)], 7)
    labels = np.repeat(np.arange(40) < 10, 7)
    folds = customer_folds(labels, customers)
    for train, test in folds:
        assert not set(customers[train]) & set(customers[test])
        assert labels[test].sum() == 2 * 7
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(280))


def test_many_days_of_one_defaulter_are_not_many_defaulters():
    with pytest.raises(ShambaError, match="1 customers defaulted"):
        customer_folds([1] * 50 + [0] * 9, ["a"] * 50 + list("bcdefghij"))
