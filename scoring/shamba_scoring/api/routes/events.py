"""Live changes, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from shamba_featurestore.calendar import from_micros, to_micros
from shamba_scoring.api.access import LiveView, Reader, Secret, keyring_of
from shamba_scoring.api.parameters import Filter
from shamba_scoring.live.score_index import ScoreIndex
from shamba_scoring.portfolio.rows import rows_of

router = APIRouter(tags=["scores"])

_MEDIA_TYPE = "text/event-stream"
_LOOK_EVERY_S = 0.25
_QUIET_S = 15
_EVENTS_AT_ONCE = 100
_LATEST_ID = 2**57


@router.get("/events", response_class=Response, responses={200: {"content": {_MEDIA_TYPE: {}}}})
async def follow_changes(
    _: Reader,
    secret: Secret,
    request: Request,
    live: LiveView,
    customer: Filter = None,
    only: Literal["score", "book"] | None = None,
    seconds: Annotated[float, Query(ge=0, le=3600, description="When to end.")] = 600,
    last_event_id: Annotated[int | None, Header(ge=0, le=_LATEST_ID)] = None,
) -> Response:
    """A `score` event for each changed score, and a `book` event when lists and figures change.

    Reconnect with `Last-Event-ID`, to any replica, to get the latest score of every customer who
    changed meanwhile; 0 gives everyone's. The stream ends when its key is revoked.
    """
    start = live.scores.version  # Refuses while loading, which the stream itself could not.
    start = start if last_event_id is None else from_micros(last_event_id)

    async def stream() -> AsyncIterator[bytes]:
        sent, book, began = start, live.books.changes, time.monotonic()
        spoke = began
        yield format_sse_event(id=str(to_micros(sent)), retry=2000)
        while await keyring_of(request).holder(secret):
            if only != "book" and (version := live.scores.version) > sent:
                async for chunk in _scores_since(live.scores, sent, customer):
                    yield chunk
                # Only now: a client that is cut off halfway gets the whole lot again.
                yield format_sse_event(id=str(to_micros(version)))
                sent = version
            if only != "score" and book != live.books.changes:
                book = live.books.changes
                yield format_sse_event(event="book", data_str="{}")
            if (now := time.monotonic()) - began >= seconds:
                return
            if now - spoke >= _QUIET_S:
                spoke = now
                yield format_sse_event(comment="alive")  # Proxies drop a silent connection.
            await asyncio.sleep(_LOOK_EVERY_S)

    return StreamingResponse(stream(), media_type=_MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


async def _scores_since(
    scores: ScoreIndex, version: datetime, customer: str | None
) -> AsyncIterator[bytes]:
    changed = await asyncio.to_thread(scores.changed_since, version)
    changed = (rows_of(changed, customer) if customer else changed).select(["customer", "cause"])
    for start in range(0, len(changed), _EVENTS_AT_ONCE):
        events = []
        for row in changed.slice(start, _EVENTS_AT_ONCE).to_pylist():
            if score := scores.find(row["customer"]):
                data = msgspec.json.encode(msgspec.to_builtins(score) | {"cause": row["cause"]})
                events.append(format_sse_event(event="score", data_str=data.decode()))
        yield b"".join(events)
        await asyncio.sleep(0)
