"""Inputs on which exported models most often go wrong."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import onnx

Arrays = Mapping[str, NDArray[np.generic]]

ROWS = 128
_MOST_THRESHOLDS = 512
# These hand on their first input's columns in place.
_KEEP_COLUMNS = {"Identity", "Concat", "Cast"}


def probes(graph: onnx.GraphProto, examples: Arrays) -> Iterator[tuple[str, Arrays]]:
    """Give each variation of some real rows, with the words that describe it."""
    random = np.random.default_rng(0)
    count = len(next(iter(examples.values())))
    rows = _take(examples, random.permutation(count)[:ROWS])
    yield "ordinary rows", rows
    yield "rows with missing values", _blank(rows, random, share=0.3, axes=3)
    yield "rows with missing channels", _blank(rows, random, share=0.4, axes=2)
    yield "rows with every value missing", _blank(rows, random, share=1, axes=1)
    for name, columns, thresholds in _splits_on_inputs(graph):
        chosen = random.permutation(len(columns))[:_MOST_THRESHOLDS]
        at = thresholds[chosen]
        values = np.concatenate([np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)])
        edges = _take(examples, random.integers(count, size=len(values)))
        edges[name][np.arange(len(values)), np.tile(columns[chosen], 3)] = values
        yield "values near a tree's thresholds", edges


def _take(arrays: Arrays, rows: NDArray[np.int64]) -> dict[str, NDArray[np.generic]]:
    return {name: array[rows] for name, array in arrays.items()}


def _blank(arrays: Arrays, random: np.random.Generator, *, share: float, axes: int) -> Arrays:
    """Set a share of the cells of the first `axes` axes to NaN."""
    blanked = {name: array.copy() for name, array in arrays.items()}
    for array in blanked.values():
        if array.dtype.kind == "f":
            array[random.random(array.shape[:axes]) < share] = np.nan
    return blanked


def _splits_on_inputs(
    graph: onnx.GraphProto,
) -> Iterator[tuple[str, NDArray[np.int64], NDArray[np.float32]]]:
    """Find tree splits that test an input's column as it is: (input, columns, thresholds)."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    sources = {n.output[0]: n.input[0] for n in graph.node if n.op_type in _KEEP_COLUMNS}
    for node in graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if not node.op_type.startswith("TreeEnsemble") or "nodes_values" not in attributes:
            continue
        name = node.input[0]
        while name in sources:
            name = sources[name]
        if len(shapes.get(name, ())) != 2:
            continue
        columns = np.array(attributes["nodes_featureids"].ints, np.int64)
        thresholds = np.array(attributes["nodes_values"].floats, np.float32)
        is_split = np.array(attributes["nodes_modes"].strings) != b"LEAF"
        usable = is_split & (columns < shapes[name][1].dim_value) & (np.abs(thresholds) < 1e30)
        if usable.any():
            yield name, columns[usable], thresholds[usable]
