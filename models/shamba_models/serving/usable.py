"""Days that are not usable although their device did not say so: those locked by the book."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.days import Days
from shamba_featurestore.features.usable import share_on
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_models.aggregation.facts import locked_by_book

Mask = NDArray[np.bool_]


def lock_reported(days: Days, settings: Settings) -> Mask:
    """Say on which days the device told its lock state. On others, only the book knows."""
    return np.isfinite(share_on(days.table, settings, "lock"))


def locked_by_book_alone(store: Store, days: pa.Table, reported: Mask) -> Mask:
    """Say which of the days with no reported state the book takes for locked.

    Where a device has spoken its word stands: a lender may grant days that the book knows not of.
    """
    found, untold = np.zeros(len(days), bool), np.flatnonzero(~reported)
    if len(untold):
        asked = days.select(["customer", "day"]).take(untold)
        found[untold] = locked_by_book(store, asked["customer"], asked["day"])
    return found
