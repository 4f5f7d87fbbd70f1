"""Say how two snapshots differ, part by part and column by column."""

from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from shamba_featurestore import duck
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.snapshots.manifest import Part
from shamba_featurestore.snapshots.snapshot import Snapshot

_KEYS: dict[Part, tuple[str, ...]] = {
    "days": ("request", "device", "day"),
    "tensors": ("request", "device", "day"),
    "labels": ("customer", "as_of"),
    "customers": ("request", "customer"),
    "features": ("request", "customer"),
    "requests": ("request",),
}


@dataclass(frozen=True)
class Difference:
    """Counts of one part's rows. `columns` counts the changed rows of each column that has any."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    columns_added: list[str] = field(default_factory=list)
    columns_removed: list[str] = field(default_factory=list)


def compare(old: Snapshot, new: Snapshot) -> dict[Part, Difference]:
    """Give what would turn `old` into `new`, for each part in which they differ."""
    if old.manifest.rows.keys() != new.manifest.rows.keys():
        raise ShambaError(
            "One snapshot is of a single moment and the other has a moment for each row, so "
            "their rows do not pair up. Compare two of a kind."
        )
    return {
        part: _compare_part(old, new, part)
        for part in old.manifest.rows
        if old.manifest.digests[part] != new.manifest.digests[part]
    }


def _compare_part(old: Snapshot, new: Snapshot, part: Part) -> Difference:
    before, after = (next(snapshot.stream(part)).schema for snapshot in (old, new))
    shared = [
        name
        for name in before.names
        if name in after.names and before.field(name).type == after.field(name).type
    ]
    keys = [name for name in _KEYS[part] if name in shared]
    values = [name for name in shared if name not in keys]

    # Columns go by number, as a survey field's name may be any text.
    same_row = " and ".join(f"a.c{i} is not distinct from b.c{i}" for i in range(len(keys)))
    differs = [f"a.c{i} is distinct from b.c{i}" for i in range(len(keys), len(shared))]
    changes = [f"a.here and b.here and ({d})" for d in [" or ".join(differs) or "false", *differs]]
    counts = ", ".join(
        f"count(*) filter ({c})" for c in ["a.here is null", "b.here is null", *changes]
    )
    with duck.connect() as database:
        database.register("old_rows", _numbered(old, part, [*keys, *values]))
        database.register("new_rows", _numbered(new, part, [*keys, *values]))
        [(added, removed, changed, *by_column)] = database.execute(
            f"select {counts} from (select *, true as here from old_rows) a "
            f"full join (select *, true as here from new_rows) b on {same_row}"
        ).fetchall()
    return Difference(
        added,
        removed,
        changed,
        {name: count for name, count in zip(values, by_column, strict=True) if count},
        [name for name in after.names if name not in shared],
        [name for name in before.names if name not in shared],
    )


def _numbered(snapshot: Snapshot, part: Part, names: list[str]) -> pa.RecordBatchReader:
    numbers = [f"c{i}" for i in range(len(names))]
    tables = (table.select(names).rename_columns(numbers) for table in snapshot.stream(part))
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)
