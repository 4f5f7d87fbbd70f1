"""A source for programs that embed the agent and bring their own readings."""

import threading
from collections.abc import Iterable, Iterator, Sequence

from shamba_edge_agent.sources.source import Chunk
from shamba_edge_agent.wire.reading import Reading


class Feed:
    """Readings from an iterable of lists, such as a generator that keeps its own pace."""

    def __init__(self, lists: Iterable[Sequence[Reading]], name: str = "feed") -> None:
        self.name = name
        self._lists = iter(lists)

    def read(self, position: str | None, *, follow: bool, stop: threading.Event) -> Iterator[Chunk]:
        for readings in self._lists:
            yield Chunk(readings)
            if stop.is_set():
                return
