"""What a source is."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from shamba_edge_agent.wire.reading import Reading

# A source that waits still yields this often, so that the agent can save and stop.
TICK_S = 0.25


class Sample(NamedTuple):
    """Values that have no time of their own. The agent dates them, `age_s` before now."""

    device: str
    values: Mapping[str, float]
    age_s: float = 0


class Chunk(NamedTuple):
    """What a source has read. It may be empty.

    Each of `problems` is one line, value or poll that was no good. `position` marks a place to
    resume from, in a source that can be read again. `raw` is the input, for a person to look at.
    """

    readings: Sequence[Reading] = ()
    samples: Sequence[Sample] = ()
    problems: Sequence[str] = ()
    position: str | None = None
    raw: Sequence[str] = ()


class Source(Protocol):
    """Anything that yields readings. Each runs in a thread of its own, so it may block."""

    name: str

    def read(self, position: str | None, *, follow: bool, stop: threading.Event) -> Iterator[Chunk]:
        """Yield chunks from `position` on: until `stop` if following, else what there is now.

        Raise AgentError if the source cannot be read at all. A following agent tries it again.
        """
        ...


def idle_until(moment: float, stop: threading.Event) -> Iterator[Chunk]:
    """Yield empty chunks until a time of `time.monotonic`, or until `stop`."""
    while (left_s := moment - time.monotonic()) > 0 and not stop.wait(min(left_s, TICK_S)):
        yield Chunk()
