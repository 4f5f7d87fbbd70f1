import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from shamba_featurestore.errors import ShambaError
from shamba_models import backtest
from shamba_models.backtesting.comparison import BacktestWarning
from shamba_models.backtesting.weights import training_weights

pytestmark = pytest.mark.filterwarnings(f"ignore::{BacktestWarning.__module__}.BacktestWarning")


@pytest.fixture(scope="module")
def world():
    """Each model sees risks that the other misses, so swap-ins are worse than they look."""
    random = np.random.default_rng(0)
    shared, only_old, only_new = random.normal(size=(3, 6000))
    risk = expit(-1.7 + 0.6 * shared + 0.9 * only_old + 0.6 * only_new)
    return pd.DataFrame(
        {
            "probability": expit(-2 + 0.6 * shared + 0.6 * only_new),
            "old_probability": expit(-1.7 + 0.6 * shared + 0.9 * only_old),
            "defaulted": (random.random(6000) < risk).astype(float),
        }
    )


def lend(world, explored, seed=0):
    declined = world.old_probability.rank(pct=True) > 0.7
    propensity = np.where(declined, explored, 1.0)
    lent = np.random.default_rng(seed).random(len(world)) < propensity
    return pd.DataFrame(
        {
            "probability": world.probability,
            "propensity": propensity,
            "defaulted": world.defaulted.where(lent),
        }
    )


def true_rate(world, column="probability", rate=0.7):
    return world.nsmallest(round(rate * len(world)), column).defaulted.mean()


def test_with_every_outcome_known_the_rate_is_exact(world):
    result = backtest(world.assign(propensity=1.0), approval_rate=0.6)
    assert [result.default_rate, result.low, result.high] == pytest.approx(
        [true_rate(world, rate=0.6)] * 3
    )
    assert result.old.value == pytest.approx(true_rate(world, "old_probability", 0.6))
    assert result.change.value == pytest.approx(result.default_rate - result.old.value)
    assert result.warnings == ()


def test_plain_weighting_matches_its_textbook_formula(world):
    frame = lend(world, 0.1)
    chosen = frame.nsmallest(4200, "probability")
    expected = (chosen.defaulted / chosen.propensity).sum() / 4200
    assert backtest(frame, estimator="inverse_weighting").default_rate == pytest.approx(expected)


def test_groups_are_the_applicants_on_whom_the_models_agree_and_differ(world):
    frame = lend(world, 0.1)
    new, old = frame.probability.rank(pct=True) <= 0.7, frame.propensity == 1
    groups = backtest(frame).groups
    assert groups["always_in"].applicants == (new & old).sum()
    assert groups["swap_in"].explored == frame.defaulted[new & ~old].count()
    assert groups["swap_in"].effective_size == pytest.approx(groups["swap_in"].explored)
    assert groups["swap_out"].rates["shrunk"].value == pytest.approx(
        frame.defaulted[old & ~new].mean()
    )


@pytest.mark.parametrize("explored", [0.02, 0.1])
def test_the_default_beats_plain_weighting_and_its_interval_holds(world, explored):
    truth = true_rate(world)
    results = [backtest(lend(world, explored, seed)) for seed in range(100)]
    ours = np.array([result.default_rate for result in results]) - truth
    plain = np.array([result.estimates["inverse_weighting"].value for result in results]) - truth
    assert np.linalg.norm(ours) < 0.8 * np.linalg.norm(plain)
    assert np.mean([result.low <= truth <= result.high for result in results]) >= 0.9


def test_explored_loans_overrule_a_calibrator_that_is_too_kind(world):
    frame = lend(world, 0.2)
    swapped_in = (frame.probability.rank(pct=True) <= 0.7) & (frame.propensity < 1)
    group = backtest(frame).groups["swap_in"]
    rate = group.rates["shrunk"]
    assert group.calibrator_rate < rate.low < world.defaulted[swapped_in].mean() < rate.high


def test_only_the_order_of_probabilities_matters_and_not_that_of_rows(world):
    frame = lend(world, 0.05).assign(probability=lambda f: f.probability.round(2))
    changed = frame.assign(probability=frame.probability**3).sample(frac=1, random_state=1)
    assert backtest(changed).default_rate == pytest.approx(backtest(frame).default_rate)


def test_few_explored_swap_ins_bring_a_warning(world):
    with pytest.warns(BacktestWarning, match="Below 30"):
        backtest(lend(world, 0.01))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        backtest(lend(world, 0.2))


@pytest.mark.parametrize("explored", [0.0, 1e-9])
def test_where_no_loan_was_ever_made_there_are_bounds_but_no_estimate(world, explored):
    with pytest.warns(BacktestWarning, match="No estimate is possible"):
        result = backtest(lend(world, explored))
    assert np.isnan(result.default_rate)
    assert result.low < true_rate(world) < result.high
    assert result.high - result.low == pytest.approx(result.groups["swap_in"].applicants / 4200)


def test_a_few_applicants_out_of_reach_widen_the_bounds_by_their_share_alone(world):
    frame = lend(world, 0.2)
    barred = frame.defaulted.isna() & (frame.index % 50 == 0)
    result = backtest(frame.assign(propensity=frame.propensity.mask(barred, 0)))
    whole = backtest(frame)
    assert np.isnan(result.default_rate)
    assert result.low < whole.low < whole.high < result.high < result.low + 0.04


def test_swap_ins_with_next_to_no_chance_bring_a_warning(world):
    with pytest.warns(BacktestWarning, match="not one loan was to be expected"):
        backtest(lend(world, np.where(world.index % 2, 0.3, 1e-9)))


@pytest.mark.parametrize(
    "retype",
    [
        pd.DataFrame.convert_dtypes,
        lambda f: f.astype("string").fillna("").set_axis([0] * len(f)),
        lambda f: f.assign(defaulted=f.defaulted.map({0: False, 1: True})),
    ],
)
def test_how_the_columns_are_typed_makes_no_difference(world, retype):
    frame = lend(world, 0.1)
    assert backtest(retype(frame)).default_rate == pytest.approx(backtest(frame).default_rate)


def test_a_new_model_that_only_tightens_needs_no_exploration(world):
    frame = lend(world, 0.0).assign(probability=world.old_probability)
    result = backtest(frame, approval_rate=0.5)
    assert result.default_rate == pytest.approx(true_rate(world, "old_probability", 0.5))


def test_approved_loans_without_an_outcome_are_not_counted_as_repaid(world):
    frame = world.assign(propensity=1.0, defaulted=world.defaulted.where(world.index % 3 > 0))
    result = backtest(frame)
    assert result.low < true_rate(world) < result.high
    assert "33.3% of sure approvals have no outcome" in result.warnings[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.drop(columns="propensity"), "no column 'propensity'"),
        (lambda f: f.dropna(), "keep a row for every applicant"),
        (lambda f: pd.concat([f, f.propensity], axis=1), "two columns"),
        (lambda f: f.iloc[:0], "no rows"),
        (lambda f: f.assign(probability=f.probability * 100), "probability is .* from 0 to 1"),
        (lambda f: f.assign(propensity=np.nan), "propensity is empty"),
        (lambda f: f.assign(propensity=0.0), "above 0 where a loan was made"),
        (lambda f: f.assign(defaulted="late"), "defaulted is late"),
        (lambda f: f.fillna(0), "Leave defaulted empty"),
    ],
)
def test_a_table_that_would_mislead_is_refused(world, spoil, message):
    with pytest.raises(ShambaError, match=message):
        backtest(spoil(lend(world, 0.05)))


def test_training_weights_invert_the_propensity_up_to_a_cap():
    weights = training_weights([1.0] * 398 + [0.1, 0.0001])
    assert weights.mean() == pytest.approx(1)
    assert weights[-2] / weights[0] == pytest.approx(10)
    assert 10 < weights[-1] / weights[0] < 1000
