"""The send window: which batches await a receipt, and how many more may go."""

from collections.abc import Collection


class Window:
    """Starts at one batch and widens with each receipt, so a store that is behind gets little."""

    def __init__(self, widest: int) -> None:
        self._widest = widest
        self._width = 1
        self._sent_at: dict[str, float] = {}
        self._progress_at = 0.0

    @property
    def in_flight(self) -> Collection[str]:
        return self._sent_at.keys()

    @property
    def room(self) -> int:
        return self._width - len(self._sent_at)

    def sent(self, batch_id: str, now: float) -> None:
        if not self._sent_at:
            self._progress_at = now
        self._sent_at[batch_id] = now

    def answered(self, batch_id: str, now: float) -> float | None:
        """Take a receipt, and return how long it took if its batch was in flight."""
        sent_at = self._sent_at.pop(batch_id, None)
        if sent_at is None:
            return None
        self._progress_at = now
        self._width = min(self._width + 1, self._widest)
        return now - sent_at

    def waited_s(self, now: float) -> float:
        """Return how long batches have been in flight with no receipt for any of them."""
        return now - self._progress_at if self._sent_at else 0
