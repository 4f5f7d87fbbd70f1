"""Features with a moment for each row. Rows out equal rows in, in the same order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from shamba_featurestore.book.assignments import EARLIEST
from shamba_featurestore.book.features import payment_features
from shamba_featurestore.calendar import TIMESTAMP, day_from_number, to_micros
from shamba_featurestore.days import Days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.features.rolling import WINDOWS, rolling_features
from shamba_featurestore.features.usable import usable_days
from shamba_featurestore.features.user import UserFeature, load_features, with_user_features
from shamba_featurestore.files import Source
from shamba_featurestore.ordering import Index, integers
from shamba_featurestore.snapshots.history import DayHistory, all_devices, days_stored
from shamba_featurestore.snapshots.manifest import Recipe
from shamba_featurestore.snapshots.requests import Asks, Holdings, read_requests
from shamba_featurestore.store import Store
from shamba_featurestore.windows import catalogue, days_schema

# What bounds memory: a day's tensor is a few kilobytes, and a feature is eight bytes.
DAYS_AT_ONCE = 50_000
_VALUES_AT_ONCE = 40_000_000


@dataclass(frozen=True)
class Seen:
    """Which ask sees which `row` of `days`, in order of ask, device and day."""

    days: Days
    ask: Index
    row: Index
    day: Index


def current_recipe(store: Store) -> Recipe:
    """Pin everything that is stored and known now, this very microsecond included."""
    store.require_home()
    cut_off = store.cut_off()
    return Recipe(as_of=store.now() + timedelta(microseconds=1), cut_off=cut_off)


def days_at(store: Store, source: Source | str, features: Sequence[str] | None = None) -> pa.Table:
    """Give, for each `device` and `as_of`, the last day that had closed then, as known then."""
    recipe, requests = current_recipe(store), read_requests(store, source, "device")
    users = load_features(store.settings)
    offered = [*days_schema(store.settings).names[2:], *(user.feature.name for user in users)]
    names = offered if features is None else list(dict.fromkeys(features))
    if unknown := [name for name in names if name not in offered]:
        raise ShambaError(f'There is no day feature "{unknown[0]}". See `shamba features list`.')
    users = [user for user in users if user.feature.name in names]

    devices = requests["device"].combine_chunks()
    moments = np.minimum(integers(requests["as_of"]), to_micros(recipe.as_of))
    days_at_once = DAYS_AT_ONCE if users else _VALUES_AT_ONCE // (len(names) + 6)
    rank = integers(devices)
    chunk = rank // max(1, days_at_once // days_stored(store))
    tables: list[pa.Table] = []
    row = np.full(len(requests), -1)
    for number in np.unique(chunk) if len(requests) else [0]:
        rows = np.flatnonzero(chunk == number)
        asked = devices.take(rows)
        history = DayHistory(store, recipe.cut_off, asked, columns=None if users else names)
        entry = history.latest(asked, moments[rows])
        rows, entry = rows[entry >= 0], entry[entry >= 0]
        days, found = history.fetch(entry, moments[rows])
        row[rows] = sum(map(len, tables)) + found
        tables.append(with_user_features(days, users, store.settings).table.select(["day", *names]))
    return _beside(requests, pa.concat_tables(tables).take(pa.array(row, mask=row < 0)))


def features_at(store: Store, source: Source | str) -> pa.Table:
    """Give, for each `customer` and `as_of`, the rolling and payment features as known then."""
    recipe, requests = current_recipe(store), read_requests(store, source, "customer")
    asks = Asks.of(store, requests, recipe)
    return _beside(requests, customer_features(store, asks, recipe, load_features(store.settings)))


def customer_features(
    store: Store, asks: Asks, recipe: Recipe, users: Sequence[UserFeature]
) -> pa.Table:
    """The one definition of a customer's features, for snapshots and for look-ups alike."""
    settings, holdings = store.settings, Holdings(store, recipe)
    day_features = [*catalogue(settings), *(user.feature for user in users)]
    columns = None if users else days_schema(settings).names
    order, parts = np.argsort(integers(asks.customers), kind="stable"), []
    for rows in chunks(store, asks, order, max(WINDOWS)):
        some = asks.take(rows)
        seen = days_seen(store, some, recipe, holdings, max(WINDOWS), columns)
        days = with_user_features(seen.days, users, settings).table
        counts = usable_days(days, settings)[seen.row]
        ask, row, day = seen.ask[counts], seen.row[counts], seen.day[counts]
        parts.append(
            rolling_features(
                days,
                day_features,
                requests=len(some),
                request=ask,
                row=row,
                age=some.day[ask] - day,
            )
        )
    rolling = pa.concat_tables(parts).take(np.argsort(order))

    # Hindsight is for readings that were uploaded late. Payments are always as known on the day.
    moment = (
        np.minimum(asks.moment, store.calendar.bounds_micros(asks.day)[0])
        if recipe.hindsight
        else asks.moment
    )
    asked = pa.table({"customer": asks.customers, "as_of": pa.array(moment, TIMESTAMP)})
    payments = payment_features(store, asked, cut_off=recipe.cut_off)
    return _beside(rolling, payments.drop_columns(asked.column_names))


def days_seen(
    store: Store,
    asks: Asks,
    recipe: Recipe,
    holdings: Holdings,
    history_days: int | None,
    columns: Sequence[str] | None = None,
) -> Seen:
    """Find the days of each ask's customer: whichever devices they had, while they had them."""
    held = holdings.of(asks)
    ask, devices = integers(held["ask"]), held["device"].combine_chunks()
    oldest = EARLIEST if history_days is None else asks.day[ask] - history_days
    starts = np.maximum(integers(held["start"]), np.maximum(oldest, 0))
    stops = np.minimum(integers(held["end"]), asks.day[ask])
    history = DayHistory(
        store,
        recipe.cut_off,
        devices,
        first_day=day_from_number(int(starts.min())) if len(held) else None,
        last_day=day_from_number(int(stops.max())) if len(held) else None,
        columns=columns,
    )
    period, entry = history.visible(devices, starts, stops, asks.moment[ask])
    days, row = history.fetch(entry, asks.moment[ask[period]])
    return Seen(days, ask[period], row, history.day_numbers(entry))


def chunks(store: Store, asks: Asks, order: Index, history_days: int | None) -> Iterator[Index]:
    """Cut an order of the asks into pieces whose days fit in memory. There is at least one."""
    stored = days_stored(store)
    spread = int(np.ptp(asks.day)) if len(asks) else 0
    seen_by_each = min(history_days or stored, stored)
    read_for_each_customer = min(seen_by_each + spread, stored)
    customer = integers(asks.customers)[order]
    is_new = np.diff(customer, prepend=-1) != 0
    cost = np.cumsum(np.where(is_new, read_for_each_customer, seen_by_each))
    yield from np.split(order, np.flatnonzero(np.diff(cost // DAYS_AT_ONCE)) + 1)


def device_groups(store: Store, cut_off: Mapping[str, datetime]) -> Iterator[pa.Array]:
    """Cut the fleet into groups whose days fit in memory. There is at least one."""
    devices, step = all_devices(store, cut_off), max(1, DAYS_AT_ONCE // days_stored(store))
    for first in range(0, max(len(devices), 1), step):
        yield devices.slice(first, step)


def _beside(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table(
        [*left.columns, *right.columns], names=[*left.column_names, *right.column_names]
    )
