"""Run parts side by side until a signal comes or one of them fails."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.parts import Part

log = logging.getLogger(__name__)

_STOP_TIMEOUT_S = 10
_POLL_S = 0.05
# Python's default lets a busy part keep the API waiting 5 ms for each of its system calls.
_SWITCH_INTERVAL_S = 0.001
_ALLOCATIONS_A_COLLECTION = 20_000


class Service:
    """Parts are stopped in the order in which they were added."""

    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}
        self.ending = threading.Event()
        self._failures: list[BaseException] = []

    def problems(self) -> dict[str, str | None]:
        """Give what keeps each part from its work, or None."""
        return {name: part.problem() for name, part in self.parts.items()}

    def wait_until_ready(self) -> bool:
        """Wait until every part can work. Give False if the service is ending instead."""
        while any(self.problems().values()):
            if self.ending.wait(_POLL_S):
                return False
        return True

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the parts for the length of the block, which should return once `ending` is set."""
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # What is loaded by now stays for good, and a commit's many messages hold no cycles.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.ending.set())
        started = [self._start(name, part) for name, part in self.parts.items()]
        try:
            yield
        finally:
            for thread, stop in started:
                stop.set()
                thread.join(_STOP_TIMEOUT_S)
        if self._failures:
            raise self._failures[0]

    def _start(self, name: str, part: Part) -> tuple[threading.Thread, threading.Event]:
        stop = threading.Event()

        def run() -> None:
            try:
                part.run(stop)
            except ShambaError as error:
                self._failures.append(error)
            except BaseException as error:
                log.exception("%s failed", name)
                self._failures.append(ShambaError(f"{name} failed: {error}. Start it again."))
            self.ending.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread, stop
