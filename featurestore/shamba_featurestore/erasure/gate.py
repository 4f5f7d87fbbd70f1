"""Keep an erased person's readings from coming back, as rows or as rejects."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa

from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.calendar import DAY_US, to_micros
from shamba_featurestore.erasure.tombstones import Ids, Mask, read_tombstones
from shamba_featurestore.ordering import integers
from shamba_featurestore.rejects import Reject
from shamba_featurestore.store import Store

REASON = "the device's customer was erased, so the reading was not kept"

_QUOTED_OR_BARE = (re.compile(r'"([^"]{1,128})"'), re.compile(r"[\w-]{1,128}"))


def held(store: Store) -> AbstractContextManager[None]:
    """Keep tombstones from being added between the check of a batch and its commit."""
    return store.lock("gate")


def erased_readings(store: Store, readings: pa.Table, passed: Mask) -> Mask:
    """Mark erased people's rows. One that failed screening is judged by its arrival too."""
    erased = read_tombstones(store).has("device", readings["device"]).copy()
    rows = np.flatnonzero(erased)
    if len(rows):
        suspects = readings.select(["device", "t", "known_at"]).take(rows)
        devices, days_of = suspects["device"], store.calendar.days_of
        on_arrival = _erased(store, devices, days_of(suspects["known_at"]))
        t = np.clip(integers(suspects["t"].fill_null(0)), 0, to_micros(store.now()) + DAY_US)
        by_time = _erased(store, devices, days_of(pa.array(t)))
        erased[rows] = by_time | (on_arrival & ~passed[rows])
    return erased


def without_erased(store: Store, refused: Sequence[Reject]) -> Sequence[Reject]:
    """Leave out the refused messages that name an erased person's device."""
    if not refused or not read_tombstones(store):
        return refused
    return [reject for reject in refused if not _names_erased(store, reject)]


def _names_erased(store: Store, reject: Reject) -> bool:
    text = reject.payload.decode(errors="replace")
    words = (
        {reject.device} if reject.device else {w for p in _QUOTED_OR_BARE for w in p.findall(text)}
    )
    days = pa.repeat(store.calendar.day_of(reject.known_at), len(words))
    return bool(_erased(store, pa.array(words, pa.string()), days).any())


def _erased(store: Store, devices: Ids, days: Ids) -> Mask:
    theirs, unless_reassigned = read_tombstones(store).device_days(devices, days)
    if unless_reassigned.any():
        unowned = np.asarray(owners(read_assignments(store), devices, days).is_null(), bool)
        theirs = theirs | (unless_reassigned & unowned)
    return theirs
