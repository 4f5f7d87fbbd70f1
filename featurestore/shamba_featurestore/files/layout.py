"""Find the table among a file's first rows: below titles, above units, or with no header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files.columns import POSITIONS, Column, positions_of
from shamba_featurestore.files.rows import listed, quoted

_VALUE = re.compile(r"[-+\u2212(]?[.,]?\d[\d\s.,:/+\-TZeE)]*([AP]M)?", re.IGNORECASE)
_NO_UNIT = re.compile(r"-*|[(\[].*[)\]]|text|string|id")
_YEAR_OR_DATE = re.compile(r"\d{4}|\d[-/. ]\w+[-/. ]\d")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([AP]M)?", re.IGNORECASE)
_UNIX = re.compile(r"\d{9,}(\.\d+)?")
MAX_UNIT_ROWS = 3


@dataclass(frozen=True)
class Layout:
    """Where the table is. Rows are numbered from 1, and positions from 0."""

    headers: list[str]
    first_row: int
    places: dict[str, tuple[int, ...]]
    """The positions of each wanted column that the file has."""
    has_header: bool = True
    notes: list[str] = field(default_factory=list)


def columns_named(row: list[str], columns: Sequence[Column]) -> int:
    """Count the wanted columns whose header is in this row."""
    if all(is_value(cell) or not cell for cell in row):
        return 0
    return sum(any(positions_of(name, row) for name in column.spellings) for column in columns)


def is_value(cell: str) -> bool:
    """Say whether a cell looks like a number or a date, as opposed to a name or a unit."""
    return _VALUE.fullmatch(cell) is not None


def find_layout(name: str, head: list[list[str]], columns: Sequence[Column]) -> Layout:
    """Find the header and the first row of data, and place the wanted columns."""
    if not any(any(row) for row in head):
        raise ShambaError(f"{name} is empty. Export it again.")
    header = _header_index(head, columns)
    if header is None:
        first = _first_data_index(head, columns)
        headers = [""] * _usual_width(head)
        notes = _skipped(head, 0, first, "above the data")
        return Layout(headers, first + 1, place(name, headers, columns), False, notes)

    headers = head[header][: _filled_width(head[header])]
    if any(column.source for column in columns):
        # A position may point past the last name.
        headers += [""] * (_usual_width(head[header:]) - len(headers))
    places = place(name, headers, columns)
    first = header + 1
    while first - header <= MAX_UNIT_ROWS and _is_units(head[first:], columns, places):
        first += 1
    notes = _skipped(head, 0, header, "above the header")
    notes += _skipped(head, header + 1, first, "as units")
    return Layout(headers, first + 1, places, True, notes)


def place(name: str, headers: list[str], columns: Sequence[Column]) -> dict[str, tuple[int, ...]]:
    """Find each column's positions. A column that was pointed at is never also found by name."""
    places = {
        column.name: tuple(i for part in column.source for i in _locate(name, headers, part))
        for column in columns
        if column.source
    }
    for column in columns:
        if column.source:
            continue
        taken = {i for positions in places.values() for i in positions}
        free = ["" if i in taken else header for i, header in enumerate(headers)]
        spelling = next((s for s in column.spellings if positions_of(s, free)), None)
        if spelling is not None:
            places[column.name] = _locate(name, free, spelling)
        elif column.required:
            hint = column.hint or f"Name one of them {column.name}."
            raise ShambaError(f'{name} has no column "{column.name}". {_has(headers)} {hint}')
    return places


def with_clock_columns(layout: Layout, head: list[list[str]], columns: Sequence[Column]) -> Layout:
    """Join a date and the time of day beside it, lest a day's readings all fall on midnight."""
    row = next((row for row in head[layout.first_row - 1 :] if any(row)), [])
    cells = dict(enumerate(row))
    for column in columns:
        positions = layout.places.get(column.name, ())
        if column.kind != "time" or len(positions) != 1:
            continue
        for left in (positions[0], positions[0] - 1):
            day, clock = cells.get(left, ""), cells.get(left + 1, "")
            is_day = _YEAR_OR_DATE.search(day) and ":" not in day and not _UNIX.fullmatch(day)
            if is_day and _CLOCK.fullmatch(clock):
                note = f"Read columns {left + 1} and {left + 2} together as a date and its time."
                places = layout.places | {column.name: (left, left + 1)}
                layout = replace(layout, places=places, notes=[*layout.notes, note])
                break
    return layout


def _locate(name: str, headers: list[str], wanted: str) -> tuple[int, ...]:
    if POSITIONS.fullmatch(wanted):
        positions = tuple(int(part) - 1 for part in re.split("[+,]", wanted))
        if all(0 <= position < len(headers) for position in positions):
            return positions
        raise ShambaError(f"{name} has no column {wanted}. Give a position, 1 to {len(headers)}.")
    exact = [i for i, header in enumerate(headers) if header == wanted.strip()]
    found = exact or positions_of(wanted, headers)
    if not found:
        raise ShambaError(f"{name} has no column {quoted(wanted)}. {_has(headers)}")
    if len(found) > 1:
        numbers = ", ".join(str(i + 1) for i in found)
        raise ShambaError(
            f"{name}: columns {numbers} are all named {quoted(wanted)}. "
            "Rename them, or give the position of the right one."
        )
    return (found[0],)


def _has(headers: list[str]) -> str:
    return f"It has {listed(headers)}." if any(headers) else "It has no header row."


def _header_index(head: list[list[str]], columns: Sequence[Column]) -> int | None:
    width = _usual_width(head)
    named = [columns_named(row, columns) for row in head]
    if max(named):
        # Of rows that name as many, one as wide as the table beats "Customer:, Amina" above it.
        return max(range(len(head)), key=lambda i: (named[i], _filled_width(head[i]) >= width))
    if any(c.required for c in columns) and not any(c.spellings for c in columns if c.required):
        return None
    full = [i for i, row in enumerate(head) if _filled_width(row) >= width]
    for i in full:
        filled = [cell for cell in head[i] if cell]
        if sum(map(is_value, filled)) > 0 and _is_like_next(head[i:]):
            break
        if len(set(filled)) > 0.7 * width or (len(filled) == 1 and head[i][-1] and width == 2):
            return i
    return None


def _is_like_next(rows: list[list[str]]) -> bool:
    """Say whether a row has its values in all the places where the next row has them."""
    return len(rows) < 2 or all(
        is_value(cell) or not cell
        for cell, below in zip(rows[0], rows[1], strict=False)
        if is_value(below)
    )


def _first_data_index(head: list[list[str]], columns: Sequence[Column]) -> int:
    """With no header to go by, data begins where the required columns first hold values."""
    typed = [c.source[0] for c in columns if c.required and c.source and not c.is_text]
    positions = [int(re.split("[+,]", part)[0]) - 1 for part in typed if POSITIONS.fullmatch(part)]
    width = _usual_width(head)
    for i, row in enumerate(head):
        has_times = all(p < len(row) and _YEAR_OR_DATE.search(row[p]) for p in positions)
        # A logger's title can hold a serial number where its rows hold the time.
        is_data = _is_like_next(head[i:]) or 2 * sum(map(is_value, row)) >= width
        if has_times and is_data and len(row) >= width and any(map(is_value, row)):
            return i
    return 0


def _is_units(
    rows: list[list[str]], columns: Sequence[Column], places: dict[str, tuple[int, ...]]
) -> bool:
    """Say whether the first row holds units. One with an id or any value in it is data."""
    if len(rows) < 2 or not any(rows[0]) or any(map(is_value, rows[0])):
        return False
    text = [p for c in columns if c.is_text for p in places.get(c.name, ())]
    if not columns:
        last = rows[min(MAX_UNIT_ROWS, len(rows) - 1)]
        text = [i for i, cell in enumerate(last) if not is_value(cell)]
    return all(_NO_UNIT.fullmatch(rows[0][p]) for p in text if p < len(rows[0]))


def _filled_width(row: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(_filled_width(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width] * width, width))


def _skipped(head: list[list[str]], start: int, stop: int, why: str) -> list[str]:
    numbers = [i + 1 for i in range(start, stop) if any(head[i])]
    if len(numbers) > 1:
        return [f"Skipped rows {numbers[0]} to {numbers[-1]} {why}."]
    return [f"Skipped row {number} {why}." for number in numbers]
