"""The fleet's devices, each with its present condition."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.book.facts import with_values
from shamba_featurestore.calendar import day_number
from shamba_featurestore.days import read_features
from shamba_featurestore.fleet.devices import device_states
from shamba_featurestore.fleet.gateways import gateway_states
from shamba_featurestore.ordering import Index, integers
from shamba_featurestore.selection import select
from shamba_scoring.documented import documented
from shamba_scoring.portfolio.conditions import NAMES, WET_DAYS, Condition, conditions, sources

_OF_STATE: dict[str, Condition] = {
    "running": "pumping",
    "idle": "idle",
    "locked": "locked",
    "faulty": "fault",
    "outage": "outage",
    "alone": "silent",
    "never": "no_data",
}
_RAIN_REASON = "It is not pumping, and rain has wetted the soil."
_PUMPING, _RAIN, _IDLE = (NAMES.index(name) for name in ("pumping", "rain", "idle"))


@documented
@dataclass(frozen=True)
class Device:
    """A device, and what it is doing now."""

    device: str
    customer: str | None
    gateway: str | None
    last_seen: datetime | None
    condition: Condition
    """`silent` is a lone device among reporting neighbours; in an `outage` they are silent too."""
    reason: str | None
    visit: bool
    """True if someone should go and look."""


@documented
@dataclass(frozen=True)
class Gateway:
    """A gateway's last contact, and what it last said of its own health."""

    gateway: str
    revoked: bool
    last_seen: datetime | None
    version: str | None
    pending: int | None
    """Readings that wait in its outbox."""
    lost: int | None
    bytes_this_month: int
    problem: str | None


def read_devices(store: Store) -> pa.Table:
    """Give the columns of `Device`, the most pressing conditions first."""
    states = device_states(store)
    state = pc.coalesce(states["silence"], states["state"])
    codes = np.array([NAMES.index(name) for name in (*_OF_STATE.values(), "no_data")])
    rank = codes[integers(pc.index_in(state, pa.array(_OF_STATE)).fill_null(len(_OF_STATE)))]
    # Every solar pump is idle at night, so an idle one is judged by its last whole day.
    last_day = _last_closed_day(store, states)
    rank = np.where((rank == _IDLE) & np.isin(last_day, [_PUMPING, _RAIN]), last_day, rank)
    if store.settings.channel_for("flow") is None:
        rank[np.isin(rank, [_PUMPING, _IDLE])] = NAMES.index("reporting")
    reason = pc.if_else(rank == _RAIN, _RAIN_REASON, states["reason"])
    states = with_values(states, condition=pa.array(NAMES).take(rank), reason=reason)
    return states.take(np.argsort(rank, kind="stable"))


def read_gateways(store: Store) -> pa.Table:
    """Give the columns of `Gateway`, those with a problem first."""
    gateways = gateway_states(store)
    return gateways.take(pc.sort_indices(gateways["problem"].is_null()))


def _last_closed_day(store: Store, states: pa.Table) -> Index:
    """Give the condition of each device's farm on that day."""
    last = store.calendar.closed_through(store.now())
    first = last - timedelta(days=WET_DAYS - 1)
    columns = list(sources(store.settings).values())
    days = read_features(store, columns, select(first_day=first, last_day=last))
    days = days.filter(pc.is_in(days["device"], states["device"].combine_chunks()))
    farm = integers(pc.coalesce(states["customer"], states["device"]))
    row = farm[integers(pc.index_in(days["device"], states["device"]))]
    cells = row, integers(days["day"]) - day_number(first)
    found = conditions(days, cells, (len(states) + 1, WET_DAYS), store.settings)
    return np.asarray(found[farm, -1])
