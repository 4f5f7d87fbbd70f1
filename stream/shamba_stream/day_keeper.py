"""Keep the stored days up to date with the readings, whoever wrote those."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import Store
from shamba_featurestore.days import KEY, Position, add_days, days_table, look_back, position
from shamba_featurestore.extents import NOTHING, combine, read_extents
from shamba_featurestore.ordering import integers, is_among, sort_rows
from shamba_featurestore.parallel import in_parallel
from shamba_featurestore.readings import read_readings, readings_table
from shamba_featurestore.windows import Days, window
from shamba_stream import closing

# Large enough to spread the cost of a commit, small enough to bound memory.
_CHUNK_READINGS = 700_000
_USUAL_READINGS_A_DAY = 96


class DayKeeper:
    """Follows the readings table. Its position is committed with the days that it writes.

    So a crash repeats work and skips none, and several keepers may share a home: they take turns,
    and each carries on from the last. Memory holds only a summary that a restart rebuilds.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._readings, self._days = readings_table(store), days_table(store)
        self._summary = NOTHING
        self._seen: Position | None = None
        self._done: Position | None = None

    def refresh(self, progress: Callable[[int, int], None] | None = None) -> int:
        """Window every day that has closed or changed, and give their number."""
        unchanged = (self._now(), position(self._store)) == (self._seen, self._done)
        if unchanged or not self._readings.files():
            return 0
        with self._store.lock("days"):
            now, done = self._now(), position(self._store)
            summary, untouched = self._summarise(done, now)
            due = self._with_followers(summary.filter(closing.is_due(summary, done, now)))
            written = 0
            for count, days in in_parallel(partial(self._window, now=now), _chunks(due)):
                written += count
                add_days(self._store, days, now, completes=written == len(due))
                if progress:
                    progress(written, len(due))
            self._seen, self._done = now, now if written else done
            kept = [untouched, closing.still_matters(summary, self._done)]
            self._summary = pa.concat_tables(kept).combine_chunks()
        return written

    def _now(self) -> Position:
        closed_through = self._store.calendar.closed_through(self._store.now())
        return Position(self._readings.version(), closed_through)

    def _summarise(self, done: Position, now: Position) -> tuple[pa.Table, pa.Table]:
        """Cover every day that is open at either position, or has changed between them.

        The second table holds the devices to which nothing has happened since the last look.
        """
        stored_at, seen = pc.field("stored_at"), self._seen
        if seen is None or _precedes(now, seen) or _precedes(done, self._done):
            open_after = min(done.closed_through, now.closed_through)
            wanted = (stored_at > done.version) | (pc.field("day") > open_after)
            return read_extents(self._store, wanted & (stored_at <= now.version)), NOTHING
        new = read_extents(self._store, (stored_at > seen.version) & (stored_at <= now.version))
        if now.closed_through > seen.closed_through:
            return combine([self._summary, new]), NOTHING
        touched = pc.is_in(self._summary["device"], new["device"].combine_chunks())
        untouched = self._summary.filter(pc.invert(touched))
        return combine([self._summary.filter(touched), new]), untouched

    def _with_followers(self, due: pa.Table) -> pa.Table:
        """Add the stored days whose counters start from a day that is due."""
        due = due.select([*KEY, "rows"])
        if not look_back(self._store.settings) or len(due) == 0:
            return due
        next_days = pa.array(integers(due["day"]) + 1, pa.int32()).cast(pa.date32())
        after = due.set_column(1, "day", next_days)
        stored = self._days.read(KEY, pc.field("day").isin(pc.unique(next_days)))
        return pa.concat_tables(
            [due, after.filter(is_among(after, stored, KEY) & ~is_among(after, due, KEY))]
        )

    def _window(self, keys: pa.Table, now: Position) -> tuple[int, Days]:
        span = pc.min_max(keys["day"]).as_py()
        reach = look_back(self._store.settings)
        readings = read_readings(
            self._store,
            devices=keys["device"],
            first_day=span["min"] - reach,
            last_day=span["max"],
            version=now.version,
        )
        days = window(readings, self._store.settings)
        return len(keys), days.filter(is_among(days.table, keys, KEY))


def _precedes(one: Position, other: Position | None) -> bool:
    """Say whether a position has gone back, as when a clock is set right or days are dropped."""
    return other is not None and (
        one.version < other.version or one.closed_through < other.closed_through
    )


def _chunks(due: pa.Table) -> Iterator[pa.Table]:
    """Cut the days, in the order that files are sorted in, into pieces that are cheap to read.

    A piece is read as all its devices over all its days, so that product is what is bounded.
    """
    due = sort_rows(due, ["day", "device"])
    days, devices = integers(due["day"]), integers(due["device"])
    sizes = np.maximum(integers(due["rows"]), _USUAL_READINGS_A_DAY)
    totals = np.cumsum(sizes)
    start = 0
    while start < len(due):
        stop = max(start + 1, int(np.searchsorted(totals, totals[start] + _CHUNK_READINGS)))
        while stop > start + 1:
            span = int(days[stop - 1] - days[start]) + 1
            read = np.unique(devices[start:stop]).size * span * sizes[start:stop].mean()
            if read <= 4 * _CHUNK_READINGS:
                break
            stop = (start + stop) // 2
        yield due.slice(start, stop - start)
        start = stop
