"""A CSV file of readings, which may grow and be rotated."""

import json
import threading
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import BinaryIO, NamedTuple

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.options import Options
from shamba_edge_agent.outbox.batching import BATCH_READINGS, BATCH_VALUES
from shamba_edge_agent.sources import csv_rows, rotation
from shamba_edge_agent.sources.fields import MAX_LINE_BYTES, quoted
from shamba_edge_agent.sources.rotation import Place
from shamba_edge_agent.sources.source import TICK_S, Chunk
from shamba_edge_agent.wire.reading import MAX_CHANNELS, Reading

_MAX_TITLE_LINES = 50
_RAW_LINES = 5


class _Bookmark(NamedTuple):
    """How far the file has been read. The header is kept, as a rotated file may not repeat it."""

    place: Place = Place()
    line: int = 0
    header: str = ""


class CsvSource:
    """Columns `device` and `t`, and one for each channel."""

    def __init__(self, options: Options) -> None:
        self._path = options.path("path")
        self._ignore = options.items("ignore", str, "a list of column names")
        self._zone = _zone(options)
        self.name = options.text("path")[-100:]

    def read(self, position: str | None, *, follow: bool, stop: threading.Event) -> Iterator[Chunk]:
        bookmark = _Bookmark()
        if position is not None:
            place, *rest = json.loads(position)
            bookmark = _Bookmark(Place(*place), *rest)
        while not stop.is_set():
            chunk, moved = self._next(bookmark, follow)
            if moved != bookmark:
                bookmark = moved
                yield chunk._replace(position=json.dumps(bookmark))
                del chunk  # Or two chunks would be in memory while the next is read.
            elif follow:
                yield Chunk()
                stop.wait(TICK_S)
            else:
                return

    def _next(self, bookmark: _Bookmark, follow: bool) -> tuple[Chunk, _Bookmark]:
        """Read on in the first file that has anything new."""
        files = rotation.files_from(bookmark.place, self._path)
        for path, offset in files:
            # A writer may go on with its old file for as long as the new one is empty.
            may_grow = follow and (path == self._path or not _has_content(self._path))
            try:
                with path.open("rb") as file:
                    start = bookmark if offset else _Bookmark(header=bookmark.header)
                    chunk, moved = self._parse(file, path, start, may_grow)
            except OSError as error:
                if isinstance(error, FileNotFoundError) and len(files) > 1:
                    continue
                raise AgentError(f"{path}: {error.strerror}. Check the source's path.") from error
            if moved.place.offset > offset:
                return chunk, moved
        return Chunk(), bookmark

    def _parse(
        self, file: BinaryIO, path: Path, start: _Bookmark, may_grow: bool
    ) -> tuple[Chunk, _Bookmark]:
        rows = _Rows(path, start.header, self._ignore, self._zone)
        offset, number = start.place.offset, start.line
        for line, size in _lines(file, offset, may_grow):
            offset, number = offset + size, number + 1
            rows.add(number, line)
            if rows.is_full():
                break
        if rows.header is None or not (start.header or rows.readings):
            # Until one row has been good, the fault is likelier in the settings than in the rows,
            # so they stay unread.
            if rows.problems:
                raise AgentError(f"{rows.problems[0]}. No row has been read.")
            if rows.header is None and offset and (not may_grow or rows.is_full()):
                raise AgentError(
                    f"{path}: no line names the columns device and t. "
                    "Add such a header, and save the file as UTF-8."
                )
            return Chunk(), start
        moved = _Bookmark(rotation.place_in(file, offset), number, rows.header.line)
        return Chunk(rows.readings, problems=rows.problems, raw=rows.raw), moved


class _Rows:
    """Gathers one chunk. A line that is not blank gives a header, a reading or a problem."""

    def __init__(self, path: Path, header: str, ignore: list[str], zone: tzinfo | None) -> None:
        self._path = path
        self._ignore = ignore
        self._zone = zone
        self._values = 0
        self._titles = 0
        self.header = csv_rows.find_header(header, ignore)
        self.readings: list[Reading] = []
        self.problems: list[str] = []
        self.raw: list[str] = []

    def add(self, number: int, line: str) -> None:
        if len(self.raw) < _RAW_LINES:
            self.raw.append(quoted(line))
        try:
            problem = self._take(line)
        except ValueError as error:
            problem = str(error)
        if problem:
            self.problems.append(f"{self._path.name}, line {number}: {problem}")

    def is_full(self) -> bool:
        return (
            len(self.readings) + len(self.problems) >= BATCH_READINGS
            or self._values > BATCH_VALUES - MAX_CHANNELS
            or self._titles > _MAX_TITLE_LINES
        )

    def _take(self, line: str) -> str | None:
        if len(line) >= MAX_LINE_BYTES:
            return f"it is longer than {MAX_LINE_BYTES:,} bytes"
        if self.header is None:
            self._titles += 1
            self.header = csv_rows.find_header(line, self._ignore)
            return None
        try:
            reading, problem = self.header.parse(line, self._zone)
        except ValueError:
            # Loggers write their header again when they restart.
            if header := csv_rows.find_header(line, self._ignore):
                self.header = header
            elif not csv_rows.is_blank(line):
                raise
            return None
        self.readings.append(reading)
        self._values += len(reading.values)
        return problem


def _lines(file: BinaryIO, offset: int, may_grow: bool) -> Iterator[tuple[str, int]]:
    """Yield each line and its size in bytes. An unfinished one waits for its writer."""
    # A file that was read to its end may have ended in the middle of a line, and grown since.
    file.seek(max(0, offset - MAX_LINE_BYTES))
    begun = file.read(offset - file.tell()).rpartition(b"\n")[2]
    while line := file.readline(MAX_LINE_BYTES):
        size, last = len(line), line
        while len(last) == MAX_LINE_BYTES and not last.endswith(b"\n"):
            last = file.readline(MAX_LINE_BYTES)
            size += len(last)
        if may_grow and not last.endswith(b"\n"):
            return
        if size > MAX_LINE_BYTES:
            line = b"." * MAX_LINE_BYTES
        if line.strip():
            line = begun + line
        begun = b""
        yield line.decode(errors="surrogateescape").strip("\ufeff\r\n\0"), size


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def _zone(options: Options) -> tzinfo | None:
    if not options.has("timezone"):
        return None
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # Few gateways need its memory.

    try:
        return ZoneInfo(options.text("timezone"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        options.fail("timezone", 'is not a zone that this machine knows, like "Africa/Nairobi"')
