"""How rows become the bytes of a file."""

import pyarrow as pa
import pyarrow.parquet as pq

from shamba_featurestore.tables.spec import TableSpec


def encode(rows: pa.Table, spec: TableSpec) -> memoryview:
    """Write sorted rows. Times step evenly, so they are delta-packed; sensor values repeat."""
    times = [f.name for f in rows.schema if pa.types.is_timestamp(f.type)]
    blobs = [f.name for f in rows.schema if pa.types.is_binary(f.type)]
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        row_group_size=spec.rows_per_group,
        compression="zstd",
        use_dictionary=[name for name in rows.column_names if name not in times + blobs],
        column_encoding=dict.fromkeys(times, "DELTA_BINARY_PACKED"),
        write_statistics=[*spec.sort_by, *times],
        store_schema=False,
    )
    return memoryview(sink.getvalue())
