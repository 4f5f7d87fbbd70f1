"""A message on its way to the store, whichever door it came through."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from shamba_edge_agent.wire.receipts import Receipt

MAX_READINGS = 50_000
MAX_DEVICE_DAYS = 5_000
MAX_BATCH_ID_LENGTH = 128

Reply = Callable[[Sequence[Receipt]], None]


class Sender(Protocol):
    """Whoever logged in to send a message."""

    @property
    def name(self) -> str: ...

    def may_report(self, device: str) -> bool: ...


class Message(NamedTuple):
    """`reply` is called once, from another thread, after the commit. It must not block.

    Its receipt has an empty id if the message had none that could be read.
    """

    sender: Sender
    form: str
    payload: bytes
    known_at: datetime
    reply: Reply
