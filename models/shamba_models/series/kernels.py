"""Banks of untrained convolution kernels, and the features pooled from their responses.

Three kinds, each after a paper:
- signs: fixed patterns of -1 and 2, pooled above a threshold (MiniRocket and MultiRocket;
  Dempster, Schmidt and Webb 2021; Tan and others 2022);
- shapes: dilated pieces of training series, matched by correlation (RDST; Guillaume, Vrain and
  Elloumi 2022);
- rivals: random kernels that compete in groups at each step (Hydra; Dempster, Schmidt and Webb
  2023).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shamba_models.graphs.builder import FLOAT, Value
from shamba_models.graphs.transform import Transform
from shamba_models.series.cases import Floats

BANK_SIZE = 64
MOST_FEATURES_A_KERNEL = 5
_WIDTH, _SHAPE_WIDTH = 9, 11
_RIVALS = 8
_EXAMPLES = 16
# Inputs are standardised. A response must clear its threshold by this much to count in full, so
# that rounding error on flat stretches, where many responses tie, decides nothing.
_MARGIN = 1e-3
_FLAT_VARIANCE = 1e-3


@dataclass(frozen=True)
class Kernels:
    weights: Floats
    """(kernels, channels, width)"""
    channels: tuple[int, ...]
    dilation: int
    padded: bool
    on_changes: bool = False
    correlate: bool = False
    """Whether responses are divided by the spread of the values under the kernel."""

    def steps(self, length: int) -> int:
        """The length of the response."""
        span = (self.weights.shape[2] - 1) * self.dilation
        return length - self.on_changes - (0 if self.padded else span)

    def respond(self, x: Value, length: int) -> Value:
        """From scaled (batch, channels, length), give (batch, kernels, steps)."""
        x = x.take(self.channels, axis=1)
        if self.on_changes:
            x = x.slice(1, length, axis=2) - x.slice(0, length - 1, axis=2)
        response = self._convolve(x, self.weights)
        if not self.correlate:
            return response
        average = np.full_like(self.weights[:1], 1 / self.weights[0].size)
        mean = self._convolve(x, average)
        variance = x.graph.op("Relu", self._convolve(x * x, average) - mean * mean)
        return response / x.graph.op("Sqrt", variance + _FLAT_VARIANCE)

    def _convolve(self, x: Value, weights: Floats) -> Value:
        pad = weights.shape[2] // 2 * self.dilation if self.padded else 0
        return x.graph.op("Conv", x, weights, dilations=[self.dilation], pads=[pad, pad])


@dataclass(frozen=True)
class ThresholdBank:
    """How often, where, how far and for how long each kernel's response passes its threshold."""

    kernels: Kernels
    thresholds: Floats
    """(kernels, 1)"""

    def add_to(self, x: Value, length: int) -> Value:
        graph, steps = x.graph, self.kernels.steps(length)
        response = self.kernels.respond(x, length) - self.thresholds
        above = graph.op("HardSigmoid", response, alpha=1 / _MARGIN, beta=0.0)
        count = graph.op("ReduceSum", above, [2])
        place = above @ np.linspace(-1, 1, steps, dtype=np.float32)[:, None] / (count + 1.0)
        excess = graph.op("ReduceSum", graph.op("Relu", response), [2]) / (count + 1.0)
        peak = graph.op("ReduceMax", response, [2])
        stays = above.slice(1, steps, axis=2) * above.slice(0, steps - 1, axis=2)
        spell = count / (count - graph.op("ReduceSum", stays, [2]) + 1.0)
        return graph.op("Flatten", graph.concat([count, place, excess, peak, spell], axis=1))


@dataclass(frozen=True)
class RivalBank:
    """How strongly each kernel wins in its group, and how often it comes last."""

    kernels: Kernels

    def add_to(self, x: Value, length: int) -> Value:
        graph, steps = x.graph, self.kernels.steps(length)
        response = self.kernels.respond(x, length).reshape(0, -1, _RIVALS, steps)
        # Each rival has a small head start on the next, which settles ties on flat stretches.
        response += np.linspace(0, _MARGIN, _RIVALS, dtype=np.float32)[:, None]
        best = graph.op("ReduceMax", response, [2])
        wins = graph.op("Equal", response, best).cast(FLOAT) @ best.transpose(0, 1, 3, 2)
        worst = graph.op("Equal", response, graph.op("ReduceMin", response, [2])).cast(FLOAT)
        tallies = graph.concat([wins, graph.op("ReduceSum", worst, [3])], axis=3)
        return graph.op("Flatten", graph.op("Sqrt", graph.op("Relu", tallies)))


type Bank = ThresholdBank | RivalBank
type DrawBank = Callable[[Floats, int, int, np.random.Generator], Bank]
"""Makes bank `index` of `count`, given scaled training series."""


def draw_signs(x: Floats, index: int, count: int, rng: np.random.Generator) -> Bank:
    layout = _layout(x, index, count, rng)
    pattern = np.array([2] * 3 + [-1] * 6, np.float32)
    weights = rng.permuted(np.broadcast_to(pattern, layout.weights.shape), axis=2)
    return _with_thresholds(replace(layout, weights=weights), x, rng.random(BANK_SIZE), rng)


def draw_rivals(x: Floats, index: int, count: int, rng: np.random.Generator) -> Bank:
    layout = _layout(x, index, count, rng)
    weights = rng.standard_normal(layout.weights.shape, np.float32)
    weights -= weights.mean(axis=2, keepdims=True)
    weights /= np.abs(weights).sum(axis=2, keepdims=True)
    return RivalBank(replace(layout, weights=weights, padded=True))


def draw_shapes(x: Floats, index: int, count: int, rng: np.random.Generator) -> Bank:
    cases, channels, length = x.shape
    width = min(_SHAPE_WIDTH, length)
    dilation = _dilation(length, width, index / count, rng.random() / count)
    channel = int(rng.integers(channels))
    starts = rng.integers(length - (width - 1) * dilation, size=(BANK_SIZE, 1))
    steps = starts + np.arange(width) * dilation
    pieces = x[rng.integers(cases, size=(BANK_SIZE, 1)), channel, steps]
    # A flat piece has no shape to match. A little noise turns it into a random kernel.
    pieces += _MARGIN * rng.standard_normal(pieces.shape, np.float32)
    pieces -= pieces.mean(axis=1, keepdims=True)
    pieces /= np.maximum(pieces.std(axis=1, keepdims=True), _MARGIN / 10) * width
    kernels = Kernels(pieces[:, None], (channel,), dilation, padded=False, correlate=True)
    return _with_thresholds(kernels, x, rng.uniform(0.85, 0.95, BANK_SIZE), rng)


def _layout(x: Floats, index: int, count: int, rng: np.random.Generator) -> Kernels:
    """Blank kernels. Successive banks dilate more, and take turns at changes and padding."""
    _, channels, length = x.shape
    mixed = int(2 ** rng.uniform(0, np.log2(min(channels, _WIDTH) + 1)))
    return Kernels(
        weights=np.zeros((BANK_SIZE, mixed, _WIDTH), np.float32),
        channels=tuple(rng.choice(channels, mixed, replace=False).tolist()),
        dilation=_dilation(length - 1, _WIDTH, index / count, rng.random() / count),
        padded=index % 4 < 2 or length <= _WIDTH,
        on_changes=index % 2 == 1 and length > 1,
    )


def _dilation(length: int, width: int, share: float, jitter: float) -> int:
    widest = max((length - 1) / max(width - 1, 1), 1)
    return int(widest ** (share + jitter))


def _with_thresholds(
    kernels: Kernels, x: Floats, quantiles: NDArray[np.float64], rng: np.random.Generator
) -> ThresholdBank:
    """Set each kernel's threshold at a quantile of its response to one training series."""
    respond = Transform(lambda rows: kernels.respond(rows, x.shape[2]), x.shape[1:])
    responses = respond(x[rng.integers(len(x), size=_EXAMPLES)])
    each = np.arange(BANK_SIZE)
    ordered = np.sort(responses[each % _EXAMPLES, each], axis=1)
    thresholds = ordered[each, (quantiles * ordered.shape[1]).astype(int)] + _MARGIN
    return ThresholdBank(kernels, thresholds[:, None])
