"""Days, as the arrays that a graph reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shamba_featurestore.days import Days
from shamba_featurestore.features.sequences import sequences
from shamba_featurestore.features.usable import usable_days
from shamba_featurestore.settings import Settings
from shamba_models.bundle.probes import Arrays
from shamba_models.serving.manifest import Inputs

_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class DayArrays:
    """Sequences are put together only when asked for: all at once they would not fit in memory."""

    days: Days
    settings: Settings
    inputs: Inputs

    def __len__(self) -> int:
        return len(self.days)

    @cached_property
    def features(self) -> NDArray[np.float32]:
        columns = [self.days.table[name].to_numpy() for name in self.inputs.features]
        return np.ascontiguousarray(np.array(columns, np.float32).T)

    def tensor(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        if self.inputs.span_days == 1:
            return self.days.tensor[rows[:, None], self._channels]
        return sequences(self._usable_only, self.inputs.span_days, rows)

    def take(self, rows: NDArray[np.int64]) -> Arrays:
        return {"tensor": self.tensor(rows), "features": self.features[rows]}

    def chunks(self, rows: NDArray[np.int64] | None = None) -> Iterator[Arrays]:
        """Give some rows, or all, a few megabytes at a time."""
        rows = np.arange(len(self)) if rows is None else rows
        step = max(_VALUES_AT_ONCE // int(np.prod(self.inputs.shape)), 1)
        return (self.take(rows[start : start + step]) for start in range(0, len(rows), step))

    @cached_property
    def _channels(self) -> list[int]:
        names = list(self.settings.channels)
        return [names.index(channel.name) for channel in self.inputs.channels]

    @cached_property
    def _usable_only(self) -> Days:
        """A locked day inside a sequence would let lock-out back in, so it reads as a gap."""
        tensor = self.days.tensor[:, self._channels]
        tensor[~usable_days(self.days.table, self.settings)] = np.nan
        return Days(self.days.table, tensor)
