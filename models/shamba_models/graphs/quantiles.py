"""The shape of a series as quantiles over intervals of it, its changes and its spectrum.

The idea is QUANT's (Dempster, Schmidt and Webb, 2024). Training and serving run the same nodes,
so they cannot disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shamba_models.graphs.builder import DOUBLE, FLOAT, Value
from shamba_models.graphs.gaps import fill_gaps
from shamba_models.graphs.sorting import order_statistics
from shamba_models.graphs.transform import Transform
from shamba_models.graphs.views import VIEWS

_MOST_QUANTILES = 65


@dataclass(frozen=True)
class Intervals:
    """Equally wide intervals of one view, and the order statistics to take from each."""

    view: str
    starts: tuple[int, ...]
    width: int
    ranks: tuple[int, ...]
    centred: bool = False
    """Whether every second statistic has the interval's mean taken off."""


@dataclass(frozen=True)
class Column:
    """What one feature measures. `start` and `stop` count steps of the view."""

    channel: int
    view: str
    start: int
    stop: int
    quantile: float


def spread(view: str, steps: int, *, count: int, width: int, quantiles: int) -> Intervals:
    """Spread up to `count` intervals evenly over a view, and quantiles from least to greatest."""
    starts = np.unique(np.linspace(0, steps - width, count).round().astype(int))
    shares = np.linspace(0, 1, quantiles) if quantiles > 1 else np.array([0.5])
    ranks = np.unique((shares * (width - 1)).round().astype(int))
    return Intervals(view, tuple(starts.tolist()), width, tuple(ranks.tolist()))


def quick_plan(length: int) -> list[Intervals]:
    """About 100 features a channel, cheap enough to score a fleet's days on one core."""
    plan = []
    for view, count, quantiles in [("level", 8, 4), ("change", 8, 5), ("spectrum", 8, 3)]:
        steps = VIEWS[view].steps(length)
        if steps >= 1:
            width = -(-steps // count)
            plan.append(spread(view, steps, count=count, width=width, quantiles=quantiles))
    return plan


def dyadic_plan(length: int, *, depth: int, steps_per_quantile: int) -> list[Intervals]:
    """Four views whole, then in halves, quarters and so on, with the intervals between them."""
    plan = []
    for name in ("level", "trend", "bend", "spectrum"):
        steps = VIEWS[name].steps(length)
        for parts in [2**level for level in range(depth) if 2**level <= steps]:
            width = -(-steps // parts)
            quantiles = min(1 + (width - 1) // steps_per_quantile, _MOST_QUANTILES)
            part = spread(name, steps, count=2 * parts - 1, width=width, quantiles=quantiles)
            plan.append(replace(part, centred=quantiles > 1))
    return plan


class QuantileFeatures:
    """Turns (batch, channels, length) into (batch, len(columns)), in a graph or by `transform`.

    Gaps are bridged first, so features say little about coverage. Those of a channel with no
    values are NaN.
    """

    def __init__(self, channels: int, length: int, plan: Sequence[Intervals] | None = None) -> None:
        self.channels, self.length = channels, length
        self.plan = quick_plan(length) if plan is None else list(plan)
        self.transform = Transform(self.add_to, (channels, length))

    @property
    def columns(self) -> list[Column]:
        return [
            Column(channel, part.view, start, start + part.width, rank / max(part.width - 1, 1))
            for channel in range(self.channels)
            for part in self.plan
            for rank in part.ranks
            for start in part.starts
        ]

    def add_to(self, tensor: Value) -> Value:
        """Add the nodes to the graph of `tensor`."""
        # With time first, every step is one contiguous row across the batch.
        series = fill_gaps(tensor, self.length).reshape(-1, self.length).transpose(1, 0)
        views = {
            name: VIEWS[name].add_to(series, self.length)
            for name in dict.fromkeys(part.view for part in self.plan)
        }
        rows = [_statistics(views[part.view], part) for part in self.plan]
        return tensor.graph.concat(rows, axis=0).transpose(1, 0).reshape(-1, len(self.columns))


def _statistics(view: Value, part: Intervals) -> Value:
    """(ranks x intervals, series)"""
    graph = view.graph
    statistics = order_statistics(view, part.starts, part.width, part.ranks)
    if part.centred:
        steps = np.arange(part.width)[:, None] + np.array(part.starts)
        mean = graph.op("ReduceMean", view.cast(DOUBLE).take(steps, axis=0), [0]).cast(FLOAT)
        every_second = np.arange(len(part.ranks), dtype=np.float32) % 2
        statistics = statistics - mean * every_second[:, None, None]
    return graph.op("Flatten", statistics, axis=2)
