"""The shortcuts in the ridge, the kernels and the neighbour search, against the long way round."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from shamba_models import create
from shamba_models.graphs.transform import Transform
from shamba_models.series import kernels, ridge
from shamba_models.series.cases import read_cases


@pytest.mark.parametrize("features", [5, 80])
def test_left_out_errors_equal_refitting_without_each_group(features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, features)).astype(np.float32)
    targets = rng.normal(size=(30, 2)).astype(np.float32)
    group = np.append(np.arange(10), rng.integers(10, 14, 20))
    basis, energy = ridge._left_singular(x)
    found = ridge._left_out_errors(basis, (energy / (energy + 3))[None], targets, group)[0]
    for held in (group == g for g in np.unique(group)):
        refit = Ridge(alpha=3, fit_intercept=False).fit(x[~held], targets[~held])
        np.testing.assert_allclose(found[held], targets[held] - refit.predict(x[held]), atol=1e-3)


def test_the_ridge_is_not_fooled_into_confidence_by_a_customers_similar_days():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(200), 3)
    x = (rng.normal(size=(200, 300))[customer] + rng.normal(size=(600, 300)) / 10).astype("f4")
    strangers = rng.normal(size=(200, 300)).astype("f4")

    def spread(groups):
        model = ridge.fit_ridge(x.copy(), read_cases(x, customer < 40, groups=groups))
        return np.diff(model.logits(strangers)).std()

    assert spread(customer) < 0.5 < 2 < spread(None)


def test_the_ridges_probabilities_match_how_often_a_rare_class_comes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 10)).astype("f4")
    truth = 1 / (1 + np.exp(3 - 1.5 * x[:, 0]))
    model = ridge.fit_ridge(x.copy(), read_cases(x, rng.random(4000) < truth))
    found = 1 / (1 + np.exp(-np.diff(model.logits(x))[:, 0]))
    assert np.abs(found - truth).mean() < 0.02


def respond(bank, x):
    return Transform(lambda rows: bank.kernels.respond(rows, x.shape[2]), x.shape[1:])(x)


def pool(bank, x):
    return Transform(lambda rows: bank.add_to(rows, x.shape[2]), x.shape[1:])(x)


def test_threshold_features_are_count_place_excess_peak_and_spell():
    copy = kernels.Kernels(np.ones((1, 1, 1), "f4"), (0,), dilation=1, padded=False)
    x = np.array([[[0, 3, 5, 0, 2]]], "f4")
    found = pool(kernels.ThresholdBank(copy, np.ones((1, 1), "f4")), x)
    np.testing.assert_allclose(found, [[3, (-0.5 + 0 + 1) / 4, (2 + 4 + 1) / 4, 4, 3 / (2 + 1)]])


def test_a_shape_matches_its_source_at_any_level_and_scale():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 1, 60)).astype("f4")
    bank = kernels.draw_shapes(x, 3, 4, rng)
    assert bank.kernels.dilation > 1
    np.testing.assert_allclose(respond(bank, 3 * x + 2).max(axis=2), 1, atol=0.01)


def test_each_step_has_one_last_rival_even_where_the_series_is_flat():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=20), np.zeros(40)).astype("f4")[None, None]
    bank = kernels.draw_rivals(x, 0, 4, rng)
    last = pool(bank, x).reshape(8, 8, 2)[:, :, 1] ** 2
    np.testing.assert_allclose(last.sum(axis=1), 60, rtol=1e-5)


def warped_distance(a, b, shift):
    cost = np.full((a.shape[1] + 1, b.shape[1] + 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(a.shape[1], b.shape[1]):
        if abs(i - j) <= shift:
            before = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = before + ((a[:, i] - b[:, j]) ** 2).sum()
    return cost[-1, -1]


@pytest.mark.parametrize(("neighbours", "window"), [(1, 1.0), (3, 0.25)])
def test_abandoning_alignments_early_finds_the_same_neighbours(neighbours, window):
    x = np.random.default_rng(0).normal(size=(30, 2, 12)).cumsum(axis=2)
    x /= x[:20].std(axis=(0, 2), keepdims=True)
    model = create("dtw", neighbours=neighbours, window=window).fit(x[:20], np.arange(20))
    for query, votes in zip(x[20:], model.predict_proba(x[20:]), strict=True):
        distances = [warped_distance(query, known, window * 12) for known in x[:20]]
        assert set(np.flatnonzero(votes)) == set(np.argsort(distances)[:neighbours])
