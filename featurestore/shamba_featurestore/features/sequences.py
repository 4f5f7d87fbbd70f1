"""Runs of consecutive days as one long series, for models that look at weeks."""

import numpy as np
from numpy.typing import NDArray

from shamba_featurestore.book.facts import group_codes
from shamba_featurestore.days import Days
from shamba_featurestore.ordering import Index, integers

_OWNERS = ("request", "customer", "device")
_DAYS_APART = 2**22


def sequences(days: Days, span_days: int, rows: Index | None = None) -> NDArray[np.float32]:
    """Give, for each of some rows or all, its device's `span_days` that end on its day.

    The shape is rows x channels x (span_days * slots), oldest first, with NaN where `days` lacks a
    day. Days of different customers or requests are never joined, as when a pump is resold.
    """
    owner = group_codes(days.table, [name for name in _OWNERS if name in days.table.column_names])
    place = owner * _DAYS_APART + integers(days.table["day"])
    order = np.argsort(place, kind="stable")
    wanted = (place if rows is None else place[rows])[:, None] + np.arange(1 - span_days, 1)
    found = order[np.searchsorted(place[order], wanted)]

    series = days.tensor[found]
    series[place[found] != wanted] = np.nan
    _, channels, slots = days.tensor.shape
    return series.transpose(0, 2, 1, 3).reshape(len(wanted), channels, span_days * slots)
