"""Put the routes, the console and the indexes together."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.telemetry import TelemetryConfig
from fastapi_offline import FastAPIOffline

from shamba_featurestore import Store
from shamba_scoring.api.keyring import Keyring
from shamba_scoring.api.middleware import Protection, ScoreShortCut
from shamba_scoring.api.problems import (
    CODES,
    EXPECTED,
    MAX_BODY_BYTES,
    MAX_UPLOAD_BYTES,
    Failure,
)
from shamba_scoring.api.routes import (
    customers,
    decisions,
    events,
    fleet,
    health,
    models,
    oversight,
    portfolio,
    scores,
    snapshots,
)
from shamba_scoring.live.view import Live

_SUBJECTS = (scores, customers, portfolio, events, decisions, fleet, models, snapshots, oversight)
_FAILURES: dict[int | str, dict[str, Any]] = {status: {"model": Failure} for status in CODES}
NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)

_DESCRIPTION = """Live credit-risk scores from solar pump telemetry.

Send a key from `shamba key create` as `Authorization: Bearer KEY`. Times are ISO 8601 with an
offset, days are local, and amounts of money are decimal text. A score never locks a pump.
"""


def create_app(
    store: Store,
    *,
    ready: Callable[[], Mapping[str, str | None]] = dict,
    routers: Sequence[APIRouter] = (),
) -> FastAPI:
    """Make the app. `ready` gives each other part's problem, or None; it must not block."""
    # The console is built on this package, so it cannot be imported along with it.
    from shamba_scoring.console import routes as console

    live, keyring = Live(store), Keyring(store)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stack = ExitStack()
        stack.enter_context(live.following())
        try:
            yield
        finally:
            await asyncio.to_thread(stack.close)

    app = FastAPIOffline(
        title="Shamba",
        version=version("shamba"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        telemetry=NO_TELEMETRY,
    )
    app.state.live, app.state.keyring = live, keyring
    app.include_router(health.router(lambda: {**ready(), **live.problems()}))
    for subject in _SUBJECTS:
        app.include_router(
            subject.router, prefix="/v1", responses=_FAILURES, max_body_size=MAX_BODY_BYTES
        )
    app.include_router(
        snapshots.uploads, prefix="/v1", responses=_FAILURES, max_body_size=MAX_UPLOAD_BYTES
    )
    for router in routers:
        app.include_router(router, responses=_FAILURES)
    app.include_router(console.router, max_body_size=MAX_BODY_BYTES)

    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, console.explain)
    app.add_middleware(GZipMiddleware, compresslevel=4)
    app.add_middleware(Protection)
    app.add_middleware(ScoreShortCut, keyring=keyring, scores=live.scores)
    return app
