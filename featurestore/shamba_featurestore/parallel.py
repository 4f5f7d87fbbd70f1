"""Spread NumPy and Arrow work over the cores. Both let go of the interpreter while they run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import pyarrow as pa

# Beyond a few threads the interpreter is the limit, and each holds a piece in memory.
_MOST_THREADS = 4


def in_parallel[A, B](work: Callable[[A], B], pieces: Iterable[A]) -> Iterator[B]:
    """As `map`, working a few pieces ahead."""
    pieces = iter(pieces)
    first = list(islice(pieces, min(pa.cpu_count(), _MOST_THREADS)))
    if len(first) < 2:
        yield from map(work, chain(first, pieces))
        return
    with ThreadPoolExecutor(threads := len(first)) as pool:
        ahead: deque[Future[B]] = deque(pool.submit(work, first.pop(0)) for _ in range(threads))
        for piece in pieces:
            ahead.append(pool.submit(work, piece))
            yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
