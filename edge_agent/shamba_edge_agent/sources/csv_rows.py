"""Turning the lines of a CSV file into readings.

Each line is parsed alone, so a stray quote or a line cut off by a power failure spoils no other.
"""

import csv
from collections.abc import Collection
from datetime import tzinfo

from shamba_edge_agent.sources import fields
from shamba_edge_agent.wire.reading import MAX_CHANNELS, Reading

_DELIMITERS = ",;\t|"


class Header:
    """The meaning of each column."""

    def __init__(self, line: str, delimiter: str, ignore: Collection[str]) -> None:
        names = [cell.strip() for cell in _cells(line, delimiter)]
        lowered = [name.lower() for name in names]
        self.line = line
        self._delimiter = delimiter
        self._width = max(i for i, name in enumerate(names) if name) + 1
        self._device = lowered.index("device")
        self._time = lowered.index("t")
        self._channels = [
            (i, fields.name(name))
            for i, name in enumerate(names)
            if name and name not in ignore and i not in (self._device, self._time)
        ]
        if not 0 < len(self._channels) <= MAX_CHANNELS:
            raise ValueError(f"the header must name 1 to {MAX_CHANNELS} channels")
        if len(set(filter(None, lowered))) < len(list(filter(None, lowered))):
            raise ValueError("the header names a column twice")

    def parse(self, line: str, zone: tzinfo | None) -> tuple[Reading, str | None]:
        """Return a line's reading, and what was wrong with any value that had to be left out."""
        cells = _cells(line, self._delimiter)
        if len(cells) != self._width and (
            len(cells) < self._width or "".join(cells[self._width :]).strip()
        ):
            raise ValueError(f"it has {len(cells)} cells, and the header has {self._width}")
        device, t_us = fields.name(cells[self._device]), fields.time_us(cells[self._time], zone)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        commas = self._delimiter == ";" and any("," in cells[i] for i, _ in self._channels)
        values, problem = {}, None
        for i, channel in self._channels:
            try:
                value = fields.value(_with_decimal_point(cells[i]) if commas else cells[i])
            except ValueError as error:
                problem = f"{channel}: {error}"
            else:
                if value is not None:
                    values[channel] = value
        if not values:
            raise ValueError(problem or "it has no values")
        return Reading(device, t_us, values), problem


def find_header(line: str, ignore: Collection[str]) -> Header | None:
    """Return the header, if this line names the columns `device` and `t`."""
    for delimiter in _DELIMITERS:
        try:
            names = {cell.strip().lower() for cell in _cells(line, delimiter)}
        except ValueError:
            continue
        if {"device", "t"} <= names:
            return Header(line, delimiter, ignore)
    return None


def is_blank(line: str) -> bool:
    """Say whether a line holds nothing, as the empty rows of a spreadsheet do."""
    return not line.strip(_DELIMITERS + ' "')


def _with_decimal_point(cell: str) -> str:
    if "." in cell:
        raise ValueError(f"{fields.quoted(cell)} has a point, in a row with decimal commas")
    return cell.replace(",", ".")


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"its quotes do not match ({error})") from error
