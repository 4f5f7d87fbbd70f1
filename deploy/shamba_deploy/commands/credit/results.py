"""A result with a row for each customer or day: printed, or written for a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from shamba_deploy.terminal import emit, note
from shamba_scoring.portfolio.export import as_csv

_PRINTED_ROWS = 20


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    types = [pa.string() if pa.types.is_large_string(kind) else kind for kind in table.schema.types]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_csv(table.cast(pa.schema(zip(table.column_names, types, strict=True)))))
    note(f"Wrote {len(frame):,} rows to {path}.")


def show_rows(frame: pd.DataFrame, out: Path | None, *, as_json: bool) -> None:
    """Print every row as JSON, or the first few as a table."""
    shown = frame if as_json else frame.head(_PRINTED_ROWS).round(3)
    emit(pa.Table.from_pandas(shown, preserve_index=False).to_pylist(), as_json=as_json)
    if out:
        write_csv(frame, out)
    elif len(shown) < len(frame):
        note(f"The first {len(shown)} of {len(frame):,} rows. --out FILE writes them all.")
