"""What the trees see: the day's features, and quantiles of its tensor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shamba_models.bundle.probes import Arrays
from shamba_models.day_models.topics import Topics
from shamba_models.graphs.builder import DOUBLE, FLOAT, Graph, Value
from shamba_models.graphs.quantiles import Intervals, QuantileFeatures, spread
from shamba_models.graphs.runtime import Session
from shamba_models.graphs.views import VIEWS
from shamba_models.serving.manifest import Inputs


def whole_day_plan(slots: int) -> list[Intervals]:
    """Fine quantiles of the whole day in every view: what a day is like, whenever it happens."""
    lengths = {name: view.steps(slots) for name, view in VIEWS.items()}
    return [
        spread(name, steps, count=1, width=steps, quantiles=min(max(3, steps // 4), 24))
        for name, steps in lengths.items()
        if steps >= 1
    ]


@dataclass(frozen=True)
class Shapes:
    """Columns: the day's features, then each day's quantiles, averaged over the span."""

    inputs: Inputs
    plan: Callable[[int], list[Intervals]]
    scale_free: bool = False
    """Whether to add the quantiles again, of the day divided by its own mean size."""

    def topics(self, topics: Topics) -> list[int]:
        """Give each column's topic."""
        columns = self._quantiles.columns
        of_tensor = [topics.of_quantile(column) for column in columns]
        return [*topics.of_features, *of_tensor * (1 + self.scale_free)]

    def add_to(self, tensor: Value, features: Value) -> Value:
        graph, span = tensor.graph, self.inputs.span_days
        channels, slots = len(self.inputs.channels), self.inputs.slots
        if span > 1:
            by_day = tensor.reshape(-1, channels, span, slots).transpose(0, 2, 1, 3)
            tensor = by_day.reshape(-1, channels, slots)
        versions = [tensor]
        if self.scale_free:
            size = _mean_of_known(graph.op("Abs", tensor), axis=2, keep_axis=True)
            versions.append(tensor / (size + 1e-6))
        parts = [self._quantiles.add_to(version) for version in versions]
        if span > 1:
            width = len(self._quantiles.columns)
            parts = [_mean_of_known(part.reshape(-1, span, width), axis=1) for part in parts]
        return graph.concat([features, *parts], axis=1)

    def transform(self, arrays: Arrays) -> NDArray[np.float32]:
        """Compute the columns with the very nodes that will be served."""
        return self._session.run(arrays)["columns"]

    @cached_property
    def _quantiles(self) -> QuantileFeatures:
        slots = self.inputs.slots
        return QuantileFeatures(len(self.inputs.channels), slots, self.plan(slots))

    @cached_property
    def _session(self) -> Session:
        graph, inputs = Graph(), self.inputs
        columns = self.add_to(
            graph.input("tensor", [None, *inputs.shape]),
            graph.input("features", [None, len(inputs.features)]),
        )
        width = len(inputs.features) + len(self._quantiles.columns) * (1 + self.scale_free)
        graph.output("columns", columns, [None, width])
        return Session(graph.model())


def _mean_of_known(values: Value, *, axis: int, keep_axis: bool = False) -> Value:
    """NaN where nothing is known. Summed in float64, so that batch size changes no bit."""
    graph = values.graph
    known = graph.op("Equal", values, values).cast(DOUBLE)
    total, count = (
        graph.op("ReduceSum", part, [axis], keepdims=int(keep_axis))
        for part in (values.fill_nan(0.0).cast(DOUBLE), known)
    )
    return (total / count).cast(FLOAT)
