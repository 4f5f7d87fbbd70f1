"""Devices and gateways."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pyarrow.compute as pc
from fastapi import APIRouter

from shamba_featurestore.days import open_day
from shamba_featurestore.readings import readings_table
from shamba_featurestore.selection import select
from shamba_featurestore.windows import catalogue
from shamba_scoring.api.access import LiveView, Reader
from shamba_scoring.api.parameters import Page, Paging, PathId
from shamba_scoring.documented import documented
from shamba_scoring.errors import NotFoundError
from shamba_scoring.live.view import Live
from shamba_scoring.portfolio.conditions import Condition
from shamba_scoring.portfolio.devices import Device, Gateway
from shamba_scoring.portfolio.lists import matching

router = APIRouter(tags=["fleet"])


@documented
@dataclass(frozen=True)
class Today:
    """A device's open day. It feeds no score until it closes."""

    device: str
    day: date
    last_seen: datetime | None
    """The time of its latest reading. Null if it has never reported."""
    n_readings: int
    features: dict[str, float | None]
    """Of the readings so far. Empty if there are none."""


@router.get("/devices/{device:path}/today")
def get_today(_: Reader, live: LiveView, device: PathId) -> Today:
    """When a device was last seen, and the open day's features."""
    store, today = live.store, live.store.today()
    rows = open_day(store, device).table.to_pylist()
    if not rows:
        return Today(device, today, _last_seen_before_today(live, device), 0, {})
    times = readings_table(store).read(["t"], select(first_day=today), devices=[device])["t"]
    names = ["coverage", *(feature.name for feature in catalogue(store.settings))]
    features = {name: rows[0][name] for name in names}
    return Today(device, today, pc.max(times).as_py(), rows[0]["n_readings"], features)


@router.get("/devices")
def list_devices(
    _: Reader, live: LiveView, paging: Paging, condition: Condition | None = None
) -> Page[Device]:
    """Devices, those in trouble first."""
    return paging.of_table(Device, live.book().devices.filter(matching(condition=condition)))


@router.get("/gateways")
def list_gateways(_: Reader, live: LiveView, paging: Paging) -> Page[Gateway]:
    """Gateways, those with a problem first."""
    return paging.of_table(Gateway, live.book().gateways)


def _last_seen_before_today(live: Live, device: str) -> datetime | None:
    known = live.book().devices.filter(pc.field("device") == device)["last_seen"].to_pylist()
    # The fleet's state is some seconds old and can be out by hours, but it narrows the search.
    first_day = live.store.calendar.day_of(known[0]) - timedelta(days=1) if any(known) else None
    times = readings_table(live.store).read(["t"], select(first_day=first_day), devices=[device])
    if not known and not len(times):
        raise NotFoundError(f'There is no device "{device}". Check the id.')
    last_seen: datetime | None = pc.max(times["t"]).as_py()
    return last_seen
