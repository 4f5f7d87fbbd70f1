import numpy as np
import pandas as pd
import pytest

from shamba_models.graphs.gaps import fill_from_other_days, fill_gaps
from shamba_models.graphs.transform import Transform


def carried(x):
    rows = pd.DataFrame(x.reshape(-1, x.shape[-1]).T)
    return rows.ffill().bfill().to_numpy().T.reshape(x.shape)


@pytest.mark.parametrize("length", [1, 96, 97, 1000])
@pytest.mark.parametrize("missing", [0.3, 0.997])
def test_a_gap_of_any_length_takes_the_last_value(length, missing):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2, length)).astype(np.float32)
    x[rng.random(x.shape) < missing] = np.nan
    filled = Transform(lambda tensor: fill_gaps(tensor, length), x.shape[1:])(x)
    np.testing.assert_array_equal(filled, carried(x))


def test_a_missing_day_repeats_the_one_before_it():
    days = np.random.default_rng(0).normal(size=(3, 2, 5, 4)).astype(np.float32)
    days[0, :, 2:4] = days[1, :, 0] = days[2, 1] = days[2, 0, 3, 1] = np.nan
    fill = Transform(lambda tensor: fill_from_other_days(tensor, 5, 4), (2, 20))
    expected = carried(days.swapaxes(2, 3)).swapaxes(2, 3)
    np.testing.assert_array_equal(fill(days.reshape(3, 2, 20)), expected.reshape(3, 2, 20))
