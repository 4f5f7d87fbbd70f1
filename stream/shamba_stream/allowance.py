"""The rate at which one gateway may send."""

# A tiny message costs about as much to handle as this many bytes of a large one.
MESSAGE_COST_BYTES = 100


class Allowance:
    """A token bucket of bytes. It may be overdrawn once, so no message is too large to pass."""

    __slots__ = ("_bytes_per_s", "_capacity", "_counted_at", "_left")

    def __init__(self, bytes_per_s: float, burst_s: float) -> None:
        self._bytes_per_s = bytes_per_s
        self._capacity = self._left = bytes_per_s * burst_s
        self._counted_at = 0.0

    def wait_s(self, now_s: float) -> float:
        """Return how long the next message must wait; zero if it may go now."""
        if self._left > 0:
            return 0.0
        self._refill(now_s)
        return max(0.0, -self._left / self._bytes_per_s)

    def spend(self, size: int, now_s: float) -> None:
        """Count a message of this weight in bytes."""
        self._refill(now_s)
        self._left -= size + MESSAGE_COST_BYTES

    def _refill(self, now_s: float) -> None:
        earned = (now_s - self._counted_at) * self._bytes_per_s
        self._left = min(self._capacity, self._left + earned)
        self._counted_at = now_s
