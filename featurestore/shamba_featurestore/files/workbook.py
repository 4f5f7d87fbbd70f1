"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Sequence
from datetime import date, time
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.columns import Column, FileOptions
from shamba_featurestore.files.grid import HEAD_ROWS, Block
from shamba_featurestore.files.layout import columns_named
from shamba_featurestore.files.rows import listed, quoted


class WorkbookGrid:
    """One sheet, with its cells written as unambiguous text. A sheet is read whole."""

    typed = False
    separator = None

    def __init__(self, path: Path, columns: Sequence[Column], options: FileOptions) -> None:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = options.sheet or _only_table(path.name, workbook, columns)
            if sheet not in workbook.sheet_names:
                raise ShambaError(
                    f"{path.name} has no sheet {quoted(sheet)}. "
                    f"Pass --sheet with one of {listed(workbook.sheet_names)}."
                )
            rows = _rows(workbook, sheet)
        self.head = rows[:HEAD_ROWS]
        cells = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        self._block = Block(np.arange(1, len(rows) + 1), cells)

    def blocks(self) -> Iterator[Block]:
        yield self._block


def _only_table(name: str, workbook: CalamineWorkbook, columns: Sequence[Column]) -> str:
    """Find the one visible sheet that has the expected header; covers and notes do not."""
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) == 1:
        return visible[0]
    merit = {}
    for sheet in visible:
        head = _rows(workbook, sheet, HEAD_ROWS)
        merit[sheet] = max((columns_named(row, columns) for row in head), default=-1)
    best = [sheet for sheet in visible if merit[sheet] == max(merit.values())]
    if len(best) != 1:
        raise ShambaError(f"{name}: any of {listed(best)} could be the table. Pass --sheet NAME.")
    return best[0]


def _rows(workbook: CalamineWorkbook, sheet: str, limit: int | None = None) -> list[list[str]]:
    rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=limit, preserve_errors=True
    )
    return [[_as_text(cell) for cell in row] for row in rows]


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        text = f"{cell:.15g}"  # what Excel shows: it hides binary rounding
        # A fourth decimal keeps 1.234 from being taken for a thousand and more.
        return text + "0" if text[-4:-3] == "." else text
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).strip()
