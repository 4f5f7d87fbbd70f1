"""Stored days: every revision of each closed day, and the open day worked out on request."""

import hashlib
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import (
    EPOCH,
    TIMESTAMP,
    day_from_number,
    day_number,
    from_micros,
    to_micros,
)
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.ordering import last_of_each
from shamba_featurestore.readings import read_readings
from shamba_featurestore.selection import select
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table, TableSpec
from shamba_featurestore.windows import Days as Days
from shamba_featurestore.windows import days_schema, window

KEY = ("device", "day")
PREFIX = "days-"

_specs: weakref.WeakKeyDictionary[Store, TableSpec] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Position:
    """How far windowing has got: a version of the readings, and the last day the clock closed."""

    version: datetime
    closed_through: date


def days_table(store: Store) -> Table:
    """Give the table of revisions. Its name follows the settings that shape a day.

    So a change to those settings starts an empty table, which is then rebuilt from the readings.
    """
    if store not in _specs:
        schema = days_schema(store.settings)
        schema = schema.append(pa.field("readings_version", TIMESTAMP))
        schema = schema.append(pa.field("tensor", pa.binary()))
        name = PREFIX + _fingerprint(store.settings, schema)
        _specs[store] = TableSpec(name, schema, sort_by=("day", "device"), rows_per_group=512)
    return store.table(_specs[store])


def drop_superseded(store: Store) -> None:
    """Empty the days made under other settings. Whoever still has those settings starts anew."""
    with store.lock("days"):
        for table in _superseded(store):
            table.clear(_marks(Position(EPOCH, EPOCH.date())))


def require_days(store: Store) -> Table:
    """Give the days to a reader, who must not take days awaiting a rebuild for no days at all."""
    table = days_table(store)
    if not table.files() and _superseded(store):
        raise ShambaError(
            "The channels or slots in shamba.toml have changed since this home's days were made. "
            "Run `shamba score` or `shamba up` to rebuild them."
        )
    return table


def position(store: Store) -> Position:
    """Say how far the stored days are complete."""
    table = days_table(store)
    version, day = table.mark("readings"), table.mark("closed_through")
    return Position(from_micros(version or 0), day_from_number(day or 0))


def add_days(store: Store, days: Days, at: Position, *, completes: bool) -> None:
    """Store revisions that were computed at a position, and say if they are its last."""
    width = days.tensor[:1].nbytes or 1
    data = pa.py_buffer(np.ascontiguousarray(days.tensor, "<f4").reshape(-1))
    tensors = pa.FixedSizeBinaryArray.from_buffers(pa.binary(width), len(days), [None, data])
    versions = pa.repeat(pa.scalar(at.version, TIMESTAMP), len(days))
    rows = days.table.append_column("readings_version", versions).append_column("tensor", tensors)
    days_table(store).append(rows, marks=_marks(at) if completes else None)


def read_days(
    store: Store,
    *,
    devices: Sequence[str] | pa.Array | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    version: datetime | None = None,
) -> Days:
    """Give the latest revision of closed days, from first to last inclusive, by device and day.

    With a `version` of the days table, give the revisions that were the latest then.
    """
    where = select(first_day=first_day, last_day=last_day, version=version)
    return as_days(latest(require_days(store).read(where=where, devices=devices)), store.settings)


def read_features(
    store: Store, columns: Sequence[str], where: pc.Expression | None = None
) -> pa.Table:
    """As `read_days`, for `device`, `day` and some columns, without the cost of the tensors."""
    wanted = list(dict.fromkeys([*KEY, *columns]))
    rows = require_days(store).read(list(dict.fromkeys([*wanted, "stored_at"])), where)
    return latest(rows).select(wanted)


def latest(revisions: pa.Table) -> pa.Table:
    """Keep each day's last revision. They are written in turn, so it saw the latest readings."""
    return last_of_each(revisions, by=KEY, order=["stored_at"])


def as_days(rows: pa.Table, settings: Settings) -> Days:
    """Unpack rows of the days table."""
    shape = (len(rows), len(settings.channels), settings.slots)
    packed = rows["tensor"].cast(pa.binary(4 * shape[1] * shape[2])).combine_chunks()
    offset = packed.offset * packed.type.byte_width
    values = np.frombuffer(packed.buffers()[1] or b"", "<f4", int(np.prod(shape)), offset)
    table = rows.drop_columns(["tensor", "readings_version", "stored_at"])
    return Days(table, values.reshape(shape))


def compute_days(
    store: Store,
    *,
    devices: Sequence[str] | pa.Array | None = None,
    first_day: date,
    last_day: date,
    as_of: datetime | None = None,
    version: datetime | None = None,
) -> Days:
    """Window days straight from the readings, as known before a moment or stored at a version."""
    readings = read_readings(
        store,
        devices=devices,
        first_day=first_day - look_back(store.settings),
        last_day=last_day,
        as_of=as_of,
        version=version,
    )
    days = window(readings, store.settings)
    return days.filter(pc.greater_equal(days.table["day"], first_day).to_numpy())


def open_day(store: Store, device: str) -> Days:
    """Give today's features so far: one row, or none if the device has sent nothing today."""
    today = store.today()
    return compute_days(store, devices=[device], first_day=today, last_day=today)


def look_back(settings: Settings) -> timedelta:
    """Say how much earlier than a day its readings reach: a counter's first step is overnight."""
    return timedelta(days=any(channel.kind == "counter" for channel in settings.channels.values()))


def _marks(at: Position) -> dict[str, int]:
    return {"readings": to_micros(at.version), "closed_through": day_number(at.closed_through)}


def _superseded(store: Store) -> list[Table]:
    others = (t for t in store.tables() if t.spec.name != days_table(store).spec.name)
    return [table for table in others if table.spec.name.startswith(PREFIX) and table.files()]


def _fingerprint(settings: Settings, schema: pa.Schema) -> str:
    channels = [(name, c.kind, c.role) for name, c in settings.channels.items()]
    shape = (settings.slot_minutes, settings.report_every_minutes, channels, schema.names)
    return hashlib.sha256(repr(shape).encode()).hexdigest()[:8]
