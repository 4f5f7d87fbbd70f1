"""Intake's Prometheus metrics. They move once a commit, and so cost a message almost nothing."""

from collections.abc import Sequence
from datetime import datetime

from prometheus_client import Counter, Histogram

from shamba_edge_agent.wire.receipts import Receipt
from shamba_stream.messages import Message

_MESSAGES = Counter("shamba_intake_messages", "Messages committed.")
_READINGS = Counter(
    "shamba_intake_readings", "Readings committed. A repeat counts as stored again.", ["outcome"]
)
_STORED, _REJECTED = _READINGS.labels("stored"), _READINGS.labels("rejected")
_REFUSED = Counter("shamba_intake_refused_messages", "Messages that were set aside whole.")
_DELAY = Histogram(
    "shamba_intake_delay_seconds",
    "From the arrival of a commit's first message until the commit was durable.",
    buckets=(0.1, 0.25, 0.5, 1, 2, 5, 15, 30, 60, 300, 1800),
)


def count_commit(messages: Sequence[Message], receipts: Sequence[Receipt], now: datetime) -> None:
    """Count a group of messages that has just become durable."""
    if messages:
        _MESSAGES.inc(len(messages))
        _STORED.inc(sum(receipt.stored for receipt in receipts))
        _REJECTED.inc(sum(receipt.rejected for receipt in receipts))
        _REFUSED.inc(sum(receipt.error is not None for receipt in receipts))
        _DELAY.observe(max(0, (now - messages[0].known_at).total_seconds()))
