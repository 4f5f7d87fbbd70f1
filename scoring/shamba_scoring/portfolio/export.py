"""CSV that a spreadsheet opens safely."""

import codecs

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

# A spreadsheet runs a cell that starts with one of these, even inside quotes.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001


def as_csv(table: pa.Table) -> bytes:
    """Write a table. Text that would be taken for a formula gets an apostrophe in front."""
    columns = [
        pc.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
        if pa.types.is_string(column.type)
        else column
        for column in table.columns
    ]
    sink = pa.BufferOutputStream()
    sink.write(codecs.BOM_UTF8)  # Without it Excel misreads accents.
    csv.write_csv(pa.table(columns, names=table.column_names), sink)
    return bytes(sink.getvalue())
