"""A small history in March 2026, written out so that a test can say what should be seen."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

from shamba_featurestore.imports import import_assignments
from shamba_featurestore.readings import add_readings
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import steady

NAIROBI = ZoneInfo("Africa/Nairobi")


def march(day, hour=0):
    return datetime(2026, 3, 1, tzinfo=NAIROBI) + timedelta(days=day - 1, hours=hour)


def on(day):
    return None if day is None else date(2026, 3, 1) + timedelta(days=day - 1)


def report(store, device, days, *, arrived=None, hours=range(24), flow=None, **channels):
    """Store hourly readings and window them. A day's flow is its number, unless one is given."""
    tables = [
        steady(
            device, march(day, hours[0]), len(hours), 60, flow_lpm=float(flow or day), **channels
        )
        for day in days
    ]
    readings = pa.concat_tables(tables)
    if arrived:
        readings = readings.append_column("known_at", pa.repeat(arrived, len(readings)))
    added = add_readings(store, readings)
    DayKeeper(store).refresh()
    return added


def assign(store, device, customer, start=None, end=None, known_at=None):
    row = {"device": device, "customer": customer, "start": on(start), "end": on(end)}
    row = {name: value for name, value in (row | {"known_at": known_at}).items() if value}
    import_assignments(store, pa.Table.from_pylist([row]))


def asks(*rows, key="customer"):
    return pa.table({key: [row[0] for row in rows], "as_of": [row[1] for row in rows]})


def day_numbers(table):
    return [day and (day - on(0)).days for day in table["day"].to_pylist()]
