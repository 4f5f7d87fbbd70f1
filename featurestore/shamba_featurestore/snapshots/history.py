"""Which days could be seen at any moment, and what they looked like then.

A day as of a moment is what the readings known before it give through the window function. The
stored revision is that very day if the last reading that it rests on was known by the moment,
and no reading of the day has been stored since it was made, or since the cut-off. Any other day is
computed again.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import NEVER
from shamba_featurestore.calendar import EPOCH
from shamba_featurestore.days import KEY, Days, as_days, days_table, look_back, position
from shamba_featurestore.ordering import Index, integers, sort_order
from shamba_featurestore.readings import NAME as READINGS
from shamba_featurestore.readings import readings_table
from shamba_featurestore.selection import select
from shamba_featurestore.snapshots.recompute import (
    first_key,
    key_of,
    ranges,
    readings_near,
    recompute,
    split_key,
)
from shamba_featurestore.snapshots.row_groups import read_sifted
from shamba_featurestore.store import Store
from shamba_featurestore.windows import days_schema

_MICROSECOND = timedelta(microseconds=1)
# From this share of all days on, reading whole files is quicker than searching them.
_MANY = 0.3


class DayHistory:
    """The days of some devices, as numbered entries in order of device and day.

    Moments are microseconds, and exclude themselves. With `columns`, only those features are read,
    and tensors are left empty.
    """

    def __init__(
        self,
        store: Store,
        cut_off: Mapping[str, datetime],
        devices: pa.Array | pa.ChunkedArray,
        *,
        first_day: date | None = None,
        last_day: date | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        self._store, self._version = store, cut_off.get(READINGS, EPOCH)
        self._devices = pc.unique(devices).sort()
        self._with_tensors = columns is None
        self._names = days_schema(store.settings).names
        if columns is not None:
            self._names = list(dict.fromkeys([*KEY, "first_known_at", "known_at", *columns]))

        # The days just after the last one say when it closed.
        ahead = store.settings.grace + timedelta(days=2, minutes=store.settings.future_minutes)
        period = select(
            first_day=first_day and first_day - look_back(store.settings),
            last_day=last_day and last_day + ahead,
        )
        # In this order: a revision stored between the two steps is then only mistrusted.
        unsettled = _unsettled(store, self._version)
        self._stored = self._read_stored(period)
        self._index(self._pending(unsettled & period & select(devices=self._devices)))

    def visible(
        self, devices: pa.Array, starts: Index, stops: Index, moments: Index
    ) -> tuple[Index, Index]:
        """Pair each ask with the entries of its device and days that had closed by its moment."""
        code = self._codes(devices)
        low, high = (np.searchsorted(self._keys, first_key(code, day)) for day in (starts, stops))
        ask, entry = ranges(low, high)
        seen = self._visible_from[entry] <= moments[ask]
        return ask[seen], entry[seen]

    def latest(self, devices: pa.Array, moments: Index) -> Index:
        """Give each device's last entry that had closed by its moment, or -1."""
        if len(self._keys) == 0:
            return np.full(len(moments), -1)
        code = self._codes(devices)
        first = np.searchsorted(self._keys, first_key(np.arange(len(self._devices) + 1)))
        low, high = first[code], first[code + 1]
        soonest = self._least_from_here(self._visible_from)
        while (searching := low < high).any():
            middle = (low + high) // 2
            seen = searching & (soonest[np.minimum(middle, len(soonest) - 1)] <= moments)
            low, high = np.where(seen, middle + 1, low), np.where(seen, high, middle)
        return np.where(low > first[code], low - 1, -1)

    def day_numbers(self, entries: Index) -> Index:
        return split_key(self._keys[entries])[1]

    def fetch(self, entries: Index, moments: Index) -> tuple[Days, Index]:
        """Give the distinct days that entries were at their moments, and each entry's row."""
        reusable = self._complete_at[entries] < moments
        row = np.empty(len(entries), np.int64)
        stored_row = self._rows[entries[reusable]]
        wanted = np.zeros(len(self._stored), bool)
        wanted[stored_row] = True
        row[reusable] = (np.cumsum(wanted) - 1)[stored_row]
        stored = self._stored.filter(wanted)
        parts = [as_days(stored, self._store.settings) if self._with_tensors else _bare(stored)]

        keys = self._keys[entries[~reusable]]
        fresh, fresh_row = recompute(
            self._store, self._devices, keys, moments[~reusable], self._version
        )
        row[~reusable] = len(stored) + fresh_row
        parts += fresh if self._with_tensors else [_bare(days.table) for days in fresh]
        return Days.concat([Days(d.table.select(self._names), d.tensor) for d in parts]), row

    def _codes(self, devices: pa.Array) -> Index:
        return integers(pc.index_in(devices, self._devices))

    def _read_stored(self, period: pc.Expression) -> pa.Table:
        table = days_table(self._store)
        columns = None if self._with_tensors else [*self._names, "stored_at"]
        theirs = len(self._devices) * days_stored(self._store)
        if self._with_tensors or theirs < _MANY * sum(file.rows for file in table.files()):
            return table.read(columns, period & select(devices=self._devices))
        rows = read_sifted(table, columns, period, self._of_these_devices)
        return rows if period.equals(select()) else rows.filter(period)

    def _of_these_devices(self, rows: pa.Table) -> pa.Table:
        wanted = pc.is_in(rows["device"], self._devices)
        return rows if pc.all(wanted).as_py() else rows.filter(wanted)

    def _pending(self, where: pc.Expression) -> Index:
        """Find the days that have no stored revision, or one that cannot be trusted."""
        files = readings_table(self._store).scan(KEY, where)
        found = [key_of(self._devices, rows.group_by(KEY).aggregate([])) for rows in files]
        keys = np.concatenate([np.empty(0, np.int64), *found])
        return np.union1d(keys, keys + look_back(self._store.settings).days)

    def _index(self, pending: Index) -> None:
        keys = key_of(self._devices, self._stored)
        order = sort_order([keys, integers(self._stored["stored_at"])])
        rows, keys = (np.arange(len(keys)), keys) if order is None else (order, keys[order])
        is_trusted = (np.diff(keys, append=-1) != 0) & ~np.isin(keys, pending)
        rows, keys = rows[is_trusted], keys[is_trusted]

        first_known = self._first_known(pending)
        pending, first_known = pending[first_known < NEVER], first_known[first_known < NEVER]
        at = np.searchsorted(keys, pending)
        self._keys = np.insert(keys, at, pending)
        self._rows = np.insert(rows, at, -1)
        self._complete_at = np.insert(integers(self._stored["known_at"])[rows], at, NEVER)
        begun = np.insert(integers(self._stored["first_known_at"])[rows], at, first_known) + 1

        # A day closes on the clock, or sooner if its device reports a later one.
        code, day = split_key(self._keys)
        calendar = self._store.calendar
        span = np.arange(day.min(), day.max() + 1) if len(day) else day
        ends = calendar.bounds_micros(span)[1][day - span[:1]]
        on_the_clock = ends + calendar.grace // _MICROSECOND
        has_next = np.diff(code, append=-1) == 0
        overtaken = np.where(has_next, np.roll(self._least_from_here(begun), -1), NEVER)
        self._visible_from = np.maximum(begun, np.minimum(on_the_clock, overtaken))

    def _first_known(self, keys: Index) -> Index:
        """Give the arrival of each day's first reading, or NEVER if the cut-off leaves it none."""
        first = np.full(len(keys), NEVER)
        columns = [*KEY, "known_at"]
        for _, rows in readings_near(self._store, self._devices, keys, self._version, columns):
            days = rows.group_by(KEY).aggregate([("known_at", "min")])
            _, ours, theirs = np.intersect1d(keys, key_of(self._devices, days), return_indices=True)
            first[ours] = integers(days["known_at_min"])[theirs]
        return first

    def _least_from_here(self, values: Index) -> Index:
        """Give, for each entry, the least of its value and those of its device's later days."""
        backwards = pd.Series(values[::-1]).groupby(split_key(self._keys)[0][::-1], sort=False)
        return np.asarray(backwards.cummin())[::-1]


def all_devices(store: Store, cut_off: Mapping[str, datetime]) -> pa.Array:
    """List, sorted, every device that may have a day."""
    unsettled = _unsettled(store, cut_off.get(READINGS, EPOCH))
    scans = days_table(store).scan(["device"]), readings_table(store).scan(["device"], unsettled)
    found = [pc.unique(rows["device"]) for scan in scans for rows in scan]
    return pc.unique(pa.chunked_array(found, pa.string())).sort()


def days_stored(store: Store) -> int:
    """Give the most days that any one device can have."""
    spans = [file.days for file in readings_table(store).files() if file.days]
    if not spans:
        return 1
    return (max(last for _, last in spans) - min(first for first, _ in spans)).days + 1


def _unsettled(store: Store, version: datetime) -> pc.Expression:
    """Match the readings that the stored days lack, or should not have."""
    done = position(store)
    is_open = pc.field("day") > done.closed_through
    return (pc.field("stored_at") > min(done.version, version)) | is_open


def _bare(table: pa.Table) -> Days:
    return Days(table, np.empty((len(table), 0, 0), np.float32))
