"""Telling a device's new request from a repeat of its last, and from a replay of an older one."""

import hashlib
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import sqlalchemy as sa

from shamba_featurestore.fleet.tables import SIGNED_REQUESTS
from shamba_featurestore.upsert import upsert
from shamba_stream.openpaygo.request import Request
from shamba_stream.openpaygo.signatures import Signed

Verdict = Literal["new", "repeat", "old", "ahead"]

# A timestamp's signature is also that of the same number as a count, so a count must be smaller.
_MAX_COUNT = 10**9


class Mark(NamedTuple):
    """The signed numbers of a request, and a digest of what it said."""

    timestamp: float | None
    request_count: int | None
    digest: str


def mark_of(request: Request, signed: Signed) -> Mark:
    """Return what is remembered of a request."""
    content = bytes(request.data) + b"\n" + bytes(request.historical_data)
    return Mark(signed.timestamp, signed.request_count, hashlib.sha256(content).hexdigest())


def judge(
    mark: Mark, last: Mark | None, *, content_signed: bool, now: datetime, leeway: timedelta
) -> Verdict:
    """Place a request against the last one that was stored."""
    # Remembering a number from the far future would shut out every true request until then.
    if (mark.timestamp or 0) > (now + leeway).timestamp() or (mark.request_count or 0) > _MAX_COUNT:
        return "ahead"
    if last is None:
        return "new"
    pairs = (mark.timestamp, last.timestamp), (mark.request_count, last.request_count)
    steps = [this - that for this, that in pairs if this is not None and that is not None]
    if not steps or max(steps) > 0:
        return "new"
    if min(steps) < 0:
        return "old"
    if mark.digest == last.digest:
        return "repeat"
    # The same number with other data: only a signature over the data shows that it is no forgery.
    return "new" if content_signed else "old"


def last_mark(engine: sa.Engine, gateway: str) -> Mark | None:
    """Return the mark of a device's newest stored request."""
    columns = SIGNED_REQUESTS.c
    query = sa.select(columns.timestamp, columns.request_count, columns.digest)
    with engine.connect() as connection:
        row = connection.execute(query.where(columns.gateway == gateway)).first()
    return Mark(*row) if row else None


def remember(engine: sa.Engine, gateway: str, mark: Mark) -> None:
    """Record a request, once it is durable: before that, its retry would pass for a repeat."""
    with engine.begin() as connection:
        upsert(connection, SIGNED_REQUESTS, [{"gateway": gateway, **mark._asdict()}])
