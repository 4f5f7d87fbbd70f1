import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from shamba_featurestore.errors import ShambaError
from shamba_models import create
from shamba_models.series.cases import read_cases, read_series
from tests.models.series.examples import pumping, small

X, Y = np.ones((4, 1, 8)), [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [[1, 2], [1], [2], [3]]}, "Pad shorter series with NaN"),
        ({"x": np.full((4, 8), "wet")}, "not a regular array of numbers"),
        ({"x": np.ones(4)}, r"shape \(4,\). Pass \(cases, channels, time\)"),
        ({"x": np.ones((4, 1, 0))}, r"shape \(4, 1, 0\)"),
        ({"x": X * np.inf}, "infinite"),
        ({"x": X * 1e300}, "beyond"),
        ({"x": X[:0], "y": []}, "0 class"),
        ({"y": [0, 1]}, "one value a case, 4 in all"),
        ({"y": [1, 1, 1, 1]}, "1 class"),
        ({"y": ["good", None, "bad", "bad"]}, "y has missing values"),
        ({"y": pd.Series(["good", 1, 0, 0])}, "y mixes"),
        ({"y": [0.1, 0.7, 0.2, 0.9]}, "Pass class labels"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"sample_weight": [1, 0, 1, 0]}, "1 class"),
        ({"groups": ["a"]}, "groups has shape"),
        ({"unlabelled": np.ones((9, 2, 8))}, "unlabelled has 2 channel"),
    ],
)
def test_bad_input_is_refused_with_the_reason(arguments, message):
    with pytest.raises(ShambaError, match=message):
        create("quant").fit(**{"x": X, "y": Y, **arguments})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet50", {}, 'no model named "resnet50". Choose from .*convrnn'),
        ("quant", {"epochs": 3}, 'no option "epochs". It takes .*trees'),
        ("quant", {"trees": 0}, "trees is 0"),
        ("quant", {"trees": "many"}, "trees is 'many'"),
        ("quant", {"trees": 2.5}, "trees is 2.5"),
        ("quant", {"seed": -1}, "seed is -1"),
        ("convrnn", {"batch_size": 0}, "batch_size is 0"),
        ("convrnn", {"learning_rate": float("nan")}, "learning_rate is nan"),
        ("pretrained", {"fine_tune": "no"}, "fine_tune is 'no'"),
    ],
)
def test_bad_names_and_options_are_refused_with_the_reason(name, options, message):
    with pytest.raises(ShambaError, match=message):
        create(name, **options).fit(X, Y)


def test_masked_arrays_and_nullable_frames_mean_nan():
    expected = [[[1, np.nan]], [[3, 4]]]
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    np.testing.assert_array_equal(read_series(masked), expected)
    frame = pd.DataFrame([[1, None], [3, 4]], dtype="Int64")
    np.testing.assert_array_equal(read_series(frame), expected)


def test_thinning_keeps_every_rare_case_and_the_balance_of_weight():
    y = np.repeat([0, 1], [950, 50])
    sample = read_cases(np.ones((1000, 4)), y).at_most(200, np.random.default_rng(0))
    assert np.bincount(sample.y).tolist() == [150, 50]
    assert np.average(sample.y, weights=sample.weight) == pytest.approx(0.05)


def test_folds_keep_groups_whole_and_share_out_the_rare_class():
    customer = np.repeat(np.arange(50), 7)
    cases = read_cases(np.ones((350, 4)), customer < 5, groups=[f"c{c}" for c in customer])
    fold = cases.folds(5, np.random.default_rng(0)).reshape(50, 7)
    assert (fold == fold[:, :1]).all()
    assert sorted(fold[:5, 0]) == [0, 1, 2, 3, 4]


def test_scikit_learn_can_cross_validate_a_model():
    assert cross_val_score(small("quant"), *pumping(30, seed=0), cv=2).min() >= 0.9


def test_series_best_needs_no_torch_and_networks_say_how_to_get_it():
    script = """
import sys

class NoTorch:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoTorch())
from shamba_models import create
assert not {"sklearn", "onnxruntime", "pandas"} & set(sys.modules)
create("series-best", trees=2, kernels=64).fit([[0, 1, 0], [1, 0, 1]], [0, 1]).to_onnx()
create("convrnn")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.strip().endswith("pip install '.[torch]'")
