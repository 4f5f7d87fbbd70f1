"""The checks that every reading passes, whichever way it came."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.calendar import MINUTE_US, to_micros
from shamba_featurestore.channels import Channel
from shamba_featurestore.ordering import integers
from shamba_featurestore.settings import Settings

MAX_ID_LENGTH = 128

# A clock that was never set counts up from 1970 or, on a GPS module, from 1980.
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
# Tensors are 32-bit, and no sensor reports anything near this.
_LARGEST = 1e18


class Flaw(NamedTuple):
    """What an earlier check found in a reading, and the reading as sent if the row lacks some."""

    reason: str
    spoils_reading: bool
    reading: Mapping[str, object] | None = None


@dataclass(frozen=True)
class Screened:
    """`readings` is the input, row for row, with the values that failed taken out."""

    readings: pa.Table
    keep: NDArray[np.bool_]
    reasons: dict[int, str]


def screen(
    readings: pa.Table, settings: Settings, now: datetime, flaws: Mapping[int, Flaw]
) -> Screened:
    """Check rows of `device`, `t`, `known_at` and channels. A bad value spoils only itself."""
    faults: dict[int, list[str]] = defaultdict(list)
    keep = np.ones(len(readings), bool)
    for row, flaw in flaws.items():
        faults[row].append(flaw.reason)
        keep[row] = not flaw.spoils_reading
    for failed, reason in _row_checks(readings, settings, now):
        for row in np.flatnonzero(failed & keep).tolist():
            faults[row].append(reason)
        keep &= ~failed

    has_value = np.zeros(len(readings), bool)
    for name, channel in settings.channels.items():
        if name not in readings.column_names:
            continue
        values = readings[name].cast(pa.float64()).to_numpy()
        failed = _is_impossible(values, channel)
        for row in np.flatnonzero(failed & keep).tolist():
            faults[row].append(_fault(name, values[row], channel))
        absent = np.isnan(values) | failed
        has_value |= ~absent
        column = pa.array(values, mask=absent if absent.any() else None)
        readings = readings.set_column(readings.column_names.index(name), name, column)

    reasons = {row: "; ".join(found) for row, found in faults.items()}
    for row in np.flatnonzero(keep & ~has_value).tolist():
        reasons.setdefault(row, "the reading holds no value of any channel")
    return Screened(readings, keep & has_value, reasons)


def _row_checks(
    readings: pa.Table, settings: Settings, now: datetime
) -> list[tuple[NDArray[np.bool_], str]]:
    id_length = pc.utf8_length(readings["device"]).fill_null(0).to_numpy()
    t = integers(readings["t"].fill_null(0))
    arrived = np.minimum(integers(readings["known_at"].fill_null(0)), to_micros(now))
    ahead = settings.future_minutes
    return [
        (id_length == 0, "the device has no id"),
        (id_length > MAX_ID_LENGTH, f"the device id is longer than {MAX_ID_LENGTH} characters"),
        (readings["t"].is_null().to_numpy(), "the reading has no time"),
        (t < to_micros(_EARLIEST), f"the time is before {_EARLIEST.year}: the clock was not set"),
        (t > arrived + ahead * MINUTE_US, f"the time is over {ahead:g} minutes in the future"),
    ]


def _is_impossible(values: NDArray[np.float64], channel: Channel) -> NDArray[np.bool_]:
    if channel.kind == "state":
        return np.asarray((values != 0) & (values != 1) & ~np.isnan(values))
    lowest = -_LARGEST if channel.min is None else channel.min
    highest = _LARGEST if channel.max is None else channel.max
    return (values < lowest) | (values > highest)


def _fault(name: str, value: float, channel: Channel) -> str:
    if channel.kind == "state":
        return f"{name} is {value:g}, but a state is 0 or 1"
    if channel.min is not None and value < channel.min:
        return f"{name} is out of range: {value:g} is below the minimum of {channel.min:g}"
    if channel.max is not None and value > channel.max:
        return f"{name} is out of range: {value:g} is above the maximum of {channel.max:g}"
    return f"{name} is out of range: {value:g} is too large to be a measurement"
