"""Opening an outbox whatever state it is in, so that nobody has to visit the farm."""

import logging
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from shamba_edge_agent.outbox import database
from shamba_edge_agent.outbox.database import ERRORS, Block, DamageError, Database
from shamba_edge_agent.outbox.ledger import Ledger

log = logging.getLogger(__name__)

# How many blocks in a row may be unreadable before the rest of the file is given up.
_LONGEST_GAP = 5000


def open_database(path: Path, max_bytes: int) -> tuple[Database, Ledger]:
    """Open a file that passes every check. It is made, or rebuilt from what is left, as needed."""
    if not path.exists():
        _rebuild(path, max_bytes)
    try:
        return _open_verified(path, max_bytes)
    except ERRORS as error:
        if not database.is_damage(error):
            raise
        return recover(path, max_bytes, error)


def recover(path: Path, max_bytes: int, error: Exception) -> tuple[Database, Ledger]:
    """Set a damaged file aside, and open a new one with all that can still be read."""
    aside = _sibling(path, "damaged")
    log.error("%s is damaged (%s). It is kept as %s, and rebuilt.", path, error, aside.name)
    # The name says that a rescue is under way, so a power cut here only makes it start again.
    path.replace(_sibling(path, "rescue"))
    _rebuild(path, max_bytes)
    return _open_verified(path, max_bytes)


def _open_verified(path: Path, max_bytes: int) -> tuple[Database, Ledger]:
    opened = Database(path, max_bytes)
    try:
        ledger = opened.verify()
    except BaseException:
        opened.close()
        raise
    database.reserve_journal(path)
    return opened, ledger


def _rebuild(path: Path, max_bytes: int) -> None:
    """Make the file under another name, so that one at `path` is always a finished one."""
    new, rescue = _sibling(path, "new"), _sibling(path, "rescue")
    for leftover in (new, database.journal_of(new), database.journal_of(path)):
        leftover.unlink(missing_ok=True)
    old_bytes = rescue.stat().st_size if rescue.exists() else 0
    with closing(Database(new, max_bytes + old_bytes)) as fresh:
        fresh.initialise(min(database.RESERVE_BYTES, max_bytes // 2))
        if rescue.exists():
            _copy_what_is_sound(rescue, fresh)
    database.journal_of(new).unlink(missing_ok=True)
    new.replace(path)
    if rescue.exists():
        rescue.replace(_sibling(path, "damaged"))
    _sync_folder(path.parent)


def _copy_what_is_sound(damaged: Path, fresh: Database) -> None:
    uri = f"{damaged.absolute().as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        ledger = Ledger()
        with suppress(*ERRORS):
            # This makes SQLite read a file that is shorter than its header says.
            connection.execute("PRAGMA writable_schema = ON")
            ledger = database.read_ledger(connection)
        saved: Counter[str] = Counter()
        for block in _sound_blocks(connection):
            try:
                fresh.insert(block.stage, block.payload)
            except sqlite3.OperationalError as error:
                if not database.is_full(error):
                    raise
                break
            saved.update(block.counts())
    if saved != ledger.pending:
        # Files can be read again, and storing a reading twice changes nothing.
        ledger.positions = {}
    ledger.pending = saved
    ledger.sampled |= ledger.delivered + saved
    ledger.damaged += 1
    fresh.save_ledger(ledger)


def _sound_blocks(connection: sqlite3.Connection) -> Iterator[Block]:
    seen: set[str] = set()
    for row in _readable_rows(connection):
        with suppress(DamageError):
            block = database.checked_block(row)
            if block.id not in seen:
                seen.add(block.id)
                yield block


def _readable_rows(connection: sqlite3.Connection) -> Iterator[tuple[object, ...]]:
    """Scan until the first broken page, then ask for rows one by one to get past it."""
    last = 0
    with suppress(*ERRORS):
        for row in connection.execute(database.SELECT_BLOCKS):
            last = row[0]
            yield row
    seq = last
    while seq < last + _LONGEST_GAP:
        seq += 1
        with suppress(*ERRORS, OverflowError):
            for row in connection.execute(f"{database.SELECT_BLOCKS} WHERE seq = ?", [seq]):
                last = seq
                yield row


def _sibling(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
