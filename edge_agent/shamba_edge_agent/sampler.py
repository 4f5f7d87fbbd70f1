"""Carrying one source's readings into the outbox."""

import logging
import threading
import time
from collections import defaultdict

from shamba_edge_agent.backoff import Backoff
from shamba_edge_agent.clock import Boot, Timekeeper
from shamba_edge_agent.config import Config
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.outbox.batching import ENOUGH_VALUES
from shamba_edge_agent.outbox.outbox import Entry, Outbox
from shamba_edge_agent.sources.source import TICK_S, Chunk, Sample, Source
from shamba_edge_agent.wire.reading import MICROSECONDS, Reading

log = logging.getLogger(__name__)

# A source gets one write to flash every so often, and may save them up. So readings are written
# at once, unless they keep coming faster than this.
WRITE_EVERY_S = 30
_WRITES_SAVED_UP = 100

_PROBLEMS_LOGGED_AN_HOUR = 100
_RETRY_MAX_S = 60


class Sampler:
    """Reads a source, dates its samples, counts its bad input, and restarts it when it fails."""

    def __init__(self, source: Source, outbox: Outbox, keeper: Timekeeper, config: Config) -> None:
        self.source = source
        self.problem: str | None = None
        self.failure: AgentError | None = None
        self._outbox = outbox
        self._keeper = keeper
        self._backoff = Backoff(config.retry_min_s, min(config.retry_max_s, _RETRY_MAX_S))
        self._writes = _Allowance(_WRITES_SAVED_UP, min(WRITE_EVERY_S, config.send_every_s))
        self._logging = _Allowance(_PROBLEMS_LOGGED_AN_HOUR, 3600 / _PROBLEMS_LOGGED_AN_HOUR)
        self._position = outbox.ledger().positions.get(source.name)
        self._last_t_us: dict[str, int] = {}
        self._begin_entry()

    def run(self, *, follow: bool, stop: threading.Event) -> None:
        """Sample until the source ends or `stop` is set. One that cannot go on sets `failure`."""
        while not stop.is_set():
            failure = self._read(follow, stop)
            if failure is not None and follow:
                self._gather(Chunk(problems=[str(failure)]))
            self._write(stop)
            if failure is None or not follow:
                self.failure = failure
                return
            stop.wait(self._backoff.next_wait_s())

    def _read(self, follow: bool, stop: threading.Event) -> AgentError | None:
        chunks = self.source.read(self._position, follow=follow, stop=stop)
        while True:
            # Only the source's own errors are survived. One of the outbox must end the agent.
            try:
                self._gather(next(chunks))
            except StopIteration:
                return None
            except AgentError as error:
                return error
            if self._values >= ENOUGH_VALUES or (self._unsaved and self._writes.spend()):
                self._write(stop)

    def _gather(self, chunk: Chunk) -> None:
        self._readings[None] += chunk.readings
        for sample in chunk.samples:
            self._date(sample)
        self._values += sum(len(reading.values) for reading in chunk.readings)
        self._bad += len(chunk.problems)
        self._position = chunk.position or self._position
        if chunk.readings or chunk.samples or chunk.problems or chunk.position:
            self._unsaved = True
        for problem in chunk.problems:
            self.problem = problem
            if self._logging.spend():
                log.warning("%s", problem)
        if chunk.readings or chunk.samples:
            self._backoff.reset()

    def _date(self, sample: Sample) -> None:
        t_us, timing, hold = self._keeper.stamp(sample.age_s)
        last_us = self._last_t_us.get(sample.device, -MICROSECONDS)
        if last_us // MICROSECONDS == t_us // MICROSECONDS:
            # Sharing a time, the later sample would replace the earlier in the store.
            t_us = last_us + 1
        self._last_t_us[sample.device] = t_us
        self._values += len(sample.values)
        self._readings[hold].append(Reading(sample.device, t_us, sample.values, timing))

    def _write(self, stop: threading.Event) -> None:
        if self._unsaved:
            entry = Entry(self.source.name, self._readings, self._bad, self._position)
            while not self._outbox.add(entry):
                if stop.wait(TICK_S):
                    return
            self._begin_entry()

    def _begin_entry(self) -> None:
        self._readings: dict[Boot | None, list[Reading]] = defaultdict(list)
        self._values = self._bad = 0
        self._unsaved = False


class _Allowance:
    """A token bucket."""

    def __init__(self, most: int, refill_s: float) -> None:
        self._span_s = most * refill_s
        self._refill_s = refill_s
        self._spent_until = time.monotonic() - self._span_s

    def spend(self) -> bool:
        now = time.monotonic()
        if self._spent_until + self._refill_s > now:
            return False
        self._spent_until = max(self._spent_until, now - self._span_s) + self._refill_s
        return True
