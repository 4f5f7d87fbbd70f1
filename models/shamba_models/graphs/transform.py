"""Run a piece of graph on arrays, so that training sees what the served model will."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shamba_models.graphs.builder import Graph, Value
from shamba_models.graphs.runtime import Session


class Transform:
    """The graph is loaded on first use, and left behind when the transform is copied."""

    def __init__(self, add_to: Callable[[Value], Value], shape: Sequence[int]) -> None:
        self._add_to, self._shape = add_to, tuple(shape)

    def __call__(self, rows: NDArray[np.float32], batch_size: int = 128) -> NDArray[np.float32]:
        return self._session.run({"rows": rows}, batch_size=batch_size)["result"]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Transform, (self._add_to, self._shape)

    @cached_property
    def _session(self) -> Session:
        graph = Graph()
        graph.output("result", self._add_to(graph.input("rows", [None, *self._shape])), None)
        return Session(graph.model())
