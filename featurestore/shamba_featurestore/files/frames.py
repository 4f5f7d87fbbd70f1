"""Read a table whose columns are not known in advance, and work out their types."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.cells import SHEET_ERROR, as_value_text, is_text
from shamba_featurestore.files.columns import Column, FileOptions, Kind, plain_name
from shamba_featurestore.files.reader import TableReader
from shamba_featurestore.files.rows import no_rows_error, quoted
from shamba_featurestore.files.sources import Source

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = rf"^([-+(]?(\d[\d.,' ]*|[.,]\d+|inf)([eE][-+]?\d+)?[-)]?|{SHEET_ERROR})$"
_DATE = r"^(\d{1,4}[-/.]\d\d?[-/.](\d\d?|\d{4})|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?)($|[T ]\d)"
_CODE = r"^(\+?0\d+|\d{16,})$"
TYPED_SHARE = 0.98
"""A column with this share of numbers is one of numbers, and its other cells are bad."""


def include_the_rest(reader: TableReader, text: Collection[str] = ()) -> dict[str, str]:
    """Have a reader also read every column not asked for. Give each one's header by its name."""
    unused = reader.unused()
    kinds: dict[int, Kind | None] = dict.fromkeys(unused)
    blocks = list(reader.blocks())
    for position in unused if blocks else ():
        cells = pa.concat_arrays([block.cells[position] for block in blocks])
        kinds[position] = _kind_of(cells, reader.options.missing)
        if kinds[position] == "text" and (odd := _word_among_numbers(cells)):
            reader.note(f"Read {quoted(unused[position])} as text: not all are numbers ({odd}).")

    as_text = {plain_name(name) for name in text}
    headers: dict[str, str] = {}
    for position, header in unused.items():
        kind = "text" if plain_name(header) in as_text else kinds[position]
        if not header and kind is None:
            continue  # left by a trailing separator
        if header in headers.values():
            raise ShambaError(f'{reader.name} has two columns named "{header}". Rename one.')
        name = f"column_{position + 1}"
        headers[name] = header or name
        reader.include(Column(name, kind or "number"), position)
    return headers


def read_frame(
    source: Source, options: FileOptions | None = None, *, text: Collection[str] = ()
) -> pd.DataFrame:
    """Read any table: numbers as numbers, dates as dates, and the rest as text.

    Columns named in `text`, and codes with leading zeros, stay text. With no header, the columns
    are named `column_1` and so on. A bad row refuses the file.
    """
    reader = TableReader(source, (), options)
    headers = include_the_rest(reader, text)
    rows = reader.read()
    rows.raise_problems()
    if not len(rows.table):
        raise no_rows_error(rows.name)
    columns = {header: _narrowed(rows.table[name]) for name, header in headers.items()}
    frame: pd.DataFrame = pa.table(columns).to_pandas()
    return frame


def _kind_of(cells: pa.Array, missing: tuple[str, ...]) -> Kind | None:
    """Give the kind of a column's cells, or None if they are all empty."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return "time"
    if not is_text(cells):
        is_number = pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type)
        return "number" if is_number else "text"
    filled = as_value_text(cells, missing).drop_null()
    if not len(filled):
        return None

    def share(pattern: str) -> float:
        return float(pc.match_substring_regex(filled, pattern).true_count / len(filled))

    if share(_DATE) >= TYPED_SHARE:
        return "time"
    return "number" if share(_NUMBER) >= TYPED_SHARE and not share(_CODE) else "text"


def _word_among_numbers(cells: pa.Array) -> str | None:
    filled = as_value_text(cells, ()).drop_null()
    words = filled.filter(pc.invert(pc.match_substring_regex(filled, _NUMBER)))
    return quoted(words[0]) if 0 < len(words) < len(filled) / 2 else None


def _narrowed(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us"))
    if pa.types.is_floating(values.type) and not values.null_count:
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**53))
        if pc.all(whole).as_py():
            return values.cast(pa.int64())
    return values
