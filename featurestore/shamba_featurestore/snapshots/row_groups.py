"""Read a table's files straight, a chosen set of row groups at a time.

A filtered scan costs about a millisecond for each row group, and a pull meets thousands of them.
"""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from shamba_featurestore.parallel import in_parallel
from shamba_featurestore.tables import Table

Sift = Callable[[pa.Table], pa.Table]
Choose = Callable[[ds.ParquetFileFragment], Sequence[int]]

_ATTEMPTS = 3


def read_sifted(
    table: Table,
    columns: Sequence[str] | None,
    files: pc.Expression,
    sift: Sift,
    choose: Choose | None = None,
) -> pa.Table:
    """Give what `sift` keeps of the files that may match, in the row groups chosen or in all."""
    nothing = table.spec.stored_schema.empty_table()
    nothing = nothing if columns is None else nothing.select(list(columns))
    read = partial(_read, nothing.schema, sift, choose)
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            parts = in_parallel(read, table.dataset().get_fragments(files))
            return pa.concat_tables([nothing, *parts])
        except OSError:  # Swept away under us; the newer version holds the same rows.
            if not attempts_left:
                raise
    raise AssertionError("the last attempt returns or raises")


def _read(
    schema: pa.Schema, sift: Sift, choose: Choose | None, fragment: ds.ParquetFileFragment
) -> pa.Table:
    groups = choose(fragment) if choose else None
    if groups is not None and not groups:
        return schema.empty_table()
    is_remote = fragment.filesystem.type_name != "local"
    with fragment.open() as source:
        file = pq.ParquetFile(source, metadata=fragment.metadata, pre_buffer=is_remote)
        groups = groups or range(file.num_row_groups)
        rows = sift(file.read_row_groups(groups, schema.names, use_threads=False))
    # A file that is older than a channel has no column for it.
    has = rows.column_names
    columns = [rows[f.name] if f.name in has else pa.nulls(len(rows), f.type) for f in schema]
    return pa.table(columns, schema=schema)
