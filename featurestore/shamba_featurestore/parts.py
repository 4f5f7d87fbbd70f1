"""The long-running parts of a service. Each gets a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

log = logging.getLogger(__name__)

_RETRY_S = 1.0


class Part(Protocol):
    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. An exception ends the whole service."""

    def problem(self) -> str | None:
        """Say why this part cannot do its work now, or None if it can. Must not block."""


class Repeating:
    """A part that takes the same step again and again, and outlasts steps that fail."""

    def __init__(self, name: str, step: Callable[[], object], *, pause_s: float) -> None:
        self._name, self._step, self._pause_s = name, step, pause_s
        self._problem: str | None = "starting"
        self._caught_up_to = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            try:
                self._step()
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                if problem != self._problem:
                    log.exception("%s failed and will try again", self._name)
                self._problem = problem
                stop.wait(_RETRY_S)
            else:
                self._problem, self._caught_up_to = None, began
                stop.wait(self._pause_s)

    def problem(self) -> str | None:
        return self._problem

    def lag_s(self) -> float:
        """Give the time since the last good step began. A step that hangs shows only here."""
        return time.monotonic() - self._caught_up_to
