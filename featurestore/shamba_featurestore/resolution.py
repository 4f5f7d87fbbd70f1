"""Decide between values that were stored for the same device, time and channel.

The value whose first arrival is latest wins, so a replay never undoes a correction. A row marked
as a correction counts as a new arrival, even of a value seen before.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shamba_featurestore import duck
from shamba_featurestore.ordering import is_first, sort_rows

KEY = ("device", "t")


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
    rows = sort_rows(rows, KEY)
    rows = rows.append_column("first_known_at", rows["known_at"])
    columns = [*_columns(channels), "first_known_at"]
    repeated = _is_repeated(rows)
    if not repeated.any():
        return rows.select(columns)
    single = rows.select(columns).filter(~repeated)
    winners = duck.query(_winners_sql("repeated", channels), repeated=rows.filter(repeated))
    return sort_rows(pa.concat_tables([single, winners.select(columns).cast(single.schema)]), KEY)


def drop_replays(rows: pa.Table) -> pa.Table:
    """Drop rows that can decide nothing: the same values were known, and stored, no later.

    The rows must be sorted so that those of a device and time stand together.
    """
    repeated = _is_repeated(rows)
    if not repeated.any():
        return rows
    same = [c for c in rows.column_names if c not in ("known_at", "stored_at", "assumed")]
    numbered = rows.append_column("_row", pa.array(np.arange(len(rows)))).filter(repeated)
    replays = duck.query(
        f"""
        select _row from numbered where not correction
        qualify stored_at >= min(stored_at) over (
            partition by {", ".join(map(duck.identifier, same))} order by known_at, stored_at
            rows between unbounded preceding and 1 preceding)
        """,
        numbered=numbered,
    )
    keep = np.ones(len(rows), bool)
    keep[replays["_row"].to_numpy()] = False
    return rows.filter(keep)


def _columns(channels: Sequence[str]) -> list[str]:
    return ["device", "t", *channels, "day", "known_at", "assumed", "time_repaired"]


def _is_repeated(rows: pa.Table) -> np.ndarray:
    first = is_first(rows, KEY)
    return ~(first & np.roll(first, -1))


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
