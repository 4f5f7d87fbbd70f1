"""How many readings each device has on each day, and when they were taken and stored."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.days import KEY
from shamba_featurestore.ordering import integers, is_first, sort_rows
from shamba_featurestore.readings import readings_table
from shamba_featurestore.store import Store

# Times are in microseconds.
_FOLDS = {
    "first_stored": np.minimum,
    "last_stored": np.maximum,
    "last_t": np.maximum,
    "rows": np.add,
}
NOTHING = pa.schema(
    {"device": pa.string(), "day": pa.date32()} | dict.fromkeys(_FOLDS, pa.int64())
).empty_table()

_PENDING_ENTRIES = 1_000_000


def read_extents(store: Store, where: pc.Expression) -> pa.Table:
    """Give an entry for each device and day with matching readings, sorted by them."""
    found, pending, entries = NOTHING, [], 0
    for batch in readings_table(store).batches([*KEY, "t", "stored_at"], where):
        # Comparing a device's number in the dictionary is far quicker than comparing its id.
        names, stored_at = batch["device"].dictionary, batch["stored_at"]
        numbered = {"device": batch["device"].indices, "day": batch["day"], "last_t": batch["t"]}
        numbered |= {"first_stored": stored_at, "last_stored": stored_at}
        runs = _reduce(pa.table(numbered | {"rows": np.ones(len(batch), np.int64)}))
        pending.append(runs.set_column(0, "device", names.take(runs["device"])))
        entries += len(runs)
        if entries > _PENDING_ENTRIES + len(found):
            found, pending, entries = combine([found, *pending]), [], 0
    return combine([found, *pending])


def combine(extents: Iterable[pa.Table]) -> pa.Table:
    """Merge extents. The result is sorted by device and day."""
    return _reduce(sort_rows(pa.concat_tables(extents), KEY))


def _reduce(entries: pa.Table) -> pa.Table:
    """Merge neighbouring entries of the same device and day."""
    first = np.flatnonzero(is_first(entries, KEY))
    return pa.table(
        {name: entries[name].take(first) for name in KEY}
        | {name: fold.reduceat(integers(entries[name]), first) for name, fold in _FOLDS.items()}
    )
