"""Where each reading falls: in which device's day, and in which slot of it."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from shamba_featurestore.calendar import DAY_US, MINUTE_US, Calendar
from shamba_featurestore.ordering import Index, Mask, integers, is_first
from shamba_featurestore.windows.feature import Floats


class Grid:
    """Readings sorted by device and time, with sums and extremes over each day's stretch."""

    def __init__(self, readings: pa.Table, calendar: Calendar, slot_minutes: int) -> None:
        self.slots = 1440 // slot_minutes
        self.t = integers(readings["t"])
        wall_us = calendar.wall_micros(self.t)
        day = wall_us // DAY_US  # Several times faster than divmod.
        self.wall_us = wall_us - day * DAY_US

        self.starts_device = is_first(readings, ["device"])
        self.starts_day = self.starts_device.copy()
        self.starts_day[1:] |= day[1:] != day[:-1]
        self.first = np.flatnonzero(self.starts_day)
        self.counts = np.diff(self.first, append=len(day))
        self.last = self.first + self.counts - 1
        self.size = len(self.first)

        self.devices = readings["device"].take(self.first)
        self.days = day[self.first]
        self.day_start_us, self.day_end_us = calendar.bounds_micros(self.days)
        self.group = self.spread(np.arange(self.size))
        self.cell = self.group * self.slots + self.wall_us // (slot_minutes * MINUTE_US)

    @cached_property
    def gap_us(self) -> Index:
        """The time from each reading to the next of its day; 0 for the day's last."""
        gaps = np.diff(self.t, append=0)
        gaps[self.last] = 0
        return gaps

    @cached_property
    def readings_per_cell(self) -> Index:
        return np.bincount(self.cell, minlength=self.size * self.slots)

    def spread(self, per_day: np.ndarray) -> np.ndarray:
        """Give each reading the value of its day."""
        return np.repeat(per_day, self.counts)

    def sum(self, values: Floats | Mask) -> Floats:
        """Add up each day. Values may not be NaN."""
        return np.add.reduceat(values, self.first, dtype=np.float64)

    def lowest(self, values: Floats) -> Floats:
        return np.fmin.reduceat(values, self.first)

    def highest(self, values: Floats) -> Floats:
        return np.fmax.reduceat(values, self.first)

    def sum_of(self, rows: Index, values: Floats | None = None) -> Floats:
        """Add up each day over a few of the readings, or count them."""
        return np.bincount(self.group[rows], values, self.size).astype(np.float64)


def ratio(top: Floats, bottom: Floats | Index) -> Floats:
    """Divide, giving NaN where there is nothing to divide by."""
    quotient = np.full(np.shape(top), np.nan)
    np.divide(top, bottom, out=quotient, where=bottom != 0)
    return quotient
