"""When each device last reported, and what it said."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from shamba_featurestore import duck
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.channels import Role
from shamba_featurestore.days import days_table
from shamba_featurestore.extents import read_extents
from shamba_featurestore.readings import readings_table
from shamba_featurestore.selection import select
from shamba_featurestore.store import Store

_ROLES: tuple[Role, ...] = ("flow", "power", "lock", "fault")

_RECENT = """
    select device, make_timestamptz(last_t) as last_seen, flow, power, lock, fault
    from (select device, max(last_t) as last_t from extents group by device)
    left join (
        select device, {values} from readings
        where day >= date '{first_day}' and t >= timestamptz '{since}' group by device
    ) using (device)
"""
_LAST_DAY = """
    select device, max(day) as day, arg_max(known_at, (day, stored_at)) as known_at
    from days anti join recent using (device) group by device
"""
_BOTH = """
    select * from recent
    union all by name select device, least(known_at, day_end) as last_seen from earlier
"""


def last_sightings(store: Store, since: datetime) -> pa.Table:
    """Give `device`, `last_seen`, and the latest `flow`, `power`, `lock` and `fault` since then.

    Only the last days' readings are read. A device that has none is found in the stored days,
    which give its last day's end or the arrival of that day's readings, if earlier.
    """
    first_day = min(store.calendar.day_of(since), store.today() - timedelta(days=1))
    values = ", ".join(f'{_latest(store.settings.channel_for(r))} as "{r}"' for r in _ROLES)
    recent = duck.query(
        _RECENT.format(values=values, first_day=first_day, since=since.isoformat()),
        extents=read_extents(store, select(first_day=first_day)),
        readings=readings_table(store).dataset(),
    )
    earlier = duck.query(_LAST_DAY, days=days_table(store).dataset(), recent=recent)
    day_numbers = earlier["day"].cast(pa.int32()).to_numpy().astype(np.int64)
    ends = pa.array(store.calendar.bounds_micros(day_numbers)[1], TIMESTAMP)
    return duck.query(_BOTH, recent=recent, earlier=earlier.append_column("day_end", ends))


def _latest(channel: str | None) -> str:
    return f"arg_max({duck.identifier(channel)}, t)" if channel else "null::double"
