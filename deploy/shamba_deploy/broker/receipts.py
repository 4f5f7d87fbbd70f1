"""Receipts on their way from intake's thread back to the gateways."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from shamba_edge_agent.wire import receipts
from shamba_edge_agent.wire.receipts import Receipt
from shamba_stream.messages import Reply


class ReceiptTray:
    """Gathers receipts, so that a gateway gets one message for a commit, not one for a batch."""

    def __init__(self, on_first: Callable[[], object]) -> None:
        self._on_first = on_first
        self._lock = threading.Lock()
        self._waiting: dict[str, list[Receipt]] = {}

    def reply_for(self, gateway: str) -> Reply:
        """Return the function to which intake gives this gateway's receipts, from any thread."""
        return partial(self._add, gateway)

    def take(self) -> dict[str, bytes]:
        """Empty the tray into one message for each gateway."""
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        # Without an id, a receipt could not be matched to its message.
        named = {gateway: [r for r in own if r.id] for gateway, own in waiting.items()}
        return {gateway: receipts.encode(own) for gateway, own in named.items() if own}

    def _add(self, gateway: str, new: Sequence[Receipt]) -> None:
        with self._lock:
            first = not self._waiting
            self._waiting.setdefault(gateway, []).extend(new)
        if first:
            self._on_first()
