"""One suite that every series model passes."""

import copy
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from shamba_featurestore.errors import ShambaError
from shamba_models.graphs.runtime import Session
from tests.models.series.examples import NAMES, SERVED, awkward, fit, pumping, small

every_model = pytest.mark.parametrize("name", NAMES)
fitted = cache(fit)


@every_model
def test_it_learns_three_named_classes_through_gaps(name):
    x, y = pumping(30, seed=1)
    assert fitted(name).classes_.tolist() == ["evening", "morning", "pulsed"]
    assert fitted(name).score(x, y) >= 0.9


@every_model
def test_the_seed_alone_decides_the_model(name):
    np.random.seed(99)
    torch.manual_seed(99)
    untouched = torch.get_rng_state()
    again = clone(fitted(name)).fit(*pumping(60, seed=0))
    expected = fitted(name).predict_proba(awkward())
    np.testing.assert_array_equal(again.predict_proba(awkward()), expected)
    assert torch.equal(torch.get_rng_state(), untouched)
    assert not np.array_equal(fit(name, seed=1).predict_proba(awkward()), expected)


@every_model
def test_any_holes_still_give_probabilities(name):
    probabilities = fitted(name).predict_proba(awkward())
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert fitted(name).predict_proba(awkward()[:0]).shape == (0, 3)


@every_model
def test_a_gap_reads_as_the_last_value_and_not_as_zero(name):
    held, _ = pumping(9, seed=1)
    held[:, :2, 8:] = np.array([[10], [500]])
    gappy = held.copy()
    gappy[:, :, 9:] = np.nan
    model = fitted(name)
    np.testing.assert_array_equal(model.predict_proba(gappy), model.predict_proba(held))
    assert not np.allclose(model.predict_proba(gappy), model.predict_proba(np.nan_to_num(gappy)))


@every_model
def test_it_can_be_asked_to_read_the_masks(name):
    y = np.arange(32) % 2
    x = np.ones((32, 1, 16), np.float32)
    x[y == 1, :, 4:12] = np.nan
    model = small(name, read_masks=True).fit(x, y)
    assert model.score(x, y) == 1
    if name in SERVED:
        served = Session(model.to_onnx()).run({"tensor": x})["probabilities"]
        np.testing.assert_allclose(served, model.predict_proba(x), atol=2e-5)


@every_model
def test_a_channel_that_never_reported_in_training_is_ignored(name):
    x, _ = pumping(9, seed=1)
    expected = fitted(name).predict_proba(x)
    x[:, 2] = np.arange(32) * 100
    np.testing.assert_array_equal(fitted(name).predict_proba(x), expected)


@pytest.mark.parametrize("name", SERVED)
def test_the_onnx_model_agrees_in_a_batch_and_case_by_case(name):
    model = fitted(name).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    session = Session(model)
    assert (session.inputs, session.outputs) == (["tensor"], ["probabilities"])
    x = np.concatenate([awkward(), pumping(60, seed=0)[0]])
    for batch_size in (1, 64):
        served = session.run({"tensor": x}, batch_size=batch_size)["probabilities"]
        np.testing.assert_allclose(served, fitted(name).predict_proba(x), atol=2e-5)


def test_a_fresh_process_fits_the_same_models(tmp_path):
    script = """
import sys, numpy, torch
from tests.models.series.examples import NAMES, awkward, fit
torch.set_num_threads(int(sys.argv[2]))
numpy.savez(sys.argv[1], **{name: fit(name).predict_proba(awkward()) for name in NAMES})
"""
    result = tmp_path / "fresh.npz"
    command = [sys.executable, "-c", script, result, str(torch.get_num_threads())]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True)
    with np.load(result) as fresh:
        for name in NAMES:
            np.testing.assert_array_equal(fresh[name], fitted(name).predict_proba(awkward()), name)


@every_model
@pytest.mark.parametrize("length", [1, 7])
def test_two_short_series_without_a_channel_axis_are_enough(name, length):
    x = np.array([np.zeros(length), np.arange(length) + 1.0])
    steps = []
    brief = {"max_steps": 2} if hasattr(small(name), "max_steps") else {}
    model = small(name, progress=lambda *step: steps.append(step), **brief).fit(x, [True, False])
    assert model.predict(x).dtype == bool
    assert np.isfinite(model.predict_proba(x)).all()
    assert steps[-1][1] == steps[-1][2]


@every_model
def test_weights_settle_which_of_two_contradicting_labels_wins(name):
    x, y = pumping(30, seed=0)
    x, y = x[y != "pulsed"], y[y != "pulsed"] == "morning"
    weights = np.repeat([0.05, 1.0], len(y))
    twins = np.tile(np.arange(len(y)), 2)
    model = small(name).fit(np.vstack([x, x]), np.append(y, ~y), weights, groups=twins)
    assert model.score(x, ~y) >= 0.9


@every_model
def test_a_copy_predicts_alike(name):
    expected = fitted(name).predict_proba(awkward())
    np.testing.assert_array_equal(copy.deepcopy(fitted(name)).predict_proba(awkward()), expected)


@every_model
def test_series_of_another_shape_are_refused_with_the_difference(name):
    with pytest.raises(ShambaError, match=r"2 channel\(s\) of 32 steps.*takes 3 of 32"):
        fitted(name).predict(awkward()[:, :2])
    with pytest.raises(NotFittedError):
        small(name).predict(awkward())
