"""`GET /metrics`, for Prometheus. No label names a customer, a device or a gateway."""

import hmac
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Metric, generate_latest

from shamba_deploy.gauges import gauge, home_gauges
from shamba_deploy.listening import Listener
from shamba_deploy.service import Service
from shamba_edge_agent.config import is_loopback
from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.parts import Repeating
from shamba_scoring.api.access import LiveView

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "SHAMBA_METRICS_TOKEN"

_SHORTEST_TOKEN = 16


def router(service: Service, http: Listener, store: Store | None = None) -> APIRouter:
    """Serve this process's metrics. An app of the API gives its store, and adds the home's."""
    guard, routes = _Guard(http), APIRouter(include_in_schema=False)
    reading = threading.Lock()

    def of_process(request: Request) -> Response:
        guard.check(request)
        return _Page(_of_parts(service, {})).response()

    def of_process_and_home(request: Request, live: LiveView) -> Response:
        guard.check(request)
        found = _of_parts(service, live.problems())
        is_readable = False
        # While storage hangs, one scrape waits for it. The next ones report that at once.
        if reading.acquire(blocking=False):
            try:
                found += list(home_gauges(live))
                is_readable = True
            except Exception as error:
                log.warning("The home's metrics cannot be read: %s", error)
            finally:
                reading.release()
        meaning = "1 if the tables and the control database answered this scrape."
        return _Page([*found, gauge("home_readable", meaning, is_readable)]).response()

    routes.add_api_route("/metrics", of_process_and_home if store else of_process)
    return routes


def _of_parts(service: Service, others: Mapping[str, str | None]) -> list[Metric]:
    ready = {name: not problem for name, problem in {**service.problems(), **others}.items()}
    lags = {n: part.lag_s() for n, part in service.parts.items() if isinstance(part, Repeating)}
    return [
        gauge("part_ready", "1 if the part can do its work, as in /readyz.", ready, "part"),
        gauge("part_lag_seconds", "The part has dealt with all older than this.", lags, "part"),
    ]


@dataclass(frozen=True)
class _Page:
    """The metrics that the process keeps as it works, and those read for one scrape."""

    read: list[Metric]

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()
        yield from self.read

    def response(self) -> Response:
        return Response(generate_latest(self), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Guard:
    """Sizes and rates tell of a lender's business, so other machines need a token to see them.

    It is not an API key, because every key can also read scores.
    """

    def __init__(self, http: Listener) -> None:
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        self._is_local = is_loopback(http.host) and not http.behind_tls_proxy
        if 0 < len(self._token) < _SHORTEST_TOKEN:
            raise ShambaError(
                f"{TOKEN_VARIABLE} is under {_SHORTEST_TOKEN} characters, and could be guessed. "
                "Make one with `openssl rand -hex 24`."
            )

    def check(self, request: Request) -> None:
        if self._token:
            given = request.headers.get("authorization", "")
            is_allowed = hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode())
        else:
            is_allowed = self._is_local and "x-forwarded-for" not in request.headers
        if not is_allowed:
            raise HTTPException(
                401,
                f"Metrics need the service's {TOKEN_VARIABLE}, sent as `Authorization: Bearer "
                "TOKEN`. If it has none, set one and start it again.",
                headers={"WWW-Authenticate": "Bearer"},
            )
