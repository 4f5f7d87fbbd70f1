from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_models.graphs.quantiles import Intervals, QuantileFeatures, spread
from shamba_models.graphs.views import TREND_LAG, VIEWS

PLAIN_VIEWS = {
    "level": lambda x: x,
    "change": np.diff,
    "trend": lambda x: x[TREND_LAG:] - x[:-TREND_LAG],
    "bend": lambda x: np.diff(x, 2),
    "spectrum": lambda x: np.abs(np.fft.rfft(x))[1:],
}


def gappy(cases, channels, length, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(cases, channels, length)).astype(np.float32)
    x[rng.random(x.shape) < 0.3] = np.nan
    x[0, 0] = np.nan
    return x


def every_view(length):
    return [
        spread(name, view.steps(length), count=3, width=view.steps(length) // part, quantiles=4)
        for name, view in VIEWS.items()
        for part in (1, 5)
    ]


@pytest.mark.parametrize("length", [11, 96, 301])
def test_each_feature_is_the_quantile_that_its_column_names(length):
    x = gappy(3, 2, length)
    features = QuantileFeatures(2, length, every_view(length))

    def plainly(case, column):
        filled = pd.Series(case[column.channel], dtype=float).ffill().bfill().to_numpy()
        view = PLAIN_VIEWS[column.view](filled)
        return np.quantile(view[column.start : column.stop], column.quantile)

    expected = [[plainly(case, column) for column in features.columns] for case in x]
    np.testing.assert_allclose(features.transform(x), expected, atol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data(), st.integers(1, 30))
def test_any_ranks_of_any_width_match_a_sort(data, width):
    ranks = tuple(sorted(data.draw(st.sets(st.integers(0, width - 1), min_size=1))))
    x = np.random.default_rng(width).integers(0, 9, (200, 1, width)).astype(np.float32)
    found = QuantileFeatures(1, width, [Intervals("level", (0,), width, ranks)]).transform(x)
    np.testing.assert_array_equal(found, np.sort(x[:, 0])[:, ranks])


def test_centring_takes_the_mean_off_every_second_statistic():
    plan = [Intervals("level", (0,), 4, (0, 1, 2, 3), centred=True)]
    found = QuantileFeatures(1, 4, plan).transform(np.array([[[9, 1, 4, 2]]], np.float32))
    assert found.tolist() == [[1, 2 - 4, 4, 9 - 4]]


@pytest.mark.parametrize("length", [96, 301])
def test_a_series_gives_the_same_bits_alone_as_in_a_batch(length):
    x = gappy(6, 1, length)
    x[1] = 0.1
    x[2] = np.arange(length) % 4
    plan = [replace(part, centred=True) for part in every_view(length)]
    features = QuantileFeatures(1, length, plan)
    alone = np.concatenate([features.transform(case[None]) for case in x])
    np.testing.assert_array_equal(alone, features.transform(x))


@pytest.mark.parametrize("length", [1, 2, 24, 96])
def test_no_days_give_no_rows_at_any_length(length):
    features = QuantileFeatures(2, length)
    assert features.transform(gappy(1, 2, length)).shape == (1, len(features.columns))
    assert features.transform(gappy(1, 2, length)[:0]).shape == (0, len(features.columns))
