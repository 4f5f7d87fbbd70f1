"""A file's cells before anything is known about their meaning."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.files.rows import Mask, Problem

HEAD_ROWS = 200
"""The header must be among this many rows."""


@dataclass(frozen=True)
class Block:
    """Consecutive rows. In a text file, a null is a cell that a short row does not have."""

    numbers: NDArray[np.int64]
    cells: list[pa.Array]
    problems: list[Problem] = field(default_factory=list)

    def keep(self, mask: Mask) -> Block:
        if mask.all():
            return self
        return Block(self.numbers[mask], [c.filter(mask) for c in self.cells], self.problems)


class Grid(Protocol):
    """Cells by position. `blocks` may be called again, and holds one block in memory at a time."""

    @property
    def head(self) -> list[list[str]]:
        """The first rows, in which to look for the header."""

    @property
    def typed(self) -> bool:
        """Whether `head` is just the column names, and blocks hold only data, in its own types."""

    @property
    def separator(self) -> str | None: ...

    def blocks(self) -> Iterator[Block]: ...
