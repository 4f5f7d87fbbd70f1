"""Filters on device and day, in a form that lets a scan skip files and row groups."""

from collections.abc import Sequence
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

type Ids = Sequence[str] | pa.Array | pa.ChunkedArray


def distinct(ids: Ids) -> pa.Array:
    return pc.unique(ids if isinstance(ids, pa.ChunkedArray) else pa.array(ids, pa.string()))


def one_of(column: str, ids: Ids) -> pc.Expression:
    """Match any of some ids. The range is what row groups' statistics are compared with."""
    values = distinct(ids)
    if len(values) == 0:
        return pc.scalar(False)
    field, extremes = pc.field(column), pc.min_max(values)
    return (field >= extremes["min"]) & (field <= extremes["max"]) & field.isin(values)


def select(
    *,
    devices: Ids | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    version: datetime | None = None,
) -> pc.Expression:
    """Match rows by whichever bounds are given. All of them are inclusive."""
    where = pc.scalar(True) if devices is None else one_of("device", devices)
    if first_day is not None:
        where &= pc.field("day") >= first_day
    if last_day is not None:
        where &= pc.field("day") <= last_day
    if version is not None:
        where &= pc.field("stored_at") <= version
    return where
