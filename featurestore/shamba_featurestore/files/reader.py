"""Read the wanted columns of a source, block by block, into their types."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import numbers, times
from shamba_featurestore.files.body import data_blocks
from shamba_featurestore.files.cells import Parsed, as_text, parse_ids, parse_text
from shamba_featurestore.files.columns import Column, FileOptions, Kind
from shamba_featurestore.files.grid import Block
from shamba_featurestore.files.layout import Layout, find_layout, place, with_clock_columns
from shamba_featurestore.files.rows import ROW, Problem, Rows, as_mask, listed, quoted
from shamba_featurestore.files.sources import Source, explained, name_of, open_grid
from shamba_featurestore.parallel import in_parallel

TYPES: dict[Kind, pa.DataType] = {
    "id": pa.string(),
    "text": pa.string(),
    "number": pa.float64(),
    "flag": pa.float64(),
    "money": numbers.MONEY,
    "time": TIMESTAMP,
    "date": pa.date32(),
}
_NUMBER_PARSERS = {
    "number": numbers.parse_numbers,
    "flag": numbers.parse_flags,
    "money": numbers.parse_money,
}


class TableReader:
    """An opened source. Times with no offset are in `zone`, unless the options name another.

    Only a file's content settles its decimal mark and its order of day and month, and it is
    searched to its end for that. If nothing settles them, reading stops and names the option.
    """

    def __init__(
        self,
        source: Source,
        columns: Sequence[Column] = (),
        options: FileOptions | None = None,
        *,
        zone: str = "UTC",
    ) -> None:
        self.name = name_of(source)
        self.options = options or FileOptions()
        self._zone = times.zone_named(zone)
        _check(self.options)
        with explained(self.name, self.options.encoding):
            self._grid = open_grid(source, columns, self.options)
        head = self._grid.head
        if self._grid.typed:
            self.layout = Layout(head[0], 1, place(self.name, head[0], columns))
        else:
            self.layout = with_clock_columns(find_layout(self.name, head, columns), head, columns)
        self._why_dayfirst: str | None = None
        self.columns = list(columns)
        self.notes = list(self.layout.notes)

    def has(self, name: str) -> bool:
        """Say whether the source has one of the wanted columns."""
        return name in self.layout.places

    def unused(self) -> dict[int, str]:
        """The headers that no wanted column claims, by position from 0."""
        taken = {i for positions in self.layout.places.values() for i in positions}
        return {i: header for i, header in enumerate(self.layout.headers) if i not in taken}

    def note(self, note: str) -> None:
        """Record, once, something that the user should know about how the source was read."""
        if note not in self.notes:
            self.notes.append(note)

    def note_unused(self) -> None:
        if unused := [header for header in self.unused().values() if header]:
            self.note(f"Not used: {listed(unused)}.")

    def include(self, column: Column, position: int) -> None:
        """Also read the column at this position, from 0. Call it before reading."""
        self.columns.append(column)
        self.layout = replace(self.layout, places=self.layout.places | {column.name: (position,)})

    def expect_dayfirst(self, why: str) -> None:
        """Take dates to be day first if nothing says otherwise: the source's format is known."""
        self._why_dayfirst = why

    def blocks(self) -> Iterator[Block]:
        """The rows of data, unparsed."""
        with explained(self.name, self.options.encoding):
            if self._grid.typed:
                yield from self._grid.blocks()
            else:
                yield from data_blocks(self._grid.blocks(), self.layout, self.note)

    def chunks(self) -> Iterator[Rows]:
        """Yield the rows a block at a time, with every wanted column, null where it is absent."""
        blocks = self.blocks()
        # The first alone, since it usually settles the spellings for the rest.
        yield from map(self._parse, islice(blocks, 1))
        yield from in_parallel(self._parse, blocks)

    def read(self) -> Rows:
        """Read everything at once."""
        nothing = Block(np.arange(0), [pa.array([], pa.string())] * len(self.layout.headers))
        chunks = list(self.chunks()) or [self._parse(nothing)]
        table = pa.concat_tables(chunk.table for chunk in chunks).combine_chunks()
        return Rows(self.name, table, [p for c in chunks for p in c.problems], self.notes)

    def _parse(self, block: Block) -> Rows:
        reasons: dict[int, str] = {}
        values = {ROW: pa.array(block.numbers)}
        for column in self.columns:
            if not self.has(column.name):
                values[column.name] = pa.nulls(len(block.numbers), TYPES[column.kind])
                continue
            cells = self._cells(block, column)
            title = self._title(column)
            try:
                parsed = self._parse_cells(cells, column, block)
            except pa.ArrowException as error:
                raise ShambaError(
                    f"{self.name}: {title} holds {cells.type}, which is no {column.kind}."
                ) from error
            values[column.name] = parsed.values
            for bad, fault in parsed.faults:
                indices = np.flatnonzero(bad)
                for i, cell in zip(indices.tolist(), _shown(cells.take(indices)), strict=True):
                    reasons.setdefault(i, f"{title} {quoted(cell)} {fault}")
            if column.required and parsed.values.null_count:
                for i in np.flatnonzero(as_mask(parsed.values.is_null())).tolist():
                    reasons.setdefault(i, f"{title} is empty. Fill it in, or delete the row.")
        return Rows(self.name, pa.table(values), block.problems, self.notes).refuse_each(reasons)

    def _parse_cells(self, cells: pa.Array, column: Column, block: Block) -> Parsed:
        missing = self.options.missing
        if column.is_text:
            return (parse_ids if column.kind == "id" else parse_text)(cells, missing)
        if column.kind in _NUMBER_PARSERS:
            mark = partial(self._decimal_mark, block, column)
            cells = numbers.without_unit(cells, column.unit)
            return _NUMBER_PARSERS[column.kind](cells, missing, mark)
        dayfirst = partial(self._dayfirst, block, cells)
        if column.kind == "time":
            return times.parse_times(cells, missing, self._zone_of(column), dayfirst)
        parsed = times.parse_times(cells, missing, self._zone, dayfirst)
        days = pc.local_timestamp(parsed.values.cast(pa.timestamp("us", self._zone)))
        # A day is the same whichever side of a change of clocks its time is on.
        faults = [(bad, why) for bad, why in parsed.faults if "clocks change" not in why]
        return Parsed(days.cast(pa.date32()), faults)

    def _cells(self, block: Block, column: Column) -> pa.Array:
        parts = [block.cells[i] for i in self.layout.places[column.name]]
        if len(parts) > 1:
            return pc.binary_join_element_wise(*map(as_text, parts), " ")
        is_encoded = pa.types.is_dictionary(parts[0].type)
        cells = parts[0].dictionary_decode() if is_encoded else parts[0]
        return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells

    def _title(self, column: Column) -> str:
        position = self.layout.places[column.name][0]
        header = self.layout.headers[position]
        return header if 0 < len(header) <= 40 else f"column {position + 1}"

    def _zone_of(self, column: Column) -> str:
        if self.options.timezone:
            return times.zone_named(self.options.timezone)
        headers = " ".join(self.layout.headers[i] for i in self.layout.places[column.name])
        if zone := times.zone_in_header(headers):
            self.note(f"Read {self._title(column)} at offset {zone}, as its header says.")
        return zone or self._zone

    def _columns_of_kind(self, *kinds: Kind) -> Iterator[list[pa.Array]]:
        wanted = [c for c in self.columns if c.kind in kinds and self.has(c.name)]
        return ([self._cells(block, column) for column in wanted] for block in self.blocks())

    @cached_property
    def _settled_dayfirst(self) -> bool | None:
        if self.options.dayfirst is not None:
            return self.options.dayfirst
        return times.find_dayfirst(self._columns_of_kind("time", "date"))

    def _dayfirst(self, block: Block, cells: pa.Array, index: int, meanings: str) -> bool:
        if self._settled_dayfirst is None and self._why_dayfirst:
            self.note(f"Read the dates day first, {self._why_dayfirst}.")
            return True
        if self._settled_dayfirst is None:
            reason = f"{quoted(cells[index])} could be {meanings}. Pass --dayfirst or --monthfirst."
            raise ShambaError(f"{self.name}, {Problem(block.numbers[index], reason)}")
        return self._settled_dayfirst

    @cached_property
    def _settled_mark(self) -> str | None:
        evidence = self._columns_of_kind("number", "flag", "money")
        return self.options.decimal or numbers.find_decimal_mark(evidence)

    def _decimal_mark(self, block: Block, column: Column, text: pa.Array) -> str:
        if self._settled_mark:
            return self._settled_mark
        # Money has no third decimal, so 1,250 is a thousand and more. A point is taken for a
        # decimal one, except in money and where semicolons suggest a land of decimal commas.
        doubted = "." if column.kind == "money" else ",." if self._grid.separator == ";" else ","
        doubtful = pc.and_(
            pc.match_substring_regex(text, numbers.TWO_READINGS),
            pc.match_substring_regex(text, f"[{doubted}]"),
        )
        if doubtful.true_count:
            index = pc.index(doubtful, True).as_py()
            reason = (
                f"{quoted(text[index])} could have decimals or thousands. "
                "Pass the file's decimal mark: --decimal . or --decimal ,"
            )
            raise ShambaError(f"{self.name}, {Problem(block.numbers[index], reason)}")
        return "."


def read_table(
    source: Source,
    columns: Sequence[Column],
    options: FileOptions | None = None,
    *,
    zone: str = "UTC",
) -> Rows:
    """Read the wanted columns of a whole source. Bad rows come back as problems."""
    return TableReader(source, columns, options, zone=zone).read()


def _shown(cells: pa.Array) -> list[str]:
    return list(cells.cast(pa.string()).to_pylist())


def _check(options: FileOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise ShambaError(f'--decimal takes "." or ",", not {quoted(options.decimal)}.')
    try:
        codecs.lookup(options.encoding)
    except LookupError as error:
        raise ShambaError(
            f"{quoted(options.encoding)} is not an encoding. Give one such as cp1252 or utf-16."
        ) from error
