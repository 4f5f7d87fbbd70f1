"""What a home remembers of erased people: enough to know their ids again, not to list them."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.calendar import day_number
from shamba_featurestore.ordering import integers
from shamba_featurestore.store import Store
from shamba_featurestore.tables import TableSpec

Kind = Literal["customer", "loan", "reference", "receipt", "device"]
"""A reference is an id or account as a payer might type it, in its `loose` spelling."""

type Ids = pa.Array | pa.ChunkedArray
Mask = NDArray[np.bool_]

TOMBSTONES = TableSpec(
    "tombstones",
    pa.schema(
        {
            "digest": pa.string(),
            "salt": pa.string(),
            "start": pa.date32(),
            "end": pa.date32(),
            "until_reassigned": pa.bool_(),
        }
    ),
    sort_by=("digest",),
)


class Period(NamedTuple):
    """Days on which a person had a device. An end of None means that they still have it."""

    device: str
    start: date | None
    end: date | None


class Tombstones:
    """The erased ids of one home, as salted hashes."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self.salt: str = rows["salt"][0].as_py() if len(rows) else secrets.token_hex(16)

    def __bool__(self) -> bool:
        return len(self._rows) > 0

    def has(self, kind: Kind, ids: Ids) -> Mask:
        """Mark the ids that belonged to an erased person. Nulls are unmarked."""
        if not self:
            return np.zeros(len(ids), bool)
        return np.asarray(pc.is_in(self._digests(kind, ids), self._rows["digest"].combine_chunks()))

    def device_days(self, devices: Ids, days: Ids) -> tuple[Mask, Mask]:
        """Mark the days that were an erased person's, and those that are unless reassigned."""
        theirs, unless_reassigned = np.zeros((2, len(devices)), bool)
        rows = np.flatnonzero(self.has("device", devices))
        if len(rows):
            digests, numbers = self._digests("device", devices.take(rows)), days.take(rows)
            stones = self._rows.filter(pc.is_in(self._rows["digest"], pc.unique(digests)))
            for stone in stones.to_pylist():
                hit = np.asarray(pc.equal(digests, stone["digest"]))
                hit = hit & during(numbers, stone["start"], stone["end"])
                (unless_reassigned if stone["until_reassigned"] else theirs)[rows[hit]] = True
        return theirs, unless_reassigned & ~theirs

    def _digests(self, kind: Kind, ids: Ids) -> Ids:
        distinct = pc.unique(ids).drop_null()
        digests = [_digest(self.salt, kind, name) for name in distinct.to_pylist()]
        return pa.array(digests, pa.string()).take(pc.index_in(ids, distinct))


def during(days: Ids, start: date | None, end: date | None) -> Mask:
    """Mark the days within a period that may be open at either end."""
    numbers = integers(days)
    return (numbers >= day_number(start or date.min)) & (numbers < day_number(end or date.max))


def read_tombstones(store: Store) -> Tombstones:
    """Give the home's tombstones. Cheap enough to call for every batch."""
    return _tombstones_at(store, store.table(TOMBSTONES).version())


def add_tombstones(
    store: Store, ids: Mapping[Kind, Iterable[str]], periods: Iterable[Period], today: date
) -> None:
    """Record a person's ids and device periods. The caller holds the erase lock."""
    salt = read_tombstones(store).salt
    rows: list[dict[str, object]] = [
        {"digest": _digest(salt, kind, name)} for kind, names in ids.items() for name in names
    ]
    for device, start, end in periods:
        digest = _digest(salt, "device", device)
        rows.append({"digest": digest, "start": start, "end": end or today})
        if end is None:
            # The pump goes on reporting from their farm until someone else has it.
            since = max(start or today, today)
            rows.append({"digest": digest, "start": since, "until_reassigned": True})
    stones = pa.Table.from_pylist([{**row, "salt": salt} for row in rows], TOMBSTONES.schema)
    store.table(TOMBSTONES).append(stones)


@lru_cache(maxsize=4)
def _tombstones_at(store: Store, _version: object) -> Tombstones:
    return Tombstones(store.table(TOMBSTONES).read())


@lru_cache(maxsize=200_000)
def _digest(salt: str, kind: Kind, name: str) -> str:
    return hashlib.sha256(f"{salt}:{kind}:{name}".encode()).hexdigest()
