"""Bridge gaps in a series inside the graph, so that missing never reads as zero."""

import numpy as np

from shamba_models.graphs.builder import FLOAT, INT64, Value


def fill_gaps(tensor: Value, length: int) -> Value:
    """Carry the last value of (batch, channels, time) across each gap.

    A gap at the start takes the first value. A channel with no value at all stays NaN.
    """
    graph = tensor.graph
    observed = graph.op("Equal", tensor, tensor).cast(FLOAT)
    positions = observed * np.arange(length, dtype=np.float32)
    # Pooling over all earlier steps is a running maximum, which ONNX lacks.
    latest = graph.op("MaxPool", positions, kernel_shape=[length], pads=[length - 1, 0])
    first = graph.op("ArgMax", observed, axis=2).cast(FLOAT)
    return graph.op("GatherElements", tensor, graph.op("Max", latest, first).cast(INT64), axis=2)
