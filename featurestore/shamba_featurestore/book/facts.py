"""Facts that are revised by appending, so that what was known at any moment can be read back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import TIMESTAMP, to_micros
from shamba_featurestore.ordering import Index, integers, sort_order
from shamba_featurestore.store import Store
from shamba_featurestore.tables import TableSpec

NEVER = np.iinfo(np.int64).max

AsOf = date | datetime | None
"""A moment or a local date, which excludes itself; or None for all that is known."""

CutOff = Mapping[str, datetime] | None
"""From `Store.cut_off`: leave out whatever was stored after it."""


@dataclass(frozen=True)
class Facts:
    """A table in which the rows that share a `key` are versions of one fact."""

    spec: TableSpec
    key: tuple[str, ...]

    @classmethod
    def define(
        cls, name: str, key: tuple[str, ...], sort_by: tuple[str, ...] = (), **columns: pa.DataType
    ) -> Facts:
        """Lay out a table. `assumed` marks a `known_at` that the source did not state."""
        schema = pa.schema({**columns, "known_at": TIMESTAMP, "assumed": pa.bool_()})
        return cls(TableSpec(name, schema, sort_by or key[:1]), key)

    def history(
        self,
        store: Store,
        columns: Sequence[str] = (),
        *,
        cut_off: CutOff = None,
        where: pc.Expression | None = None,
    ) -> pa.Table:
        """Read every version, with `replaced`: the microsecond when the next one became known.

        With any version, `where` must select those that replace it.
        """
        names = [*self.key, *columns, "known_at", "stored_at"] if columns else None
        rows = store.table(self.spec).read(names, where)
        if cut_off is not None:
            limit = cut_off.get(self.spec.name)
            rows = rows.filter(pc.field("stored_at") <= limit) if limit else rows.slice(0, 0)
        keys, known = group_codes(rows, self.key), integers(rows["known_at"])
        stored = integers(rows["stored_at"])
        replaced = np.full(len(rows), NEVER)
        revised = np.flatnonzero(np.bincount(keys)[keys] > 1)
        order = sort_order([column[revised] for column in (keys, known, stored)])
        revised = revised if order is None else revised[order]
        has_next = keys[revised[:-1]] == keys[revised[1:]]
        replaced[revised[:-1][has_next]] = known[revised[1:][has_next]]
        return rows.append_column("replaced", pa.array(replaced))

    def read(
        self,
        store: Store,
        as_of: AsOf = None,
        *,
        cut_off: CutOff = None,
        where: pc.Expression | None = None,
    ) -> pa.Table:
        """Read the version of each fact that was known at a moment."""
        rows = self.history(store, cut_off=cut_off, where=where)
        moment = known_by(store, as_of)
        in_force = (integers(rows["known_at"]) <= moment) & (moment < integers(rows["replaced"]))
        return rows.filter(in_force).select(self.spec.schema.names)

    def append(self, store: Store, rows: pa.Table) -> None:
        names = [name for name in self.spec.schema.names if name in rows.column_names]
        store.table(self.spec).append(rows.select(names))


def known_by(store: Store, as_of: AsOf) -> int:
    """Give the last microsecond that an `as_of` includes."""
    if as_of is None:
        return NEVER - 1
    return to_micros(as_of if isinstance(as_of, datetime) else store.calendar.start_of(as_of)) - 1


def among(column: str, ids: Collection[str] | pa.Array | None) -> pc.Expression | None:
    """Make a filter for some ids, or none for all."""
    if ids is None:
        return None
    is_arrow = isinstance(ids, pa.Array | pa.ChunkedArray)
    return pc.field(column).isin(pc.unique(ids) if is_arrow else pa.array(ids, pa.string()))


def group_codes(rows: pa.Table, names: Sequence[str]) -> Index:
    """Number the distinct combinations of some columns. Nulls are equal to each other."""
    codes = np.zeros(len(rows), np.int64)
    for position, name in enumerate(names):
        own = _numbered(rows[name].combine_chunks())
        codes = _numbered(pa.array(codes * len(rows) + own)) if position else own
    return codes


def with_values(rows: pa.Table, **values: object) -> pa.Table:
    """Add or replace columns, each with an array or with one value for every row."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name, value in values.items():
        if isinstance(value, pa.Array | pa.ChunkedArray | np.ndarray):
            columns[name] = value
        else:
            kind = columns[name].type if name in columns else None
            columns[name] = pa.repeat(pa.scalar(value, kind), len(rows))
    return pa.table(columns)


def later(times: pa.Array, others: pa.Array | datetime) -> pa.Array:
    """Give the later of two times. Where one is null, that is the other."""
    if isinstance(others, datetime):
        others = pa.scalar(others, TIMESTAMP)
    return pc.coalesce(pc.if_else(pc.less(times, others), others, times), times, others)


def day_numbers(days: pa.Array, *, null: int) -> Index:
    """Count days from 1970, with a stand-in for null."""
    return np.asarray(days.cast(pa.date32()).cast(pa.int32()).cast(pa.int64()).fill_null(null))


def dates(numbers: Index, *, null: int | None = None) -> pa.Array:
    """The inverse of `day_numbers`."""
    mask = None if null is None else numbers == null
    return pa.array(numbers.astype(np.int32), mask=mask).cast(pa.date32())


def _numbered(values: pa.Array) -> Index:
    return np.asarray(pc.dictionary_encode(values, null_encoding="encode").indices, np.int64)
