"""Separate a table's rows of data from what people leave among them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.files.columns import plain_name
from shamba_featurestore.files.delimited import TOO_MANY_CELLS
from shamba_featurestore.files.grid import Block
from shamba_featurestore.files.layout import Layout
from shamba_featurestore.files.rows import Mask, Problem, as_mask

TOTALS = ("total", "totals", "grand_total", "sum")
TOO_FEW_CELLS = "has fewer cells than the header. Check that it is whole, and add the separators."


def data_blocks(
    blocks: Iterable[Block], layout: Layout, note: Callable[[str], None]
) -> Iterator[Block]:
    """Leave out titles, empty rows, repeated headers and a last row of totals."""
    held: Block | None = None  # only the next block shows whether this one ends the table
    for raw in blocks:
        block = raw.keep(raw.numbers >= layout.first_row)
        block = block.keep(~_rows_equal_to(block, [""] * len(block.cells)))
        if layout.has_header and (repeated := _rows_equal_to(block, layout.headers)).any():
            note("Skipped rows that repeat the header.")
            block = block.keep(~repeated)
        if held is not None and not len(block.numbers):
            held = Block(held.numbers, held.cells, held.problems + block.problems)
            continue
        if held is not None:
            yield _without_ragged_rows(held, layout)
        held = block
    if held is not None:
        yield _without_ragged_rows(_without_totals(held, note), layout)


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.fill_null(""))


def _rows_equal_to(block: Block, row: list[str]) -> Mask:
    """Narrow the candidates column by column; after the first there are seldom any left."""
    equal = np.ones(len(block.numbers), dtype=bool)
    for cells, expected in zip(block.cells, row, strict=False):
        if not equal.any():
            break
        equal[equal] = as_mask(pc.equal(_trimmed(cells.filter(equal)), expected))
    return equal


def _without_totals(block: Block, note: Callable[[str], None]) -> Block:
    if not len(block.numbers):
        return block
    filled = [text for cells in block.cells if (text := (cells[-1].as_py() or "").strip())]
    if plain_name(filled[0]) not in TOTALS:
        return block
    note(f"Skipped row {block.numbers[-1]} as a row of totals.")
    return block.keep(block.numbers != block.numbers[-1])


def _without_ragged_rows(block: Block, layout: Layout) -> Block:
    """Refuse rows whose cells may have shifted: too many, or too few for the wanted columns."""
    long = np.zeros(len(block.numbers), dtype=bool)
    for cells in block.cells[len(layout.headers) :]:
        if cells.null_count < len(cells):
            long |= as_mask(pc.not_equal(_trimmed(cells), ""))
    last = max((i for positions in layout.places.values() for i in positions), default=0)
    short = as_mask(block.cells[last].is_null())
    problems = [Problem(int(row), TOO_MANY_CELLS) for row in block.numbers[long]]
    problems += [Problem(int(row), TOO_FEW_CELLS) for row in block.numbers[short]]
    return Block(block.numbers, block.cells, block.problems + problems).keep(~(long | short))
