"""A table's Delta log: which files make it up, and the marks that were committed with them."""

import json
import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from shamba_featurestore.storage import Storage
from shamba_featurestore.tables.spec import TableSpec

_CHECKPOINT_INTERVAL = 20
# History rests on the rows' own times, not on old versions, so the log can be short.
_PROPERTIES = {
    "delta.checkpointInterval": str(_CHECKPOINT_INTERVAL),
    "delta.logRetentionDuration": "interval 10 minutes",
    "delta.deletedFileRetentionDuration": "interval 10 minutes",
}

# Well within the log's retention, so that a commit made since cannot have been cleaned away.
_LISTING_HOLDS_S = 60

_RANGED = ("stored_at", "day")


@dataclass(frozen=True)
class DataFile:
    """A Parquet file, with what a reader needs to skip it. None of this is personal data."""

    name: str
    size: int
    rows: int
    stored: tuple[datetime, datetime]
    days: tuple[date, date] | None


class Log:
    """Safe to share between threads. Callers take turns to commit."""

    def __init__(self, storage: Storage, folder: str) -> None:
        self._storage, self._folder = storage, folder
        self._mutex = threading.RLock()
        self._delta: DeltaTable | None = None
        self._seen = -1
        self._listed_s = -math.inf
        self._files: list[DataFile] = []
        self._marks: dict[str, int | None] = {}

    def files(self) -> list[DataFile]:
        """List the files as of the latest commit by anyone."""
        with self._mutex:
            self._refresh()
            return self._files

    def mark(self, name: str) -> int | None:
        """Give the number last committed under a name."""
        with self._mutex:
            delta = self._refresh()
            if delta and name not in self._marks:
                self._marks[name] = delta.transaction_version(name)
            return self._marks.get(name)

    def spec(self, name: str) -> TableSpec | None:
        """Give the table as it was last written, or None if it was never created."""
        with self._mutex:
            delta = self._refresh()
            if delta is None:
                return None
            return TableSpec.from_description(
                name, pa.schema(delta.schema().to_arrow()), delta.metadata().description
            )

    def ensure(self, spec: TableSpec) -> None:
        """Create the table, or add the columns that it lacks."""
        ranged = [name for name in _RANGED if name in spec.stored_schema.names]
        with self._mutex:
            delta = self._refresh() or DeltaTable.create(
                self._storage.uri(self._folder),
                spec.stored_schema,
                description=spec.describe(),
                configuration=_PROPERTIES | {"delta.dataSkippingStatsColumns": ",".join(ranged)},
                storage_options=self._storage.delta_options,
            )
            known = {field.name for field in delta.schema().fields}
            if new := [f for f in Schema.from_arrow(spec.schema).fields if f.name not in known]:
                delta.alter.add_columns(new)

    def commit(
        self,
        add: Sequence[DataFile],
        *,
        remove: Sequence[DataFile] = (),
        marks: Mapping[str, int] | None = None,
        data_change: bool = True,
    ) -> None:
        """Make the change on top of the version last seen, or fail: nothing is retried blind."""
        now_ms = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [
            *(AddAction(f.name, f.size, {}, now_ms, data_change, _stats(f)) for f in add),
            *(RemoveAction(f.name, data_change, now_ms) for f in remove),
        ]
        properties = CommitProperties(
            max_commit_retries=0,
            app_transactions=[Transaction(name, n) for name, n in (marks or {}).items()],
        )
        with self._mutex:
            delta = self._delta or self._refresh()
            assert delta is not None, "ensure() comes first"
            before, known = self._seen, self._marks
            delta.create_write_transaction(
                actions, "append", delta.schema(), commit_properties=properties
            )
            delta.update_incremental()
            if delta.version() == before + 1:
                # Ours is the only new commit, so the log need not be read back.
                gone = {file.name for file in remove}
                self._files = [*(f for f in self._files if f.name not in gone), *add]
                self._seen, self._marks = before + 1, {**known, **(marks or {})}

    def _is_current(self) -> bool:
        """Say whether the next commit is absent. On S3 that is far cheaper than a listing."""
        if self._storage.is_local or time.monotonic() - self._listed_s > _LISTING_HOLDS_S:
            return False
        return not self._storage.has_file(self._commit_file(self._seen + 1))

    def _commit_file(self, version: int) -> str:
        return f"{self._folder}/_delta_log/{version:020}.json"

    def _marks_at(self, version: int) -> dict[str, int | None]:
        """Carry the known marks forward. Asking for one anew replays the log, file by file."""
        if not self._marks or not 0 < version - self._seen <= _CHECKPOINT_INTERVAL:
            return {}
        try:
            commits = [self._commit_file(n + 1) for n in range(self._seen, version)]
            lines = [line for name in commits for line in self._storage.read(name).splitlines()]
        except FileNotFoundError:
            return {}
        marks = [action["txn"] for action in map(json.loads, lines) if "txn" in action]
        return self._marks | {mark["appId"]: mark["version"] for mark in marks}

    def _refresh(self) -> DeltaTable | None:
        if self._is_current():
            return self._delta
        began_s = time.monotonic()
        if self._delta is not None:
            self._delta.update_incremental()
        elif self._storage.exists(f"{self._folder}/_delta_log"):
            try:
                self._delta = DeltaTable(
                    self._storage.uri(self._folder), storage_options=self._storage.delta_options
                )
            except TableNotFoundError:
                return None
        if self._delta is not None and self._delta.version() != self._seen:
            self._files = _data_files(pa.table(self._delta.get_add_actions(flatten=True)))
            self._seen, self._marks = self._delta.version(), self._marks_at(self._delta.version())
        self._listed_s = began_s
        return self._delta


def _stats(file: DataFile) -> str:
    ranges = {"stored_at": file.stored} | ({"day": file.days} if file.days else {})
    lowest, highest = ({name: r[end].isoformat() for name, r in ranges.items()} for end in (0, 1))
    return json.dumps({"numRecords": file.rows, "minValues": lowest, "maxValues": highest})


def _data_files(actions: pa.Table) -> list[DataFile]:
    wanted = {"path", "size_bytes", "num_records"} | {
        f"{end}.{name}" for end in ("min", "max") for name in _RANGED
    }
    return [
        DataFile(
            row["path"],
            row["size_bytes"],
            row["num_records"],
            (row["min.stored_at"], row["max.stored_at"]),
            (row["min.day"], row["max.day"]) if row.get("min.day") else None,
        )
        for row in actions.select(list(wanted & set(actions.column_names))).to_pylist()
    ]
