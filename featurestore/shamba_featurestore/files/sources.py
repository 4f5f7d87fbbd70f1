"""Tell what kind of source this is from its first bytes, and open its cells."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.columns import Column, FileOptions
from shamba_featurestore.files.delimited import DelimitedGrid
from shamba_featurestore.files.grid import Block, Grid
from shamba_featurestore.files.workbook import WorkbookGrid

if TYPE_CHECKING:
    import pandas as pd

type Source = str | Path | pa.Table | pd.DataFrame

BATCH_ROWS = 500_000


@dataclass(frozen=True)
class ArrowGrid:
    """Parquet, or a table in memory: named columns that keep their types."""

    head: list[list[str]]
    batches: Callable[[], Iterable[pa.RecordBatch]]
    typed: bool = True
    separator: None = None

    def blocks(self) -> Iterator[Block]:
        first = 1
        for batch in self.batches():
            yield Block(np.arange(first, first + len(batch)), batch.columns)
            first += len(batch)


def name_of(source: Source) -> str:
    """What to call a source in messages."""
    return Path(source).name if isinstance(source, str | Path) else "The table"


def open_grid(source: Source, columns: Sequence[Column], options: FileOptions) -> Grid:
    """Open a source's cells. Call it, and read them, inside `explained`."""
    if not isinstance(source, str | Path):
        is_arrow = isinstance(source, pa.Table)
        table: pa.Table = source if is_arrow else pa.Table.from_pandas(source, preserve_index=False)
        return ArrowGrid([table.column_names], lambda: table.to_batches(BATCH_ROWS))
    path = Path(source)
    if path.exists() and not path.is_file():
        raise ShambaError(f"{path} is a folder or a pipe. Give the path of one saved file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        parquet = pq.ParquetFile(path)
        return ArrowGrid([parquet.schema_arrow.names], lambda: parquet.iter_batches(BATCH_ROWS))
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return WorkbookGrid(path, columns, options)
    if magic == b"%PDF":
        raise ShambaError(f"{path.name} is a PDF. Export the table as CSV or Excel.")
    return DelimitedGrid(path, columns, options, gzipped=magic[:2] == b"\x1f\x8b")


@contextmanager
def explained(name: str, encoding: str) -> Iterator[None]:
    """Turn the libraries' complaints about a file into errors for its user."""
    try:
        yield
    except FileNotFoundError as error:
        raise ShambaError(f"{error.filename} does not exist. Check the path.") from error
    except (OSError, UnicodeError, csv.Error, CalamineError, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise ShambaError(
                f'{name} is not {encoding} text. Save it as "CSV UTF-8", '
                "or pass --encoding, such as cp1252 or utf-16."
            ) from error
        raise ShambaError(
            f"{name} cannot be read: {error}. Save it again as CSV, Excel or Parquet."
        ) from error
