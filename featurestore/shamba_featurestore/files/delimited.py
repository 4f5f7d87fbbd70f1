"""Text files whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.columns import Column, FileOptions
from shamba_featurestore.files.grid import HEAD_ROWS, Block
from shamba_featurestore.files.layout import columns_named
from shamba_featurestore.files.rows import Problem, as_mask

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
BLOCK_BYTES = 2 << 20
HEAD_CHARACTERS = 120_000
MAX_COLUMNS = 5_000
TOO_MANY_CELLS = "has more cells than the header. Put quotes around a value that holds a separator."


class DelimitedGrid:
    """A delimited text file, gzipped or not."""

    typed = False

    def __init__(
        self, path: Path, columns: Sequence[Column], options: FileOptions, *, gzipped: bool
    ) -> None:
        self._path, self._encoding, self._gzipped = path, options.encoding, gzipped
        with self._text() as text:
            sample = text.read(HEAD_CHARACTERS).removeprefix("\ufeff")
        lines = io.StringIO(sample).readlines()
        if len(sample) >= HEAD_CHARACTERS - 1:
            lines.pop()  # cut short
            if not lines:
                raise ShambaError(f"{path.name}: the first line is too long to be a table's.")
        given = SEPARATORS.get(options.separator or "", options.separator)
        if given is not None and len(given.encode()) != 1:
            raise ShambaError(f"--separator takes one character, or {', '.join(SEPARATORS)}.")
        self.separator = given or _find_separator(lines, columns)
        self.head = _split(lines, self.separator)
        self._width = max(map(len, self.head), default=1)
        if self._width > MAX_COLUMNS:
            raise ShambaError(f"{path.name} has more than {MAX_COLUMNS:,} columns. Keep fewer.")

    def blocks(self) -> Iterator[Block]:
        return self._spaced_blocks() if self.separator == " " else self._arrow_blocks()

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(self._path, compression="gzip" if self._gzipped else None)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._bytes(), encoding=self._encoding)

    def _spaced_blocks(self) -> Iterator[Block]:
        first = 1
        with self._text() as text:
            while lines := text.readlines(BLOCK_BYTES):
                words = pc.utf8_split_whitespace(pc.utf8_trim(pa.array(lines), " \t\n\ufeff"))
                padded = pc.list_slice(words, 0, self._width + 1, return_fixed_size_list=True)
                cells = [pc.list_element(padded, i) for i in range(self._width + 1)]
                yield Block(np.arange(first, first + len(lines)), cells)
                first += len(lines)

    def _arrow_blocks(self) -> Iterator[Block]:
        overlong: dict[int, str] = {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            overlong[row.number] = row.text
            return "skip"

        # The spare column lets a trailing separator through.
        names = [str(i) for i in range(self._width + 1)]
        reader = arrow_csv.open_csv(
            self._bytes(),
            arrow_csv.ReadOptions(
                use_threads=False,  # Arrow numbers rows only on one thread
                block_size=BLOCK_BYTES,
                column_names=names,
                encoding=self._encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        first = 1
        with reader:
            for batch in reader:
                candidates = np.arange(first, first + len(batch) + len(overlong))
                numbers = candidates[~np.isin(candidates, list(overlong))][: len(batch)]
                first = int(numbers.max(initial=first - 1)) + 1
                passed = {row: overlong.pop(row) for row in list(overlong) if row < first}
                block = Block(numbers, batch.columns, self._overlong_problems(passed))
                yield self._without_open_quotes(block)
        empty = [pa.array([], pa.string())] * len(names)
        yield Block(np.arange(0), empty, self._overlong_problems(overlong))

    def _overlong_problems(self, rows: dict[int, str]) -> list[Problem]:
        filler = self.separator + ' "'
        return [Problem(row, TOO_MANY_CELLS) for row, text in rows.items() if text.strip(filler)]

    def _without_open_quotes(self, block: Block) -> Block:
        """Find quotes that were never closed, which would silently swallow the rows below."""
        cell = rf"[^\r\n]*{re.escape(self.separator)}"
        whole_row = rf"[\r\n]({cell}){{{min(max(self._width - 1, 1), 20)}}}"
        swallowed = np.zeros(len(block.numbers), dtype=bool)
        for cells in block.cells:
            # Looking at the bytes is far quicker than a search of each cell.
            text = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
            if (text <= ord("\r")).any():
                swallowed |= as_mask(pc.match_substring_regex(cells, whole_row))
        reason = 'a quote (") opens here and takes in the rows below. Close or remove it.'
        found = [Problem(int(row), reason) for row in block.numbers[swallowed]]
        return Block(block.numbers, block.cells, block.problems + found).keep(~swallowed)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        return [line.split() for line in lines[:HEAD_ROWS]]
    rows = islice(csv.reader(lines, delimiter=separator), HEAD_ROWS)
    return [[cell.strip() for cell in row] for row in rows]


def _find_separator(lines: list[str], columns: Sequence[Column]) -> str:
    """Choose the separator that reveals the expected header, or else the most regular table."""

    def merit(separator: str) -> tuple[bool, int, float]:
        rows = [row for row in _split(lines, separator) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        regular = max(widths.values(), default=0)
        named = max((columns_named(row, columns) for row in rows), default=0)
        if separator == " ":
            # Spaces are inside dates and names too, so they come last, and only if regular.
            is_regular = regular >= 0.8 * (len(rows) - 1) and regular > 1
            return is_regular and named > 1, named if is_regular else 0, 0.5 if is_regular else -1
        return named > 1, named, regular if regular > 0.2 * len(rows) else 0

    best = max(SEPARATORS.values(), key=merit)
    return best if merit(best)[2] > 0 else ","
