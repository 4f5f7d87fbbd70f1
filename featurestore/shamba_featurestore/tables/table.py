"""Append to, read and rewrite one table."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from shamba_featurestore.calendar import TIMESTAMP, from_micros, to_micros
from shamba_featurestore.clock import Clock
from shamba_featurestore.ordering import sort_rows
from shamba_featurestore.selection import Ids, select
from shamba_featurestore.storage import Storage
from shamba_featurestore.tables import parquet
from shamba_featurestore.tables.log import DataFile, Log
from shamba_featurestore.tables.ranges import IdRanges
from shamba_featurestore.tables.spec import TableSpec

FOLDER = "tables"

Lock = Callable[[str], AbstractContextManager[None]]
Change = Callable[[pa.Table], pa.Table]

_VERSION = "stored_at"
_FORMAT = ds.ParquetFileFormat()
_ENCODED = ds.ParquetFileFormat(dictionary_columns=["device"])
_ENCODED_DEVICE = pa.field("device", pa.dictionary(pa.int32(), pa.string()))
_READ_ATTEMPTS = 3


class Table:
    """Rows are only added, and each append gets a later `stored_at` than any before it.

    So the latest `stored_at` is the table's version: the rows up to it never change, and the rows
    after it are exactly what is new. Compaction keeps `stored_at`, and cannot look like new data.
    """

    def __init__(self, spec: TableSpec, storage: Storage, lock: Lock, clock: Clock) -> None:
        self.spec = spec
        self.folder = f"{FOLDER}/{spec.name}"
        self._storage, self._lock, self._clock = storage, lock, clock
        self._log = Log(storage, self.folder)
        self._ensured = False
        self._fragments: dict[str, ds.Fragment] = {}
        self._device_ranges = IdRanges("device")
        self._unused_since: dict[str, float] = {}

    def version(self) -> datetime:
        """Give the `stored_at` of the latest append, or the epoch if there was none."""
        return from_micros(self._log.mark(_VERSION) or 0)

    def mark(self, name: str) -> int | None:
        """Give a number that was committed together with rows, such as a follower's position."""
        return self._log.mark(name)

    def files(self) -> list[DataFile]:
        return self._log.files()

    def append(self, rows: pa.Table, *, marks: Mapping[str, int] | None = None) -> None:
        """Store rows and marks in one commit. They are durable when this returns."""
        if len(rows) == 0 and not marks:
            return
        rows = sort_rows(self.spec.conform(rows), self.spec.sort_by)
        with self.paused():
            if not self._ensured:
                self._log.ensure(self.spec)
                self._ensured = True
            stamp = max(to_micros(self._clock()), to_micros(self.version()) + 1)
            stamps = pa.repeat(pa.scalar(stamp, TIMESTAMP), len(rows))
            files = self._write(rows.append_column("stored_at", stamps))
            self._log.commit(files, marks={**(marks or {}), _VERSION: stamp})

    def dataset(self) -> ds.Dataset:
        """Give the current files for a query engine to scan."""
        return self._dataset(self.files())

    def read(
        self,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
        *,
        devices: Ids | None = None,
    ) -> pa.Table:
        """Read matching rows of one version of the table, in no set order.

        With `devices`, only their rows, and only from the row groups that can hold any.
        """
        names = None if columns is None else list(columns)
        if devices is not None:
            where = select(devices=devices) & (select() if where is None else where)

        def attempt() -> pa.Table:
            dataset = self.dataset()
            if devices is not None:
                dataset = self._device_ranges.narrow(dataset, where, devices)
            return dataset.to_table(columns=names, filter=where)

        for _ in range(_READ_ATTEMPTS - 1):
            # A file may be swept away under us; the newer version holds the same rows.
            with suppress(FileNotFoundError):
                return attempt()
        return attempt()

    def scan(
        self, columns: Sequence[str] | None = None, where: pc.Expression | None = None
    ) -> Iterator[pa.Table]:
        """Read matching rows a full file's worth at a time, for tables larger than memory."""
        names = None if columns is None else list(columns)
        files = sorted(self.files(), key=lambda file: file.stored)
        wanted = {fragment.path for fragment in self._dataset(files).get_fragments(where)}
        group: list[DataFile] = []
        for file in files:
            if self._path(file) not in wanted:
                continue
            if group and sum(f.rows for f in group) + file.rows > self.spec.rows_per_file:
                yield self._dataset(group).to_table(columns=names, filter=where)
                group = []
            group.append(file)
        if group:
            yield self._dataset(group).to_table(columns=names, filter=where)

    def batches(self, columns: Sequence[str], where: pc.Expression) -> Iterator[pa.RecordBatch]:
        """Read matching rows a row group at a time. `device` stays dictionary-encoded."""
        schema = self.spec.stored_schema
        schema = schema.set(schema.get_field_index("device"), _ENCODED_DEVICE)
        for fragment in self.dataset().get_fragments(where):
            encoded = _ENCODED.make_fragment(
                fragment.path, self._storage.filesystem, fragment.partition_expression
            )
            yield from encoded.to_batches(schema, columns=list(columns), filter=where)

    def added_since(self, version: datetime, columns: Sequence[str] | None = None) -> pa.Table:
        return self.read(columns, pc.field("stored_at") > version)

    def paused(self) -> AbstractContextManager[None]:
        """Hold off every writer of this table, in any process."""
        return self._lock(f"{self.spec.name}.write")

    def pinned(self) -> AbstractContextManager[None]:
        """Keep the current files from being replaced or swept. Appends go on."""
        return self._lock(f"{self.spec.name}.rewrite")

    def rewrite(self, change: Change) -> int:
        """Pass each file's rows through a function that drops some. Give the number dropped.

        The replaced files stay on disk until `sweep`.
        """
        dropped = 0
        with self.pinned():
            for file in self.files():
                rows = self._dataset([file]).to_table()
                kept = change(rows)
                if len(kept) < len(rows):
                    self._replace([file], kept, data_change=True)
                    dropped += len(rows) - len(kept)
        return dropped

    def clear(self, marks: Mapping[str, int]) -> None:
        """Drop every row, and set marks in the same commit."""
        with self.pinned(), self.paused():
            self._log.commit([], remove=self.files(), marks=marks)

    def merge(
        self, choose: Callable[[list[DataFile]], list[DataFile]], fold: Change | None = None
    ) -> int:
        """Merge the chosen files into one. Give the number that it replaces."""
        with self.pinned():
            chosen = choose(self.files())
            if chosen:
                rows = sort_rows(self._dataset(chosen).to_table(), self.spec.sort_by)
                self._replace(chosen, fold(rows) if fold else rows, data_change=False)
            return len(chosen)

    def sweep(self, grace_s: float = 0) -> None:
        """Delete files that no version uses, once they have been seen unused for `grace_s`."""
        with self.pinned(), self.paused():
            used = {f"{self.folder}/{name}" for name in ("_delta_log", *self._names())}
            unused = set(self._storage.list(self.folder, recursive=False)) - used
        now = time.monotonic()
        self._unused_since = {name: self._unused_since.get(name, now) for name in unused}
        for name, since in self._unused_since.items():
            if now - since >= grace_s:
                self._storage.delete(name)

    def _names(self) -> list[str]:
        return [file.name for file in self.files()]

    def _replace(self, old: Sequence[DataFile], rows: pa.Table, *, data_change: bool) -> None:
        new = self._write(rows)
        with self.paused():
            stored = self._log.spec(self.spec.name)
            if stored and not set(stored.schema.names) <= set(self.spec.schema.names):
                raise RuntimeError(f"{self.spec.name} has columns that a rewrite here would lose")
            if not {file.name for file in old} <= set(self._names()):
                raise RuntimeError(f"another process rewrote {self.spec.name} meanwhile")
            self._log.commit(new, remove=old, data_change=data_change)

    def _write(self, rows: pa.Table) -> list[DataFile]:
        files = []
        for start in range(0, len(rows), self.spec.rows_per_file):
            part = rows.slice(start, self.spec.rows_per_file)
            name, data = f"{uuid.uuid4().hex}.parquet", parquet.encode(part, self.spec)
            self._storage.write(f"{self.folder}/{name}", data)
            dated = "day" in part.column_names and part["day"].null_count == 0
            days = _range(part["day"]) if dated else None
            files.append(DataFile(name, data.nbytes, len(part), _range(part["stored_at"]), days))
        return files

    def _dataset(self, files: Sequence[DataFile]) -> ds.Dataset:
        # A fragment keeps its file's footer, so only new files have theirs read.
        known = self._fragments
        fragments = {file.name: known.get(file.name) or self._fragment(file) for file in files}
        if not fragments.keys() <= known.keys():
            self._fragments = {n: f for n in self._names() if (f := fragments.get(n, known.get(n)))}
        return ds.FileSystemDataset(
            list(fragments.values()), self.spec.stored_schema, _FORMAT, self._storage.filesystem
        )

    def _path(self, file: DataFile) -> str:
        return self._storage.path(f"{self.folder}/{file.name}")

    def _fragment(self, file: DataFile) -> ds.Fragment:
        first, last = file.stored
        bounds = (pc.field("stored_at") >= first) & (pc.field("stored_at") <= last)
        if file.days:
            bounds &= (pc.field("day") >= file.days[0]) & (pc.field("day") <= file.days[1])
        return _FORMAT.make_fragment(
            self._path(file),
            self._storage.filesystem,
            partition_expression=bounds,
            file_size=file.size,
        )


def _range(column: pa.ChunkedArray) -> tuple[Any, Any]:
    extremes = pc.min_max(column).as_py()
    return extremes["min"], extremes["max"]
