"""Window days afresh from the readings that were known at given moments."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import day_from_number, day_number
from shamba_featurestore.days import KEY, Days, look_back
from shamba_featurestore.ordering import Index, integers, is_first, sort_rows
from shamba_featurestore.readings import readings_table
from shamba_featurestore.resolution import resolve
from shamba_featurestore.selection import select
from shamba_featurestore.snapshots.row_groups import read_sifted
from shamba_featurestore.store import Store
from shamba_featurestore.windows import window

_DAYS_A_READ = 5_000
_DAY_BITS = 22
_DAYS_APART = 1 << _DAY_BITS


def key_of(devices: pa.Array, rows: pa.Table) -> Index:
    """Give each row's device and day one number, which sorts as `devices` do and then by day."""
    code = integers(pc.index_in(rows["device"], devices).fill_null(-1))
    return code * _DAYS_APART + integers(rows["day"])


def first_key(code: Index, day: Index | int = 0) -> Index:
    """Give the key of a device's position in `devices` and a day number."""
    return np.asarray(code * _DAYS_APART + np.clip(day, 0, _DAYS_APART - 1))


def split_key(keys: Index) -> tuple[Index, Index]:
    return keys >> _DAY_BITS, keys & (_DAYS_APART - 1)


def readings_near(
    store: Store,
    devices: pa.Array,
    keys: Index,
    version: datetime,
    columns: Sequence[str] | None = None,
) -> Iterator[tuple[Index, pa.Table]]:
    """Read, some thousands of days at a time, the stored rows that some days rest on.

    Each table comes with the positions in `keys` that it is for.
    """
    distinct, which = np.unique(keys, return_inverse=True)
    by_day = np.argsort(np.argsort(split_key(distinct)[1], kind="stable"))
    batch = (by_day // _DAYS_A_READ)[which]
    for number in np.unique(batch):
        chosen = np.flatnonzero(batch == number)
        wanted = np.union1d(keys[chosen], keys[chosen] - look_back(store.settings).days)
        yield chosen, _read_days(store, devices, wanted, version, columns)


def _read_days(
    store: Store, devices: pa.Array, keys: Index, version: datetime, columns: Sequence[str] | None
) -> pa.Table:
    """Read the stored rows of some sorted keys."""
    code, day = split_key(keys)
    ids = devices.to_pylist()

    def may_hold_one(bounds: Mapping[str, Any]) -> bool:
        lowest = bisect_left(ids, bounds["device"]["min"])
        beyond = bisect_right(ids, bounds["device"]["max"])
        days = day[np.searchsorted(code, lowest) : np.searchsorted(code, beyond)]
        first, last = (day_number(bounds["day"][end]) for end in ("min", "max"))
        return bool(((days >= first) & (days <= last)).any())

    def sift(rows: pa.Table) -> pa.Table:
        # A day's rows stand together, so only the first of each is looked up.
        first = is_first(rows, KEY)
        is_wanted = np.isin(key_of(devices, rows.select(KEY).filter(first)), keys)
        rows = rows.filter(is_wanted[np.cumsum(first) - 1])
        return rows.filter(pc.less_equal(rows["stored_at"], version))

    first_day, last_day = (day_from_number(int(end)) for end in (day.min(), day.max()))
    return read_sifted(
        readings_table(store),
        columns and [*columns, "stored_at"],
        select(first_day=first_day, last_day=last_day, version=version),
        sift,
        lambda file: [group.id for group in file.row_groups if may_hold_one(group.statistics)],
    )


def recompute(
    store: Store, devices: pa.Array, keys: Index, moments: Index, version: datetime
) -> tuple[list[Days], Index]:
    """Give each key's day as known before its moment: the distinct days, and each one's row.

    Every key must have a reading known by then.
    """
    parts: list[Days] = []
    row = np.empty(len(keys), np.int64)
    reach = look_back(store.settings).days
    for chosen, stored in readings_near(store, devices, keys, version):
        wanted, day_of_ask = np.unique(keys[chosen], return_inverse=True)
        rows, owner = _by_arrival(stored, key_of(devices, stored), wanted, reach)
        ends = _ends(owner, integers(rows["known_at"]), day_of_ask, moments[chosen])
        # Moments between the same two arrivals see the same day, which is computed once.
        ends, version_of_ask = np.unique(ends, return_inverse=True)
        day = owner[ends - 1]
        starts = np.searchsorted(owner, day)
        # One call of the window can take one version of a day, and not the day that it reads too.
        nth = np.arange(len(day)) - np.searchsorted(day, day)
        turn = nth * (reach + 1) + wanted[day] % (reach + 1)
        placed = np.empty(len(day), np.int64)
        for number in np.unique(turn):
            now = np.flatnonzero(turn == number)
            known = rows.take(ranges(starts[now], ends[now])[1])
            days = window(resolve(known, list(store.settings.channels)), store.settings)
            found = np.searchsorted(key_of(devices, days.table), wanted[day[now]])
            placed[now] = sum(map(len, parts)) + np.arange(len(now))
            parts.append(days.take(found))
        row[chosen] = placed[version_of_ask]
    return parts, row


def ranges(starts: Index, stops: Index) -> tuple[Index, Index]:
    """Spell out ranges: for every number in any of them, which range, and the number."""
    counts = np.maximum(stops - starts, 0)
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (starts - np.cumsum(counts) + counts)[which]


def _by_arrival(stored: pa.Table, keys: Index, wanted: Index, reach: int) -> tuple[pa.Table, Index]:
    """List the rows of each wanted day, with those of the days it reaches back to, by arrival."""
    copies = []
    for ahead in range(reach + 1):
        owner = np.minimum(np.searchsorted(wanted, keys + ahead), len(wanted) - 1)
        needed = wanted[owner] == keys + ahead
        copies.append(stored.filter(needed).append_column("_owner", [owner[needed]]))
    rows = sort_rows(pa.concat_tables(copies), ["_owner", "known_at"]).combine_chunks()
    return rows.drop_columns("_owner"), integers(rows["_owner"])


def _ends(owner: Index, known_at: Index, day: Index, moments: Index) -> Index:
    """Find where each day's rows, which are in order of arrival, stop being known at a moment."""
    times, rank = np.unique(known_at, return_inverse=True)
    asked = day * len(times) + np.searchsorted(times, moments)
    return np.searchsorted(owner * len(times) + rank, asked)
