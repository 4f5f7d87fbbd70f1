"""Which days count. Training and serving apply the same rule."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.channels import Role
from shamba_featurestore.days import Days
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_models.aggregation.facts import locked_by_book

Mask = NDArray[np.bool_]


def usable(days: Days, settings: Settings) -> Mask:
    """Keep days with enough coverage on which the customer was free to use the pump.

    A locked pump only restates that a payment is late, and a broken one is not the farmer's doing.
    """
    covered = np.asarray(days.table["coverage"], float) >= settings.min_coverage
    faults = _slots(days, settings, "fault")
    broken = (faults > 0).sum(axis=1) > (faults <= 0).sum(axis=1)
    return np.asarray(covered & ~locked(days, settings) & ~broken)


def locked(days: Days, settings: Settings) -> Mask:
    """Say on which days the device reported a lock-out, however brief."""
    return np.asarray((_slots(days, settings, "lock") > 0).any(axis=1))


def lock_reported(days: Days, settings: Settings) -> Mask:
    """Say on which days the device told its lock state. On others, only the book knows."""
    return np.asarray(np.isfinite(_slots(days, settings, "lock")).any(axis=1))


def locked_by_book_alone(store: Store, days: pa.Table, reported: Mask) -> Mask:
    """Say which of the days with no reported state the book takes for locked.

    Where a device has spoken its word stands: a lender may grant days that the book knows not of.
    """
    found, untold = np.zeros(len(days), bool), np.flatnonzero(~reported)
    if len(untold):
        asked = days.select(["customer", "day"]).take(untold)
        found[untold] = locked_by_book(store, asked["customer"], asked["day"])
    return found


def _slots(days: Days, settings: Settings, role: Role) -> NDArray[np.float32]:
    name = settings.channel_for(role)
    if name is None:
        return np.empty((len(days), 0), np.float32)
    return days.tensor[:, list(settings.channels).index(name)]
