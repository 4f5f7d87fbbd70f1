"""A day feature's entry in the catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Feature:
    """`channel` is the one that it mainly describes, or None if it describes the reporting."""

    name: str
    unit: str
    meaning: str
    channel: str | None
    model_input: bool = True


Computed = Iterator[tuple[Feature, Floats]]
"""Features with a value for each day, NaN where the day does not say."""
