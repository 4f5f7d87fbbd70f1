"""Which days say something about a customer."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.channels import Role
from shamba_featurestore.settings import Settings


def usable_days(days: pa.Table, settings: Settings) -> NDArray[np.bool_]:
    """Mark days with enough coverage on which the customer was free to use the pump.

    A locked pump only restates that a payment is late, and a broken one is not the farmer's doing.
    """
    covered = days["coverage"].to_numpy() >= settings.min_coverage
    locked, broken = share_on(days, settings, "lock") > 0, share_on(days, settings, "fault") > 0.5
    return np.asarray(covered & ~locked & ~broken)


def share_on(days: pa.Table, settings: Settings, role: Role) -> NDArray[np.float64]:
    """Give the share of each day's readings in which a state was on, or NaN if none told."""
    name = settings.channel_for(role)
    if name is None:
        return np.full(len(days), np.nan)
    suffix = "share" if settings.channels[name].kind == "state" else "mean"
    return np.asarray(days[f"{name}_{suffix}"].to_numpy(), np.float64)
