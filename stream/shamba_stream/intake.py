"""The embedded runner: gather messages from any thread, and commit them in groups."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from shamba_edge_agent.wire.receipts import Receipt
from shamba_featurestore import Store
from shamba_stream.acceptance import accept
from shamba_stream.forms import weight
from shamba_stream.messages import Message

log = logging.getLogger(__name__)

_QUEUE_BYTES = 64 << 20
_GROUP_BYTES = 16 << 20
# A commit costs about 10 ms whatever it holds, so a trickle waits a little for company.
_LINGER_S = 0.1
_WORTH_A_COMMIT_BYTES = 1 << 20
_RETRY_S = 1.0

_MESSAGE_OVERHEAD_BYTES = 256

Accept = Callable[[Store, Sequence[Message]], list[Receipt]]


class Intake:
    """A part of the service. A message is answered only once it is in the store."""

    def __init__(self, store: Store, accept: Accept = accept) -> None:
        self._store, self._accept = store, accept
        self._queue: deque[tuple[Message, int]] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition(threading.Lock())
        self._problem: str | None = None

    def submit(self, message: Message) -> bool:
        """Queue a message, or return False if the queue is full. Never blocks."""
        size = weight(message.form, message.payload) + _MESSAGE_OVERHEAD_BYTES
        with self._changed:
            before = self._queued_bytes
            if before >= _QUEUE_BYTES:
                return False
            self._queue.append((message, size))
            self._queued_bytes += size
            if before == 0 or before < _WORTH_A_COMMIT_BYTES <= self._queued_bytes:
                self._changed.notify()
        return True

    def run(self, stop: threading.Event) -> None:
        """Commit until stopped, then finish what is queued, unless the store is failing."""
        last_commit = 0.0
        while not stop.is_set() or self._queue:
            if group := self._next_group(not_before=last_commit + _LINGER_S):
                last_commit = time.monotonic()
                while not self._commit(group):
                    if stop.wait(_RETRY_S):
                        return

    def problem(self) -> str | None:
        return self._problem

    def _next_group(self, not_before: float) -> list[Message]:
        with self._changed:
            if not self._changed.wait_for(lambda: self._queue, _LINGER_S):
                return []
            self._changed.wait_for(
                lambda: self._queued_bytes >= _WORTH_A_COMMIT_BYTES, not_before - time.monotonic()
            )
            group, taken = [], 0
            while self._queue and taken < _GROUP_BYTES:
                message, size = self._queue.popleft()
                group.append(message)
                taken += size
            self._queued_bytes -= taken
            return group

    def _commit(self, group: list[Message]) -> bool:
        try:
            receipts = self._accept(self._store, group)
        except Exception as error:
            if self._problem is None:
                log.exception("Writes are failing. No receipt goes out until they succeed.")
            self._problem = f"writes are failing: {error}"
            return False
        self._problem = None
        # Receipts go last: dying here causes a repeat, which is safe. A gap is not.
        for message, receipt in zip(group, receipts, strict=True):
            message.reply([receipt])
        return True
