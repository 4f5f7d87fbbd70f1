"""What a customer's farm did, day by day and hour by hour."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore import Store
from shamba_featurestore.book.assignments import owners
from shamba_featurestore.calendar import day_number
from shamba_featurestore.days import Days, read_days
from shamba_featurestore.ordering import integers
from shamba_featurestore.settings import Settings
from shamba_scoring.documented import documented
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.conditions import NAMES, Condition, conditions
from shamba_scoring.portfolio.rows import rows_of

Floats = NDArray[np.float64]


@documented
@dataclass(frozen=True)
class FarmDay:
    """One closed day, over the devices that the customer had on it."""

    day: date
    condition: Condition
    hours: list[float | None]
    """The channel's mean in each of the 24 hours. Null is no reading, which is not zero."""
    soil_moisture: float | None


@documented
@dataclass(frozen=True)
class Activity:
    """A run of days, oldest first."""

    channel: str
    """The flow channel, or the first channel where none measures flow."""
    unit: str
    days: list[FarmDay]


def read_activity(store: Store, book: Book, customer: str, last: date, count: int) -> Activity:
    """Give the days up to and including `last`."""
    settings = store.settings
    dates = [last - timedelta(days=ago) for ago in reversed(range(count))]
    periods = rows_of(book.assignments, customer)
    days = read_days(
        store, devices=periods["device"].to_pylist(), first_day=dates[0], last_day=last
    )
    theirs = owners(periods, days.table["device"], days.table["day"]).is_valid()
    days = days.filter(np.asarray(theirs, bool))
    column = integers(days.table["day"]) - day_number(dates[0])

    channel = settings.channel_for("flow") or next(iter(settings.channels))
    hours = _means(_hourly(days, channel, settings), column, count)
    soil = np.full((count, 1), np.nan)
    if soil_channel := settings.channel_for("soil"):
        soil = _means(days.table[f"{soil_channel}_mean"].to_numpy()[:, None], column, count)
    codes = conditions(days.table, (np.zeros_like(column), column), (1, count), settings)[0]
    named = _explained([NAMES[code] for code in codes], dates, book, customer, store)
    farm_days = map(
        FarmDay, dates, named, _listed(hours), [row[0] for row in _listed(soil)], strict=True
    )
    return Activity(channel, settings.channels[channel].unit, list(farm_days))


def _explained(
    named: list[Condition], dates: list[date], book: Book, customer: str, store: Store
) -> list[Condition]:
    """Add what the readings cannot say: lock-outs by the book, and why the devices are silent."""
    lock_outs, through = book.loans.lock_outs(customer), book.loans.paid_through or date.min
    devices = rows_of(book.devices, customer)
    silent = devices.filter(pc.field("condition").isin(["silent", "outage"])).to_pylist()[:1]

    def explain(condition: Condition, day: date) -> Condition:
        if (
            condition == "no_data"
            and silent
            and day >= store.calendar.day_of(silent[0]["last_seen"])
        ):
            return "outage" if silent[0]["condition"] == "outage" else "silent"
        unpaid = day <= through and any(lock.start <= day < lock.end for lock in lock_outs)
        return "locked" if unpaid and condition in ("idle", "rain") else condition

    return list(map(explain, named, dates, strict=True))


def _hourly(days: Days, channel: str, settings: Settings) -> Floats:
    """Give (days, 24). A slot longer than an hour fills each hour that it covers."""
    slots = days.tensor[:, list(settings.channels).index(channel)].astype(float)
    step = np.gcd(settings.slot_minutes, 60)
    parts = np.repeat(slots, settings.slot_minutes // step, axis=1).reshape(
        len(slots), 24, 60 // step
    )
    return _ratio(np.nansum(parts, axis=2), np.isfinite(parts).sum(axis=2))


def _means(values: Floats, column: NDArray[np.int64], count: int) -> Floats:
    """Average the rows that share a day, leaving out what is missing."""
    sums, counts = np.zeros((2, count, values.shape[1]))
    np.add.at(sums, column, np.nan_to_num(values))
    np.add.at(counts, column, np.isfinite(values))
    return _ratio(sums, counts)


def _ratio(sums: NDArray[np.number], counts: NDArray[np.number]) -> Floats:
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _listed(values: Floats) -> list[list[float | None]]:
    return [pa.array(row, from_pandas=True).to_pylist() for row in values.round(3)]
