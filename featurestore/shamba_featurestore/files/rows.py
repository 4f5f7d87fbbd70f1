"""Rows that were read, and those that could not be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from numpy.typing import NDArray

from shamba_featurestore.errors import ShambaError

ROW = "row"
"""The column that holds each row's number, as a spreadsheet would show it."""

PROBLEMS_SHOWN = 20

Mask = NDArray[np.bool_]


@dataclass(frozen=True, order=True)
class Problem:
    """Why one row cannot be used."""

    row: int
    reason: str

    def __str__(self) -> str:
        return f"row {self.row}: {self.reason}"


@dataclass(frozen=True)
class Rows:
    """The good rows of a source, the bad ones, and notes on how it was read."""

    name: str
    table: pa.Table
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refuse(self, bad: pa.Array | Mask | pc.Expression, reason: str) -> Rows:
        """Turn rows into problems. `reason` may name their cells in braces."""
        if isinstance(bad, pc.Expression):
            bad = ds.dataset(self.table).to_table(columns={"bad": bad})["bad"]
        indices = np.flatnonzero(as_mask(bad))
        refused = zip(indices, self.table.take(indices).to_pylist(), strict=True)
        return self.refuse_each({int(i): _visible(reason.format(**row)) for i, row in refused})

    def refuse_each(self, reasons: Mapping[int, str]) -> Rows:
        """Turn the rows at some indices into problems, each with its own reason."""
        if not reasons:
            return self
        numbers = self.table[ROW].take(list(reasons)).to_pylist()
        good = np.ones(len(self.table), dtype=bool)
        good[list(reasons)] = False
        found = map(Problem, numbers, reasons.values(), strict=True)
        return replace(self.keep(good), problems=[*self.problems, *found])

    def keep(self, mask: pa.Array | Mask) -> Rows:
        return self if np.all(as_mask(mask)) else replace(self, table=self.table.filter(mask))

    def with_columns(self, **columns: pa.Array) -> Rows:
        """Add or replace columns."""
        merged = dict(zip(self.table.column_names, self.table.columns, strict=True)) | columns
        return replace(self, table=pa.table(merged))

    def raise_problems(self, next_step: str = "Mend the file and try again.") -> None:
        """Refuse the whole source if any row is bad."""
        if self.problems:
            raise bad_rows_error(self.name, self.problems, next_step)


def bad_rows_error(name: str, problems: Sequence[Problem], next_step: str) -> ShambaError:
    """Name the first bad rows of a source, and count the rest."""
    lines = [f"{name}, {problem}" for problem in sorted(problems)[:PROBLEMS_SHOWN]]
    if len(problems) == 1:
        return ShambaError(f"{lines[0]} {next_step}")
    shown = f" The first {len(lines)}:" if len(problems) > len(lines) else ""
    heading = f"{name} has {len(problems):,} bad rows. {next_step}{shown}"
    return ShambaError("\n".join([heading, *lines]))


def no_rows_error(name: str) -> ShambaError:
    return ShambaError(f"{name} has no rows below its header. Export it again.")


def as_mask(values: pa.Array | Mask) -> Mask:
    """Turn Arrow booleans into NumPy's, with null as false."""
    if isinstance(values, np.ndarray):
        return values
    return np.asarray(values.fill_null(False), dtype=np.bool_)


def quoted(cell: object) -> str:
    """Show a cell in a message, shortened, with control characters made visible."""
    return f'"{_visible(str(cell)[:60])}"'


def listed(cells: Sequence[str], limit: int = 12) -> str:
    """Show the first few of many names in a message."""
    shown = ", ".join(quoted(cell) for cell in cells[:limit])
    return shown + (", ..." if len(cells) > limit else "")


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
