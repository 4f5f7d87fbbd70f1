"""The customers and days that a model is trained and judged on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import JsonValue

from shamba_featurestore.days import Days
from shamba_featurestore.settings import Settings
from shamba_models.aggregation.rolling import Timeline
from shamba_models.aggregation.stage import Facts
from shamba_models.evaluation.metrics import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Cohort:
    """A case is one label: a customer, a date, and what came of it."""

    settings: Settings
    cases: pa.Table
    """customer, as_of (null where undated), label"""
    days: Days
    """Usable days: first those of the timeline, row for row, then any that have no label."""
    timeline: Timeline
    lock_known: Mask
    """For each day of the timeline: whether its device or the book says that it was unlocked."""
    locked_share: Floats
    """For each case: the share of its days that were left out as locked."""
    facts: Facts
    """As serving would have fetched them."""
    payments_at_label: pa.Table | None
    """Payment features on each label's own date: the most that payments alone could know."""
    horizon_days: int | None
    snapshot_hash: str
    simulated: bool
    counts: dict[str, JsonValue]
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def labels(self) -> Floats:
        return np.asarray(self.cases["label"].to_numpy(), float)

    @cached_property
    def customers(self) -> NDArray[np.int64]:
        """Number each case's customer."""
        ids = self.cases["customer"].combine_chunks().dictionary_encode()
        return np.asarray(ids.indices.to_numpy(), np.int64)

    @cached_property
    def as_of(self) -> NDArray[np.int64] | None:
        """Each label's day number, if every label has a date."""
        dates = self.cases["as_of"]
        return None if dates.null_count else dates.cast(pa.int32()).to_numpy().astype(np.int64)


def facts_of(facts: Facts, cases: Mask) -> Facts:
    """Keep the rows of some cases."""
    return {source: table.take(np.flatnonzero(cases)) for source, table in facts.items()}
