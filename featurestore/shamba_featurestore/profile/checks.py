"""Faults of sensors that show in their days: dead channels, stuck sensors and outliers."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import pandas as pd

from shamba_featurestore.channels import Channel
from shamba_featurestore.profile.digest import Digest

DEAD_DAYS = 3
STUCK_DAYS = 2
STUCK_SLOTS = 6
OUTLIER_SPANS = 3

RULES = {
    "dead channel": f"no value on {DEAD_DAYS} or more days in a row on which the device reported",
    "stuck sensor": f"a gauge gave one value for {STUCK_DAYS} or more whole days in a row, "
    "other than the zero of an idle pump",
    "outlier": f"a day's lowest or highest value lies more than {OUTLIER_SPANS} times the usual "
    "range outside that range",
}


@dataclass(frozen=True)
class Failure:
    """A check that one channel of one device failed. A device of None stands for all."""

    check: str
    device: str | None
    channel: str
    days: int
    first: date
    last: date
    value: float | None = None


def failed_checks(digest: Digest, channels: Mapping[str, Channel]) -> list[Failure]:
    """Run every check on every channel. The failures that touch most days come first."""
    failures = []
    for name, channel in channels.items():
        failures += _dead(digest, name)
        if channel.kind == "gauge":
            failures += _stuck(digest, name, may_idle=channel.role in ("flow", "power"))
        if channel.kind != "state":
            failures += _outliers(digest, name)
    return sorted(failures, key=lambda failure: -failure.days)


def _dead(digest: Digest, channel: str) -> list[Failure]:
    empty, days = digest.filled[channel] == 0, digest.days
    if empty.all() and days["device"].nunique() > 1:
        first, last = days["day"].min().date(), days["day"].max().date()
        return [Failure("dead channel", None, channel, len(days), first, last)]
    return _by_device("dead channel", channel, days[empty & (_run(days, empty) >= DEAD_DAYS)])


def _stuck(digest: Digest, channel: str, *, may_idle: bool) -> list[Failure]:
    lowest = digest.lowest[channel]
    flat = (lowest == digest.highest[channel]) & (digest.filled[channel] >= STUCK_SLOTS)
    if may_idle:
        flat &= lowest != 0
    stuck = flat & (_run(digest.days, lowest.where(flat)) >= STUCK_DAYS)
    return _by_device("stuck sensor", channel, digest.days.assign(value=lowest)[stuck])


def _outliers(digest: Digest, channel: str) -> list[Failure]:
    lowest, highest = digest.lowest[channel], digest.highest[channel]
    # Without idle days, or the first pumping after a wet month would look extreme.
    active = highest > lowest
    low, high = lowest[active].quantile(0.1), highest[active].quantile(0.9, interpolation="lower")
    margin = OUTLIER_SPANS * (high - low)
    too_low, too_high = lowest < low - margin, highest > high + margin
    days = digest.days.assign(value=highest.where(too_high, lowest))[too_low | too_high]
    furthest_last = days.loc[(days["value"] - high).abs().sort_values().index]
    return _by_device("outlier", channel, furthest_last)


def _run(days: pd.DataFrame, values: pd.Series[float] | pd.Series[bool]) -> pd.Series[int]:
    """Give the length of the run of equal values, within its device, that each day is part of."""
    begins = (values != values.shift()) | (days["device"] != days["device"].shift())
    return begins.groupby(begins.cumsum()).transform("size")


def _by_device(check: str, channel: str, failed: pd.DataFrame) -> list[Failure]:
    return [
        Failure(
            check,
            str(device),
            channel,
            len(days),
            days["day"].min().date(),
            days["day"].max().date(),
            float(days["value"].iloc[-1]) if "value" in days else None,
        )
        for device, days in failed.groupby("device")
    ]
