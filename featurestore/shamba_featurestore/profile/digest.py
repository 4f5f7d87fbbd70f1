"""Boil any number of days down to what a profile needs, in one pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.days import Days

SAMPLE_DAYS = 10_000


@dataclass(frozen=True)
class Digest:
    """A few numbers for every day, sorted by device and day, and a random sample of whole days.

    `days` has device, day and coverage. `lowest`, `highest` and `filled` (the count of slots
    with a value) have its index, and a column for each channel.
    """

    days: pd.DataFrame
    lowest: pd.DataFrame
    highest: pd.DataFrame
    filled: pd.DataFrame
    sample: pd.DataFrame
    sample_tensor: NDArray[np.float32]


def digest(batches: Iterable[Days], channels: Sequence[str]) -> Digest | None:
    """Summarise the days, or give None if there are none. A day that repeats counts once."""
    random = np.random.default_rng(0)
    keys, extremes = [], []
    sample: Days | None = None
    lots = np.empty(0)
    for days in batches:
        keys.append(days.table.select(["device", "day", "coverage"]))
        lowest, highest = np.fmin.reduce(days.tensor, axis=2), np.fmax.reduce(days.tensor, axis=2)
        extremes.append(np.stack([lowest, highest, np.isfinite(days.tensor).sum(axis=2)]))
        # The days with the lowest lots so far are a fair sample of all so far.
        lots = np.concatenate([lots, random.random(len(days.table))])
        kept = np.sort(np.argsort(lots)[:SAMPLE_DAYS])
        pool = days if sample is None else Days.concat([sample, days])
        sample, lots = pool.take(kept), lots[kept]
    if sample is None or len(lots) == 0:
        return None

    frame = pa.concat_tables(keys).to_pandas(date_as_object=False)
    frame = frame.drop_duplicates(["device", "day"], keep="last").sort_values(["device", "day"])
    low, high, filled = (
        pd.DataFrame(values[frame.index], columns=list(channels))
        for values in np.concatenate(extremes, axis=1)
    )
    whole = sample.table.to_pandas(date_as_object=False)
    return Digest(frame.reset_index(drop=True), low, high, filled, whole, sample.tensor)
