"""The outbox: what goes in is durable, and leaves on a receipt or is counted as lost.

Readings pass through stages. They are *held* while their time is in doubt, lie *loose* in small
blocks until it is time to send, and are then merged into *ready* batches that never change.
"""

import fcntl
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from shamba_edge_agent.clock import Boot
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.outbox import batching, recovery
from shamba_edge_agent.outbox.database import ERRORS, Block, is_damage, is_full
from shamba_edge_agent.outbox.ledger import Ledger
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.reading import Reading, Timing

log = logging.getLogger(__name__)
T = TypeVar("T")

_READY = "ready"
_LOOSE = "loose"

# Merged, a reading takes a twentieth of the room, so blocks are merged long before they are due.
_MERGE_AT_BLOCKS = 256


class Entry(NamedTuple):
    """What a source adds in one write. Readings are keyed by their hold, or None if dated."""

    source: str
    readings: Mapping[Boot | None, Sequence[Reading]]
    bad: int = 0
    position: str | None = None


class _FullError(Exception):
    """There is no room, and the caller would rather wait than have anything dropped."""


class Outbox:
    """Safe for many threads. Only one process can have it open."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._lock = threading.RLock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._claim = path.with_name(f"{path.name}.lock").open("a")
        except OSError as error:
            raise self._unusable(error) from error
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._database, self._ledger = recovery.open_database(path, max_bytes)
        except (OSError, *ERRORS) as error:
            self._claim.close()
            raise self._unusable(error) from error
        self._stages = self._database.stages()

    def close(self) -> None:
        with self._lock:
            self._database.close()
            self._claim.close()

    def add(self, entry: Entry) -> bool:
        """Keep an entry, dropping the oldest batches if that is the only way to make room.

        An entry with a position can be read again, so it drops nothing and takes at most half
        of the room: False says that it was not kept, and should be offered later.
        """
        can_wait = entry.position is not None
        if can_wait and self.used_bytes() > self._max_bytes / 2:
            return False
        # Encoding is the slow part, and needs no lock.
        blocks = [
            (_stage_for(hold, batch), compact.encode(batching.new_id(), batch))
            for hold, readings in entry.readings.items()
            for batch in batching.split(readings)
        ]
        try:
            self._write(lambda: self._add(entry, blocks), may_drop=not can_wait)
        except _FullError:
            return False
        return True

    def seal(self) -> bool:
        """Make the loose readings ready to send, and say whether there were any."""
        if not self._stages[_LOOSE]:
            return False
        self._write(lambda: self._merge(_LOOSE, into=_READY))
        return True

    def holds(self) -> list[Boot]:
        """Return what the held readings were dated from."""
        with self._lock:
            held = [stage.split(" ") for stage in +self._stages if stage not in (_READY, _LOOSE)]
        return [Boot(boot_id, int(began_s)) for _, boot_id, began_s in held]

    def release(self, hold: Boot, shift_us: int, timing: Timing) -> None:
        """Make held readings ready to send, with their times shifted and flagged."""

        def redate(reading: Reading) -> Reading:
            return reading._replace(t_us=max(0, reading.t_us + shift_us), timing=timing)

        self._write(lambda: self._merge(_held(hold), into=_READY, change=redate))

    def ready(self, limit: int, *, but_not: Collection[str]) -> list[Block]:
        """Return the oldest batches that are ready to send, passing over the given ids."""
        if limit <= 0 or not self._stages[_READY]:
            return []
        blocks = self._guarded(lambda: self._database.in_stage(_READY, limit + len(but_not)))
        return [block for block in blocks if block.id not in but_not][:limit]

    def forget(self, batch_ids: Iterable[str]) -> None:
        """Delete batches that the store has given receipts for."""

        def delete() -> None:
            for block in filter(None, map(self._database.with_id, ids)):
                self._ledger.delivered.update(self._remove(block))

        ids = list(batch_ids)
        self._write(delete)

    def is_empty(self) -> bool:
        with self._lock:
            return not +self._stages

    def used_bytes(self) -> int:
        return self._guarded(lambda: self._database.used_bytes())

    def ledger(self) -> Ledger:
        """Return a copy of the totals."""
        with self._lock:
            return Ledger.parse(self._ledger.dump())

    def note(self, *, wire_bytes: int = 0, boot: Boot | None = None) -> None:
        """Update totals that are not worth a write of their own. The next write saves them."""
        with self._lock:
            self._ledger.wire_bytes += wire_bytes
            self._ledger.boot = boot or self._ledger.boot

    def _add(self, entry: Entry, blocks: Sequence[tuple[str, bytes]]) -> None:
        for stage, payload in blocks:
            if stage == _READY:
                # Loose readings go first, or a correction could overtake what it corrects.
                self._merge(_LOOSE, into=_READY)
            self._insert(stage, payload)
            if stage != _READY and self._stages[stage] >= _MERGE_AT_BLOCKS:
                self._merge(stage, into=_READY if stage == _LOOSE else stage)
        devices = [reading.device for group in entry.readings.values() for reading in group]
        self._ledger.sampled.update(devices)
        self._ledger.pending.update(devices)
        self._ledger.bad[entry.source] += entry.bad
        if entry.position is not None:
            self._ledger.positions[entry.source] = entry.position

    def _merge(
        self, stage: str, *, into: str, change: Callable[[Reading], Reading] = lambda same: same
    ) -> None:
        def drain() -> Iterator[Reading]:
            for block in self._database.in_stage(stage):
                self._database.delete(block)
                yield from map(change, compact.decode(block.payload))

        if self._stages.pop(stage, 0):
            for batch in batching.split(drain()):
                self._insert(into, compact.encode(batching.new_id(), batch))

    def _insert(self, stage: str, payload: bytes) -> None:
        self._database.insert(stage, payload)
        self._stages[stage] += 1

    def _remove(self, block: Block) -> Mapping[str, int]:
        counts = block.counts()
        self._database.delete(block)
        self._stages[block.stage] -= 1
        self._ledger.pending.subtract(counts)
        return counts

    def _drop_oldest(self) -> None:
        block = self._database.oldest()
        if block is None:
            raise AgentError(f"{self._path}: there is no room even when empty. Free the disk.")
        lost = sum(self._remove(block).values())
        log.error("%s is full: its oldest %d readings are dropped and counted.", self._path, lost)

    def _write(self, change: Callable[[], None], *, may_drop: bool = True) -> None:
        def write_or_make_room() -> None:
            while True:
                try:
                    return self._commit(change)
                except ERRORS as error:
                    if not is_full(error):
                        raise
                    if not may_drop:
                        raise _FullError from error
                self._commit(self._drop_oldest)

        self._guarded(write_or_make_room)

    def _commit(self, change: Callable[[], None]) -> None:
        """Apply a change to the file and to the totals, or to neither."""
        ledger, stages = self._ledger.dump(), self._stages.copy()
        try:
            with self._database.transaction():
                change()
                self._database.save_ledger(self._ledger)
        except BaseException:
            self._ledger, self._stages = Ledger.parse(ledger), stages
            raise

    def _guarded(self, action: Callable[[], T]) -> T:
        """Run an action under the lock. If it meets damage, recover and run it again."""
        with self._lock:
            try:
                try:
                    return action()
                except ERRORS as error:
                    if not is_damage(error):
                        raise
                    self._database.close()
                    self._database, self._ledger = recovery.recover(
                        self._path, self._max_bytes, error
                    )
                    self._stages = self._database.stages()
                return action()
            except (OSError, *ERRORS) as error:
                raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> AgentError:
        if isinstance(error, BlockingIOError):
            return AgentError(f"{self._path} is in use by another agent. Stop that one first.")
        return AgentError(f"{self._path} cannot be used ({error}). Check the disk and permissions.")


def _held(hold: Boot) -> str:
    return f"held {hold.id} {hold.began_s}"


def _stage_for(hold: Boot | None, batch: Sequence[Reading]) -> str:
    if hold is not None:
        return _held(hold)
    values = sum(len(reading.values) for reading in batch)
    return _READY if values >= batching.ENOUGH_VALUES else _LOOSE
