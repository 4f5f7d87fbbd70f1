"""Spread NumPy and Arrow work over the cores. Both let go of the interpreter while they run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

# Beyond a few threads the interpreter is the limit, and each holds a piece in memory.
_MOST_THREADS = 4


def in_parallel[A, B](work: Callable[[A], B], pieces: Iterable[A]) -> Iterator[B]:
    """As `map`, working a few pieces ahead."""
    pieces = list(pieces)
    threads = min(len(pieces), pa.cpu_count(), _MOST_THREADS)
    if threads < 2:
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[B]] = deque()
        for piece in pieces:
            ahead.append(pool.submit(work, piece))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
