"""Put the largest effects on each customer's log-odds into words."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from shamba_models.evaluation.metrics import Floats

REASONS = pa.list_(pa.struct({"text": pa.string(), "effect": pa.float32()}))

MOST_REASONS = 4
_SMALLEST_EFFECT = 0.005


def reasons(effects: Mapping[str, Floats], customers: int) -> pa.Array:
    """Give each customer's reasons, strongest first. A positive effect raises the risk."""
    texts = [f"{topic} {verb} the risk" for topic in effects for verb in ("lowers", "raises")]
    table = np.reshape(list(effects.values()), (len(effects), customers)).T
    topics = np.argsort(-np.abs(table), axis=1, kind="stable")[:, :MOST_REASONS]
    strongest = np.take_along_axis(table, topics, axis=1)
    told = np.abs(strongest) >= _SMALLEST_EFFECT
    entries = pa.StructArray.from_arrays(
        [
            pa.array(texts, pa.string()).take(2 * topics[told] + (strongest[told] > 0)),
            pa.array(strongest[told], pa.float32()),
        ],
        fields=list(REASONS.value_type),
    )
    offsets = pa.array(np.r_[0, told.sum(axis=1).cumsum()], pa.int32())
    return pa.ListArray.from_arrays(offsets, entries, REASONS)
