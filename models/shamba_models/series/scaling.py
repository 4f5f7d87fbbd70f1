"""Put channels on one scale, with no gaps, for the models that cannot take NaN."""

import numpy as np

from shamba_models.graphs.builder import Value
from shamba_models.graphs.gaps import fill_gaps
from shamba_models.graphs.transform import Transform
from shamba_models.series.cases import Floats

_FARTHEST = 1e4
"""In standard deviations. It keeps a wild reading from overflowing what follows."""


class Scaler:
    """Standardises each channel by its observed values, and bridges gaps.

    A case's absent channel reads as the training mean. A channel that was absent or constant
    throughout training is ignored, since nothing can have been learnt about it.
    `squash` also reins in outliers, with asinh.
    """

    def __init__(self, x: Floats, *, squash: bool = False) -> None:
        _, self.channels, self.length = x.shape
        self.squash = squash
        self.mean = np.zeros((self.channels, 1), np.float32)
        self.gain = np.zeros((self.channels, 1), np.float32)
        for channel in range(self.channels):
            observed = x[:, channel][~np.isnan(x[:, channel])]
            if observed.size and observed.min() < observed.max():
                self.mean[channel] = observed.mean(dtype=np.float64)
                self.gain[channel] = 1 / observed.std(dtype=np.float64)
        self.transform = Transform(self.add_to, x.shape[1:])

    def add_to(self, tensor: Value) -> Value:
        scaled = ((fill_gaps(tensor, self.length) - self.mean) * self.gain).fill_nan(0.0)
        scaled = tensor.graph.op("Clip", scaled, -_FARTHEST, _FARTHEST)
        return tensor.graph.op("Asinh", scaled) if self.squash else scaled
