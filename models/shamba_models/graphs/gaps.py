"""Bridge gaps in a series inside the graph, so that missing never reads as zero."""

import numpy as np

from shamba_models.graphs.builder import FLOAT, INT64, Value

_WIDEST_POOL = 96


def fill_gaps(tensor: Value, length: int) -> Value:
    """Carry the last value of (batch, channels, time) across each gap.

    A gap at the start takes the first value. A channel with no value at all stays NaN.
    """
    graph = tensor.graph
    observed = graph.op("Equal", tensor, tensor).cast(FLOAT)
    positions = observed * np.arange(length, dtype=np.float32)
    # Pooling over all earlier steps is a running maximum, which ONNX lacks.
    reach = min(length, _WIDEST_POOL)
    latest = graph.op("MaxPool", positions, kernel_shape=[reach], pads=[reach - 1, 0])
    # A pool's cost grows with the square of its width, so beyond that the reach is doubled.
    while reach < length:
        earlier = graph.op("Pad", latest.slice(0, length - reach, axis=2), [reach, 0], None, [2])
        latest, reach = graph.op("Max", latest, earlier), 2 * reach
    first = graph.op("ArgMax", observed, axis=2).cast(FLOAT)
    return graph.op("GatherElements", tensor, graph.op("Max", latest, first).cast(INT64), axis=2)


def fill_from_other_days(tensor: Value, days: int, slots: int) -> Value:
    """Fill each gap in (batch, channels, days x slots) from the same slot of the day before.

    Carrying midnight's reading across a missing day would draw a pump that stood still, and so
    hand a model the locked days that were taken out.
    """
    by_slot = tensor.reshape(0, 0, days, slots).transpose(0, 1, 3, 2)
    filled = fill_gaps(by_slot.reshape(-1, slots, days), days)
    return tensor.graph.op("Reshape", filled.transpose(0, 2, 1), tensor.graph.op("Shape", tensor))


def with_masks(tensor: Value) -> Value:
    """Append, for each channel, one that is 1 where it is missing and 0 elsewhere."""
    return tensor.graph.concat([tensor, tensor.graph.op("IsNaN", tensor).cast(FLOAT)], axis=1)
