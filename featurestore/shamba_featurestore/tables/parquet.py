"""How rows become the bytes of a file."""

import pyarrow as pa
import pyarrow.parquet as pq

from shamba_featurestore.tables.spec import TableSpec

_WORTH_A_DICTIONARY = 10_000


def encode(rows: pa.Table, spec: TableSpec) -> memoryview:
    """Write sorted rows. Times step evenly, so they are delta-packed; sensor values repeat."""
    times = [f.name for f in rows.schema if pa.types.is_timestamp(f.type)]
    blobs = [f.name for f in rows.schema if pa.types.is_binary(f.type)]
    # In a small row group a dictionary of measured numbers costs more to read than it saves.
    is_small = spec.rows_per_group < _WORTH_A_DICTIONARY
    plain = [f.name for f in rows.schema if is_small and pa.types.is_floating(f.type)] + blobs
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        row_group_size=spec.rows_per_group,
        compression="zstd",
        use_dictionary=[name for name in rows.column_names if name not in times + plain],
        column_encoding=dict.fromkeys(times, "DELTA_BINARY_PACKED"),
        write_statistics=[*spec.sort_by, *times],
        store_schema=False,
    )
    return memoryview(sink.getvalue())
