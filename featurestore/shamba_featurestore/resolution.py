"""Decide between values that were stored for the same device, time and channel.

The value whose first arrival is latest wins, so a replay never undoes a correction. A row marked
as a correction counts as a new arrival, even of a value seen before.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shamba_featurestore import duck
from shamba_featurestore.ordering import (
    Index,
    Mask,
    integers,
    is_first,
    sort_rows,
    sorted_groups,
    take,
)

KEY = ("device", "t")
_ARRIVAL = ("known_at", "stored_at", "assumed")


def resolved_sql(source: str, channels: Sequence[str]) -> str:
    """Give the query for one row per device and time. Only keys that repeat are worked on."""
    columns = ", ".join(map(duck.identifier, _columns(channels)))
    repeats = f"(select device, t from {source} group by all having count(*) > 1)"
    repeated = f"(select * from {source} semi join {repeats} using (device, t))"
    return f"""
        select {columns} from {source} anti join {repeats} using (device, t)
        union all
        select {columns} from ({_winners_sql(repeated, channels)})
    """


def resolve(rows: pa.Table, channels: Sequence[str]) -> pa.Table:
    """Give one row per device and time, sorted by them, with when anything of it first came."""
    order, first = sorted_groups(rows, KEY)
    wanted = rows.select(_columns(channels))
    if not first.all():
        needed = ~_is_replay(rows, order, first)
        order, first = order[needed], np.diff(np.cumsum(first)[needed], prepend=0) > 0
    if first.all():
        found = take(wanted, order)
        return found.append_column("first_known_at", found["known_at"])

    repeated = _is_repeated(first)
    winners = duck.query(_winners_sql("repeated", channels), repeated=rows.take(order[repeated]))
    wanted = wanted.append_column("first_known_at", wanted["known_at"])
    winners = sort_rows(winners.select(wanted.column_names).cast(wanted.schema), KEY)
    order[first & repeated] = len(wanted) + np.arange(len(winners))
    return take(pa.concat_tables([wanted, winners]), order[first])


def drop_replays(rows: pa.Table) -> pa.Table:
    """Drop rows that can decide nothing: the same values were known, and stored, no later.

    The rows must be sorted so that those of a device and time stand together.
    """
    replays = _is_replay(rows, np.arange(len(rows)), is_first(rows, KEY))
    return rows.filter(~replays) if replays.any() else rows


def _columns(channels: Sequence[str]) -> list[str]:
    return ["device", "t", *channels, "day", "known_at", "assumed", "time_repaired"]


def _is_repeated(first: Mask) -> Mask:
    return ~(first & np.roll(first, -1))


def _is_replay(rows: pa.Table, order: Index, first: Mask) -> Mask:
    """Mark the replays among rows taken in an order, in which `first` marks each new key."""
    places = np.flatnonzero(_is_repeated(first))
    replay = np.zeros(len(order), bool)
    if len(places) == 0:
        return replay
    rows = rows.take(order[places])
    content = [np.cumsum(first[places])] + [
        np.asarray(rows[name].cast(pa.float64()).fill_null(np.nan)).view(np.int64)
        for name in rows.column_names
        if name not in (*KEY, "day", *_ARRIVAL)
    ]
    known_at, stored_at, assumed = (integers(rows[name]) for name in _ARRIVAL)
    by_arrival = np.lexsort([assumed, stored_at, known_at, *content])
    later, earlier = by_arrival[1:], by_arrival[:-1]
    again = (stored_at[later] >= stored_at[earlier]) & ~np.asarray(rows["correction"])[later]
    for column in content:
        again &= column[later] == column[earlier]
    replay[places[later[again]]] = True
    return replay


def _winners_sql(source: str, channels: Sequence[str]) -> str:
    names = [duck.identifier(channel) for channel in channels]
    arrival = "{'known_at': known_at, 'stored_at': stored_at, 'assumed': assumed}"
    picks = ", ".join(
        f"max(_value) filter (_channel = {duck.literal(channel)}) as {name}"
        for channel, name in zip(channels, names, strict=True)
    )
    return f"""
        select device, t, day, {picks}, max(_arrival.known_at) as known_at,
            min(_first) as first_known_at,
            bool_or(_arrival.assumed) as assumed, bool_and(time_repaired) as time_repaired
        from (
            select device, t, day, _channel, _value, bool_and(time_repaired) as time_repaired,
                min(min(known_at)) over (partition by device, t) as _first,
                coalesce(max({arrival}) filter (correction), min({arrival})) as _arrival
            from {source} unpivot (_value for _channel in ({", ".join(names)}))
            group by device, t, day, _channel, _value
            qualify row_number() over (
                partition by device, t, day, _channel order by _arrival desc, _value desc) = 1
        )
        group by device, t, day
    """
