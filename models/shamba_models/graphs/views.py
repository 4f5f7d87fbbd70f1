"""Ways to look at a series. Each maps (time, series) to (steps, series).

A series gives the same bits whatever else is in its batch. Trees rely on that: a last-digit
difference could send a row down another branch.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shamba_models.graphs.builder import DOUBLE, FLOAT, Value

TREND_LAG = 5
_LONGEST_MATRIX_DFT = 256
_NOISE_FLOOR = 1e-6


@dataclass(frozen=True)
class View:
    steps: Callable[[int], int]
    """The view's length, given the series'. Below 1, the series is too short for it."""
    add_to: Callable[[Value, int], Value]


def _difference(series: Value, length: int, lag: int = 1) -> Value:
    return series.slice(lag, length, axis=0) - series.slice(0, length - lag, axis=0)


def _spectrum(series: Value, length: int) -> Value:
    """The amplitude of 1, 2, ... cycles in the series."""
    graph, bins = series.graph, length // 2
    # Sums run in an order that depends on the batch; in float64 that is lost in the rounding.
    precise = series.cast(DOUBLE)
    if length <= _LONGEST_MATRIX_DFT:
        angles = 2 * np.pi * np.outer(np.arange(bins + 1), np.arange(length)) / length
        real = (graph.constant(np.cos(angles)) @ precise).cast(FLOAT)
        imaginary = (graph.constant(np.sin(angles)) @ precise).cast(FLOAT)
        power = real * real + imaginary * imaginary
    else:
        signals = precise.transpose(1, 0).reshape(0, length, 1)
        parts = graph.op("DFT", signals, axis=1, onesided=1).cast(FLOAT)
        power = graph.op("ReduceSumSquare", parts, [2], keepdims=0).transpose(1, 0)
    amplitude = graph.op("Sqrt", power)
    # Where the true amplitude is zero only rounding error is left, and a tree could split on it.
    floor = graph.op("ReduceMax", amplitude, [0]) * _NOISE_FLOOR
    return graph.op("Max", amplitude.slice(1, bins + 1, axis=0), floor)


VIEWS = {
    "level": View(lambda n: n, lambda series, _: series),
    "change": View(lambda n: n - 1, _difference),
    "trend": View(lambda n: n - TREND_LAG, lambda series, n: _difference(series, n, TREND_LAG)),
    "bend": View(lambda n: n - 2, lambda series, n: _difference(_difference(series, n), n - 1)),
    "spectrum": View(lambda n: n // 2, _spectrum),
}
