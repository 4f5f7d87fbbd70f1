"""Sort and group Arrow rows through integer keys, several times faster than comparing text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.parallel import in_parallel

Index = NDArray[np.int64]
Mask = NDArray[np.bool_]

_WORTH_THREADS = 200_000


def integers(column: pa.Array | pa.ChunkedArray) -> Index:
    """Give integers that order as the column does: microseconds for times, numbers for days."""
    if pa.types.is_date32(column.type):
        column = column.cast(pa.int32())
    if column.null_count == 0 and (
        pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type)
    ):
        return np.asarray(column.cast(pa.int64()))
    # Equal values mostly stand together, and one of each run is enough to rank.
    starts = np.flatnonzero(_starts_run(column))
    heads = pa.chunked_array(column.take(starts)).combine_chunks()
    encoded = pc.dictionary_encode(heads, null_encoding="encode")
    ranks = np.asarray(pc.rank(encoded.dictionary), np.int64)
    return np.repeat(ranks[np.asarray(encoded.indices)], np.diff(starts, append=len(column)))


def sort_order(keys: Sequence[Index]) -> Index | None:
    """Give the stable order of rows by several keys, or None if they are in order already."""
    if len(keys[0]) < 2:
        return None
    words = _packed(keys)
    if len(words) > 1:
        return np.lexsort(words[::-1])
    word = words[0]
    return None if (word[1:] >= word[:-1]).all() else np.argsort(word, kind="stable")


def sort_rows(rows: pa.Table, by: Sequence[str]) -> pa.Table:
    order = sort_order([integers(rows[name]) for name in by]) if len(rows) and by else None
    return rows if order is None else take(rows, order)


def sorted_groups(rows: pa.Table, by: Sequence[str]) -> tuple[Index, Mask]:
    """Give the order that sorts the rows, and mark the places in it at which the key changes."""
    first = np.arange(len(rows)) == 0
    words = _packed([integers(rows[name]) for name in by]) if len(rows) else []
    order = sort_order(words) if words else None
    for word in words:
        ordered = word if order is None else word[order]
        first[1:] |= ordered[1:] != ordered[:-1]
    return np.arange(len(rows)) if order is None else order, first


def take(rows: pa.Table, order: Index) -> pa.Table:
    """Take rows by position, without a copy if that would change nothing."""
    unchanged = len(order) == len(rows) and np.array_equal(order, np.arange(len(rows)))
    if unchanged or len(order) < _WORTH_THREADS:
        return rows if unchanged else rows.take(order)
    return pa.table(list(in_parallel(lambda c: c.take(order), rows.columns)), schema=rows.schema)


def is_first(rows: pa.Table, by: Sequence[str]) -> Mask:
    """Mark each row of a sorted table that starts a new group. Keys may not be null."""
    first = np.zeros(len(rows), bool)
    for name in by:
        first |= _starts_run(rows[name])
    return first


def last_of_each(rows: pa.Table, *, by: Sequence[str], order: Sequence[str]) -> pa.Table:
    """Keep, for each value of `by`, the row that comes last in `order`. The result is sorted."""
    if len(rows) == 0:
        return rows
    keys = rows.select([*by, *order]).append_column("_row", pa.array(np.arange(len(rows))))
    keys = sort_rows(keys, [*by, *order])
    return rows.take(keys["_row"].filter(np.roll(is_first(keys, by), -1)))


def is_among(rows: pa.Table, others: pa.Table, by: Sequence[str]) -> Mask:
    """Mark the rows whose key is also that of one of the others."""
    numbered = rows.select(list(by)).append_column("_row", pa.array(np.arange(len(rows))))
    found = numbered.join(others.select(list(by)), list(by), join_type="left semi")
    among = np.zeros(len(rows), bool)
    among[found["_row"].to_numpy()] = True
    return among


def _starts_run(column: pa.Array | pa.ChunkedArray) -> Mask:
    starts = np.ones(len(column), bool)
    if len(column) > 1:
        starts[1:] = pc.not_equal(column[1:], column[:-1]).fill_null(True)
    return starts


def _packed(keys: Sequence[Index]) -> list[Index]:
    """Fold the keys into as few 63-bit words as hold them."""
    words: list[Index] = []
    room = 0
    for key in keys:
        lowest = int(key.min())
        span = int(key.max()) - lowest + 1
        if span <= room:
            words[-1] *= span
            words[-1] += key - lowest
            room //= span
        else:
            words.append(key - lowest)
            room = (2**63 - 1) // span
    return words
