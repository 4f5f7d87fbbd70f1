"""What any channel gives: its row of the tensor, and its level and spread."""

from functools import cached_property

import numpy as np

from shamba_featurestore.channels import Channel
from shamba_featurestore.windows.feature import Computed, Feature, Floats
from shamba_featurestore.windows.grid import Grid, ratio

_PERCENTILES = (10, 50, 90)


class Signal:
    """One channel's values over the grid. For a counter, they are its increments."""

    def __init__(self, name: str, channel: Channel, values: Floats, grid: Grid) -> None:
        self.name, self.channel, self.values, self._grid = name, channel, values, grid
        self.present = ~np.isnan(values)
        self._complete = bool(self.present.all())
        self.filled = values if self._complete else np.where(self.present, values, 0)
        self.count = grid.counts.astype(np.float64) if self._complete else grid.sum(self.present)

    @property
    def adds_up(self) -> bool:
        return self.channel.kind in ("amount", "counter")

    @cached_property
    def slots(self) -> Floats:
        """Days by slots: each slot's sum if the channel adds up, else its mean; NaN if empty."""
        grid = self._grid
        cells = grid.size * grid.slots
        sums = np.bincount(grid.cell, self.filled, cells).astype(np.float64)
        counts = (
            grid.readings_per_cell
            if self._complete
            else np.bincount(grid.cell[self.present], minlength=cells)
        )
        per_slot = ratio(sums, np.minimum(counts, 1) if self.adds_up else counts)
        return per_slot.reshape(grid.size, grid.slots)

    def if_reported(self, per_day: Floats) -> Floats:
        """Blank the days on which this channel said nothing: missing is not zero."""
        return np.where(self.count > 0, per_day, np.nan)

    def feature(self, suffix: str, meaning: str, unit: str | None = None) -> Feature:
        unit = self.channel.unit if unit is None else unit
        return Feature(f"{self.name}_{suffix}", unit, meaning, self.name, self.channel.model_input)


def features(signal: Signal, grid: Grid) -> Computed:
    total = grid.sum(signal.filled)
    mean = ratio(total, signal.count)
    if signal.channel.kind == "state":
        on = signal.values == 1
        turned_on = on & np.roll(signal.values == 0, 1) & ~grid.starts_day
        yield signal.feature("share", "Share of readings in which it was on", ""), mean
        yield (
            signal.feature("switches", "Times it went from off to on", ""),
            signal.if_reported(grid.sum(turned_on)),
        )
        return

    deviation = (signal.filled - grid.spread(np.nan_to_num(mean))) * signal.present
    yield signal.feature("mean", "Mean over readings"), mean
    yield signal.feature("min", "Lowest reading"), grid.lowest(signal.values)
    yield signal.feature("max", "Highest reading"), grid.highest(signal.values)
    yield (
        signal.feature("std", "Standard deviation over readings"),
        np.sqrt(ratio(grid.sum(deviation * deviation), signal.count)),
    )
    ordered = np.sort(signal.slots, axis=1)
    for percent in _PERCENTILES:
        yield (
            signal.feature(f"p{percent}", f"{percent}th percentile over slots"),
            _percentile(ordered, percent),
        )
    if signal.adds_up:
        yield signal.feature("total", "Sum over the day"), signal.if_reported(total)


def _percentile(ordered: Floats, percent: int) -> Floats:
    """Interpolate in rows that are sorted with their NaNs last. NumPy's own loops over rows."""
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    position = last * (percent / 100)
    below = position.astype(np.int64)
    rows = np.arange(len(ordered))
    low, high = ordered[rows, below], ordered[rows, np.minimum(below + 1, last)]
    return np.asarray(low + (high - low) * (position - below))
