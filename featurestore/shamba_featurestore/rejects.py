"""What intake refused, kept whole: a receipt makes the gateway forget, so this is the only copy."""

from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.tables import TableSpec


class Reject(NamedTuple):
    """A refused message, or one reading of a message. `payload` can be submitted again as `form`.

    `readings` counts those refused whole. It is 0 where only some of a reading's values were set
    aside, and where a message was too broken to count.
    """

    gateway: str | None
    device: str | None
    t: datetime | None
    reason: str
    readings: int
    form: str
    payload: bytes
    known_at: datetime


REJECTS = TableSpec(
    "rejects",
    pa.schema(
        {
            "gateway": pa.string(),
            "device": pa.string(),
            "t": TIMESTAMP,
            "reason": pa.string(),
            "readings": pa.int32(),
            "form": pa.string(),
            "payload": pa.binary(),
            "known_at": TIMESTAMP,
        }
    ),
    sort_by=("known_at",),
    rows_per_group=2048,
)


def as_table(rejects: list[Reject]) -> pa.Table:
    return pa.Table.from_pylist([reject._asdict() for reject in rejects], REJECTS.schema)


def distinct_sql(source: str) -> str:
    """Give the query that shows a reject once, however often it was sent."""
    return f"""
        select device, reason, min(known_at) as known_at, t, gateway, readings, form, payload
        from {source} group by all
    """
