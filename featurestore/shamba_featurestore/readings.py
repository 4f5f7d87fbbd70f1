"""The readings table: the truth from which days and scores are derived."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore import rejects
from shamba_featurestore.calendar import TIMESTAMP, from_micros
from shamba_featurestore.erasure import gate
from shamba_featurestore.rejects import REJECTS, Reject
from shamba_featurestore.resolution import resolve
from shamba_featurestore.screening import Flaw, screen
from shamba_featurestore.selection import select
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table, TableSpec

NAME = "readings"
_FLAGS = ("assumed", "correction", "time_repaired")
_LAST_MICROSECOND = 253_402_300_799_999_999  # of the year 9999, where Python's dates end


@dataclass(frozen=True)
class Added:
    """For each input row, whether it was stored; and why anything of a row was set aside."""

    kept: NDArray[np.bool_]
    reasons: dict[int, str]

    @property
    def stored(self) -> int:
        """Count the readings that were stored whole."""
        return len(self.kept) - self.rejected

    @property
    def rejected(self) -> int:
        return len(self.reasons)


def readings_table(store: Store) -> Table:
    columns = {"device": pa.string(), "t": TIMESTAMP, "day": pa.date32(), "known_at": TIMESTAMP}
    columns |= dict.fromkeys(_FLAGS, pa.bool_())
    columns |= dict.fromkeys(store.settings.channels, pa.float64())
    return store.table(TableSpec(NAME, pa.schema(columns), sort_by=("day", "device", "t")))


def add_readings(
    store: Store,
    readings: pa.Table,
    *,
    correct: bool = False,
    dry_run: bool = False,
    flaws: Mapping[int, Flaw] | None = None,
    refused: Sequence[Reject] = (),
) -> Added:
    """Screen readings, and durably store the good ones and the rejects.

    Columns are `device`, `t`, any channels and optionally `known_at`, `time_repaired` and
    `gateway`. Without `known_at`, a reading is taken as known when it happened, and a correction
    as known now. `flaws` (by row) and `refused` (whole messages) come from earlier checks.
    """
    now = store.now()
    readings = _with_arrivals(readings, now, correct=correct)
    flaws = flaws or {}
    screened = screen(readings, store.settings, now, flaws)
    with nullcontext() if dry_run else gate.held(store):
        # An erased person's readings count as rejected, but are the one kind that is not kept.
        erased = gate.erased_readings(store, readings, screened.keep)
        kept = screened.keep & ~erased
        if not dry_run:
            faults = {row: why for row, why in screened.reasons.items() if not erased[row]}
            set_aside = _as_rejects(readings, Added(kept, faults), flaws, store.settings.channels)
            set_aside = [*gate.without_erased(store, refused), *set_aside]
            store.table(REJECTS).append(rejects.as_table(set_aside))
            _append(store, screened.readings if kept.all() else screened.readings.filter(kept))
    unwanted = dict.fromkeys(np.flatnonzero(erased).tolist(), gate.REASON)
    return Added(kept, screened.reasons | unwanted)


def read_readings(
    store: Store,
    *,
    devices: Sequence[str] | pa.Array | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    as_of: datetime | None = None,
    version: datetime | None = None,
) -> pa.Table:
    """Give one row per device and time, sorted by them, for days from first to last inclusive.

    `as_of` keeps what was known before that moment, and `version` what was stored up to then.
    """
    where = select(first_day=first_day, last_day=last_day, version=version)
    if as_of is not None:
        where &= pc.field("known_at") < as_of
    rows = readings_table(store).read(where=where, devices=devices)
    return resolve(rows, list(store.settings.channels))


def as_message(device: str | None, reading: Mapping[str, object]) -> bytes:
    """Put one reading in the JSON batch form, in which a reject can be replayed."""
    return json.dumps({"device": device, "readings": [reading]}, ensure_ascii=False).encode()


def _append(store: Store, good: pa.Table) -> None:
    if len(good):
        store.fix_layout()
        good = good.select([name for name in good.column_names if name != "gateway"])
        readings_table(store).append(good.append_column("day", store.calendar.days_of(good["t"])))


def _with_arrivals(readings: pa.Table, now: datetime, *, correct: bool) -> pa.Table:
    columns = dict(zip(readings.column_names, readings.columns, strict=True))
    count, moment = len(readings), pa.scalar(now, TIMESTAMP)
    t = columns["t"].cast(TIMESTAMP)
    given = columns.get("known_at", pa.nulls(count)).cast(TIMESTAMP)
    otherwise = moment if correct else pc.if_else(pc.less(t, moment).fill_null(False), t, moment)
    no = pa.array(np.zeros(count, bool))
    return pa.table(
        columns
        | {
            "device": columns["device"].cast(pa.string()),
            "t": t,
            "known_at": pc.coalesce(given, otherwise) if given.null_count else given,
            "assumed": no if correct else given.is_null(),
            "correction": pa.array(np.full(count, correct)),
            "time_repaired": columns.get("time_repaired", no).fill_null(False),
        }
    )


def _as_rejects(
    readings: pa.Table, added: Added, flaws: Mapping[int, Flaw], channels: Collection[str]
) -> list[Reject]:
    if not added.reasons:
        return []
    rows = readings.take(list(added.reasons))
    rows = rows.set_column(rows.column_names.index("t"), "t", rows["t"].cast(pa.int64()))
    found = []
    for (index, reason), row in zip(added.reasons.items(), rows.to_pylist(), strict=True):
        micros = row["t"]
        t = from_micros(micros) if micros is not None and 0 <= micros <= _LAST_MICROSECOND else None
        # JSON has no NaN, which means missing, and no infinity.
        given = {n: v for n in channels if (v := row.get(n)) is not None and not math.isnan(v)}
        values = {n: v if math.isfinite(v) else str(v) for n, v in given.items()}
        when = t.isoformat() if t else micros and micros / 1e6
        as_sent = flaws[index].reading if index in flaws else None
        payload = as_message(row["device"], as_sent or {"t": when} | values)
        whole = int(not added.kept[index])
        gateway, device = row.get("gateway"), row["device"]
        found.append(Reject(gateway, device, t, reason, whole, NAME, payload, row["known_at"]))
    return found
