import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

from shamba_models.graphs import trees
from shamba_models.graphs.builder import Graph
from shamba_models.graphs.runtime import Session


@pytest.fixture(scope="module")
def table():
    """Column 0 is never missing, column 1 tells by being missing, and column 2 is often zero."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 4)).astype(np.float32)
    x[:, 1][rng.random(400) < 0.3] = np.nan
    x[:, 2] = x[:, 2].round()
    signal = x[:, 0] + 2 * np.isnan(x[:, 1]) + x[:, 2] + rng.normal(size=400)
    return x, np.digitize(signal, [0, 1.5])


def awkward_rows(x, forest):
    """Rows that sit on each threshold and on its neighbours, and rows with NaN anywhere."""
    rng = np.random.default_rng(1)
    rows = [np.where(rng.random(x.shape) < 0.3, np.nan, x)]
    for tree in forest:
        for node in np.flatnonzero((tree.left != trees.LEAF) & np.isfinite(tree.threshold)):
            at = np.float32(tree.threshold[node])
            for value in (np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)):
                rows.append(x[rng.integers(len(x), size=4)])
                rows[-1][:, tree.feature[node]] = value
    return np.concatenate(rows).astype(np.float32)


def run(forest, x):
    graph = Graph()
    total = trees.add_trees(graph.input("x", [None, x.shape[1]]), forest)
    graph.output("total", total, [None, forest[0].value.shape[1]])
    return Session(graph.model()).run({"x": x})["total"]


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, RandomForestClassifier])
def test_a_forest_agrees_on_thresholds_and_missing_values(table, kind):
    model = kind(5, random_state=0).fit(*table)
    forest = trees.from_forest(model)
    rows = awkward_rows(table[0], forest)
    np.testing.assert_allclose(run(forest, rows), model.predict_proba(rows), atol=1e-6)


def test_a_regression_forest_agrees(table):
    model = RandomForestRegressor(5, random_state=0).fit(*table)
    found = run(trees.from_forest(model), table[0])
    np.testing.assert_allclose(found[:, 0], model.predict(table[0]), atol=1e-6)


@pytest.mark.parametrize(("classes", "min_child_samples"), [(2, 5), (3, 5), (2, 1000)])
def test_lightgbm_agrees_on_thresholds_and_missing_values(table, classes, min_child_samples):
    x, y = table
    model = lightgbm.LGBMClassifier(
        n_estimators=8, min_child_samples=min_child_samples, n_jobs=1, verbose=-1
    ).fit(x, np.minimum(y, classes - 1))
    forest = trees.from_lightgbm(model.booster_)
    rows = awkward_rows(x, forest)
    expected = model.booster_.predict(rows, raw_score=True, num_threads=1).reshape(len(rows), -1)
    np.testing.assert_allclose(run(forest, rows), expected, atol=1e-5)


def test_contributions_add_up_to_the_score_and_go_to_the_topics_that_moved_it(table):
    x, y = table
    model = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(x, y > 0)
    forest = trees.from_lightgbm(model.booster_)
    found = run([trees.with_contributions(tree, [0, 0, 0, 1], 2) for tree in forest], x)
    base = sum(tree.value[0, 0] for tree in forest)
    np.testing.assert_allclose(base + found[:, 1:].sum(axis=1), found[:, 0], atol=1e-5)
    signal, noise = np.abs(found[:, 1:]).mean(axis=0)
    assert signal > 5 * noise


def test_categorical_splits_are_refused(table):
    x, y = table
    data = lightgbm.Dataset(np.abs(x[:, 2:3]), y > 0, categorical_feature=[0])
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, data, 2)
    with pytest.raises(ValueError, match="Categorical"):
        trees.from_lightgbm(booster)
