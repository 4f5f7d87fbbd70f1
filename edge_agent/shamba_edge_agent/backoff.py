"""Waits that grow after each failure."""

import random


class Backoff:
    """Doubling waits with jitter, so that gateways cut off together do not return together."""

    def __init__(self, least_s: float, most_s: float) -> None:
        self._least_s = least_s
        self._most_s = max(least_s, most_s)
        self._ceiling_s = least_s

    def next_wait_s(self) -> float:
        wait_s = random.uniform(self._ceiling_s / 2, self._ceiling_s)
        self._ceiling_s = min(2 * self._ceiling_s, self._most_s)
        return wait_s

    def reset(self) -> None:
        self._ceiling_s = self._least_s
