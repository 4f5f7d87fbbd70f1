"""Decide which days to window, from the extents of the readings. Values in, values out."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.calendar import day_number, to_micros
from shamba_featurestore.days import Position
from shamba_featurestore.ordering import Index, integers, is_first


def is_due(summary: pa.Table, done: Position, now: Position) -> NDArray[np.bool_]:
    """Mark the closed days that have changed, or closed, since the position that is done."""
    changed = integers(summary["last_stored"]) > to_micros(done.version)
    return is_closed(summary, now) & (changed | ~is_closed(summary, done))


def is_closed(summary: pa.Table, at: Position) -> NDArray[np.bool_]:
    """A day closes when the clock passes its grace, or when its device reports a later day."""
    days = integers(summary["day"])
    starts = is_first(summary, ["device"])
    had_come = integers(summary["first_stored"]) <= to_micros(at.version)
    latest = np.maximum.reduceat(np.where(had_come, days, 0), np.flatnonzero(starts))
    by_device: Index = latest[np.cumsum(starts) - 1]
    return (days <= day_number(at.closed_through)) | (by_device > days)


def still_matters(summary: pa.Table, done: Position) -> pa.Table:
    """Forget the days that the clock has closed and that have been windowed as they stand."""
    changed = integers(summary["last_stored"]) > to_micros(done.version)
    return summary.filter(changed | (integers(summary["day"]) > day_number(done.closed_through)))
