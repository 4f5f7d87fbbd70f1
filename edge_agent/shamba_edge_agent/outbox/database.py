"""The outbox's SQLite file: checksummed blocks of readings, and one ledger."""

from __future__ import annotations

import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from shamba_edge_agent.outbox.ledger import Ledger
from shamba_edge_agent.wire import layout

PAGE_BYTES = 4096

# Claimed when the file is made, so that a disk filled by others leaves room to work in.
RESERVE_BYTES = 1 << 20
JOURNAL_BYTES = 1 << 18

_SCHEMA = """
    CREATE TABLE ledger (data BLOB, checksum INTEGER);
    CREATE TABLE blocks (seq INTEGER PRIMARY KEY, id BLOB, stage BLOB, checksum INTEGER, data BLOB);
"""
SELECT_BLOCKS = "SELECT seq, id, stage, checksum, data FROM blocks"


class DamageError(Exception):
    """The file does not hold what was written to it."""


class Block(NamedTuple):
    """A compact batch, and its stage on the way to being sent."""

    seq: int
    id: str
    stage: str
    payload: bytes

    def counts(self) -> Counter[str]:
        """Return the number of readings of each device."""
        counts: Counter[str] = Counter()
        for series in layout.parse(self.payload)[1]:
            counts[series.device] += series.length
        return counts


def checked_block(row: Sequence[object]) -> Block:
    """Return the block in a row. SQLite has no checksums of its own."""
    match row:
        case int(seq), bytes(batch_id), bytes(stage), checksum, bytes(data) if (
            checksum == zlib.crc32(batch_id + stage + data)
        ):
            return Block(seq, batch_id.decode(), stage.decode(), data)
    raise DamageError("a batch fails its checksum")


def read_ledger(connection: sqlite3.Connection) -> Ledger:
    """Return a file's ledger."""
    match connection.execute("SELECT data, checksum FROM ledger").fetchone():
        case bytes(data), checksum if checksum == zlib.crc32(data):
            return Ledger.parse(data)
    raise DamageError("the ledger fails its checksum")


def is_full(error: Exception) -> bool:
    """Say whether a write failed for want of room: the size limit, the disk, or a quota."""
    code = getattr(error, "sqlite_errorcode", None)
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def is_damage(error: Exception) -> bool:
    """Say whether an error is the file's fault, and not that of the disk or of permissions."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


# A damaged schema can put bytes that are not text into SQLite's own error message.
ERRORS = (sqlite3.Error, DamageError, UnicodeDecodeError)


class Database:
    """One connection to the file. It is not safe for two threads at once."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._connection = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        try:
            # A journal that stays in place needs no new file or space, unlike a write-ahead log.
            self._connection.executescript(f"""
                PRAGMA page_size = {PAGE_BYTES};
                PRAGMA journal_mode = PERSIST;
                PRAGMA journal_size_limit = {JOURNAL_BYTES};
                PRAGMA synchronous = FULL;
                PRAGMA secure_delete = OFF;
                PRAGMA cache_size = 32;
                PRAGMA max_page_count = {max_bytes // PAGE_BYTES};
            """)
        except ERRORS:
            self.close()
            raise

    def initialise(self, reserve_bytes: int) -> None:
        """Make the tables of a new file, and claim some room if there is any."""
        self._connection.executescript(_SCHEMA)
        self._connection.execute("INSERT INTO ledger VALUES (NULL, NULL)")
        with suppress(sqlite3.OperationalError):
            self._connection.execute("UPDATE ledger SET data = zeroblob(?)", [reserve_bytes])
        self.save_ledger(Ledger())

    def verify(self) -> Ledger:
        """Check every page and block, and return the ledger."""
        if self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("its pages do not fit together")
        ledger = read_ledger(self._connection)
        pending: Counter[str] = Counter()
        for row in self._connection.execute(SELECT_BLOCKS):
            pending.update(checked_block(row).counts())
        if pending != ledger.pending:
            raise DamageError("batches are missing")
        return ledger

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def save_ledger(self, ledger: Ledger) -> None:
        data = ledger.dump()
        self._connection.execute(
            "UPDATE ledger SET data = ?, checksum = ?", [data, zlib.crc32(data)]
        )

    def insert(self, stage: str, payload: bytes) -> None:
        batch_id, stage_bytes = layout.head(payload).id.encode(), stage.encode()
        self._connection.execute(
            "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?)",
            [batch_id, stage_bytes, zlib.crc32(batch_id + stage_bytes + payload), payload],
        )

    def delete(self, block: Block) -> None:
        if not self._connection.execute("DELETE FROM blocks WHERE seq = ?", [block.seq]).rowcount:
            raise DamageError("a batch is out of its place")

    def oldest(self) -> Block | None:
        return next(iter(self._blocks("LIMIT 1")), None)

    def with_id(self, batch_id: str) -> Block | None:
        key = batch_id.encode(errors="replace")
        return next(iter(self._blocks("WHERE id = ? LIMIT 1", key)), None)

    def in_stage(self, stage: str, limit: int = -1) -> list[Block]:
        """Return the blocks of a stage, oldest first."""
        return self._blocks("WHERE stage = ? ORDER BY seq LIMIT ?", stage.encode(), limit)

    def stages(self) -> Counter[str]:
        """Return the number of blocks in each stage."""
        rows = self._connection.execute("SELECT stage FROM blocks")
        return Counter(stage.decode() for (stage,) in rows)

    def used_bytes(self) -> int:
        query = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        return int(self._connection.execute(query).fetchone()[0]) * PAGE_BYTES

    def close(self) -> None:
        self._connection.close()

    def _blocks(self, clause: str, *arguments: object) -> list[Block]:
        rows = self._connection.execute(f"{SELECT_BLOCKS} {clause}", arguments).fetchall()
        return [checked_block(row) for row in rows]


def journal_of(path: Path) -> Path:
    """Return the path of a file's rollback journal."""
    return path.with_name(f"{path.name}-journal")


def reserve_journal(path: Path) -> None:
    """Grow the journal to its working size now, if there is room. SQLite ignores its tail."""
    with suppress(OSError), journal_of(path).open("ab") as journal:
        journal.write(bytes(max(0, JOURNAL_BYTES - journal.tell())))
        journal.flush()
        os.fsync(journal.fileno())
