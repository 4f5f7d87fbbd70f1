"""Window days afresh from the readings that were known at given moments."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import day_from_number
from shamba_featurestore.days import Days, look_back
from shamba_featurestore.ordering import Index, integers, sort_rows
from shamba_featurestore.readings import readings_table
from shamba_featurestore.resolution import resolve
from shamba_featurestore.selection import select
from shamba_featurestore.store import Store
from shamba_featurestore.windows import window

_DAYS_A_READ = 7
_DAYS_APART = 2**22


def key_of(devices: pa.Array, rows: pa.Table) -> Index:
    """Give each row's device and day one number, which sorts as `devices` do and then by day."""
    code = integers(pc.index_in(rows["device"], devices).fill_null(-1))
    return code * _DAYS_APART + integers(rows["day"])


def first_key(code: Index, day: Index | int = 0) -> Index:
    """Give the key of a device's position in `devices` and a day number."""
    return code * _DAYS_APART + np.clip(day, 0, _DAYS_APART - 1)


def split_key(keys: Index) -> tuple[Index, Index]:
    return keys // _DAYS_APART, keys % _DAYS_APART


def readings_near(
    store: Store,
    devices: pa.Array,
    keys: Index,
    version: datetime,
    columns: Sequence[str] | None = None,
) -> Iterator[tuple[Index, pa.Table]]:
    """Read, a week at a time, stored rows that include all that some days rest on.

    Each table comes with the positions in `keys` that it is for.
    """
    code, day = split_key(keys)
    week = day // _DAYS_A_READ
    for number in np.unique(week):
        chosen = np.flatnonzero(week == number)
        where = select(
            devices=devices.take(np.unique(code[chosen])),
            first_day=day_from_number(int(day[chosen].min())) - look_back(store.settings),
            last_day=day_from_number(int(day[chosen].max())),
            version=version,
        )
        yield chosen, readings_table(store).read(columns, where)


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
