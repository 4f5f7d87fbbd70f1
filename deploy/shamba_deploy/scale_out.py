"""Which parts make up each service of the scaled-out form."""

import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from fastapi import APIRouter, FastAPI

from shamba_deploy import logs, metrics
from shamba_deploy.assembly import http_part
from shamba_deploy.broker import MqttSettings, OutsideBroker
from shamba_deploy.broker.receipts import ReceiptTray
from shamba_deploy.http_server import HttpServer, HttpSettings
from shamba_deploy.service import Service
from shamba_deploy.service_options import listener
from shamba_featurestore import Store, upkeep
from shamba_featurestore.errors import ShambaError, needs_extra
from shamba_featurestore.parts import Part, Repeating
from shamba_scoring.api.app import NO_TELEMETRY
from shamba_scoring.api.routes import health
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from shamba_stream.http import intake_router
from shamba_stream.intake import Intake

log = logging.getLogger(__name__)

# Slower than in one process: each look at a table is a request to the object store.
_FOLLOW_S = 0.5
_SCORE_S = 1
_UPKEEP_S = 10
_BACKLOG_MESSAGES = 2_000
_LONGEST_DEFERRAL_S = 30
_LAST_CHANCE_S = 30

Assembly = Callable[[Store, Service, HttpSettings], dict[str, Part]]
# `[http] port` is the API's, so that all four services can run on one machine.
OwnPort = Annotated[int, typer.Option(min=0, max=65535, help="For HTTP, health and metrics.")]


def serve(assemble: Assembly, home: Path | None, host: str | None, port: int | None) -> None:
    """Run one service until Ctrl-C or SIGTERM, or until a part of it fails."""
    logs.configure()
    store, service = Store(home), Service()
    _require_shared_state(store)
    http = listener(store.settings.section("http", HttpSettings), host, port)
    service.parts = assemble(store, service, http)
    with service.running():
        if service.wait_until_ready():
            log.info("Ready: %s.", ", ".join(service.parts))
        service.ending.wait()
        # A thread that is stuck in a library must not keep a finished service from being restarted.
        last_chance = threading.Timer(_LAST_CHANCE_S, os._exit, [1])
        last_chance.daemon = True
        last_chance.start()


def bridge(store: Store, service: Service, http: HttpSettings, *, mqtt: bool) -> dict[str, Part]:
    with needs_extra("scaleout"):
        from shamba_stream.kafka.bridge import Bridge
        from shamba_stream.kafka.cluster import Cluster

    tray = ReceiptTray(on_first=lambda: None)
    kafka = Bridge(Cluster(store), tray.reply_for if mqtt else None)
    parts: dict[str, Part] = {"http": _probes(service, http, intake_router(store, kafka))}
    if mqtt:
        link = store.settings.section("mqtt", MqttSettings).outside
        if link is None:
            raise ShambaError(
                "The bridge takes MQTT from a broker such as Mosquitto. Name it under "
                "[mqtt.outside] in shamba.toml, or pass --no-mqtt to take HTTP only."
            )
        parts["mqtt"] = OutsideBroker(store, kafka.mqtt, link, receipts=tray, custody=kafka.custody)
    return parts | {"kafka": kafka}


def worker(store: Store, service: Service, http: HttpSettings) -> dict[str, Part]:
    with needs_extra("scaleout"):
        from shamba_stream.kafka.cluster import Cluster
        from shamba_stream.kafka.poison import accept_or_set_aside
        from shamba_stream.kafka.worker import Worker

    intake, keeper = Intake(store, accept_or_set_aside), DayKeeper(store)
    kafka = Worker(store, Cluster(store), intake)

    def after_any_backlog(step: Callable[[], object]) -> None:
        # A backlog brings a day over many commits. Waiting saves revising and merging it for each.
        deadline_s = time.monotonic() + _LONGEST_DEFERRAL_S
        while kafka.lag() > _BACKLOG_MESSAGES and time.monotonic() < deadline_s:
            if service.ending.wait(0.05):
                return
        step()

    window = partial(after_any_backlog, keeper.refresh)
    tidy = partial(after_any_backlog, partial(upkeep.tidy, store))

    return {
        "kafka": kafka,
        "intake": intake,
        "windows": Repeating("windows", window, pause_s=_FOLLOW_S),
        "upkeep": Repeating("upkeep", tidy, pause_s=_UPKEEP_S),
        "http": _probes(service, http),
    }


def scorer(store: Store, service: Service, http: HttpSettings) -> dict[str, Part]:
    scoring = Repeating("scoring", Scorer(store).refresh, pause_s=_SCORE_S)
    return {"scoring": scoring, "http": _probes(service, http)}


def api(store: Store, service: Service, http: HttpSettings) -> dict[str, Part]:
    return {"http": http_part(store, service, http)}


def _probes(service: Service, http: HttpSettings, *routers: APIRouter) -> HttpServer:
    """Serve health and metrics, and none of the API."""
    app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
    for router in (health.router(service.problems), metrics.router(service, http), *routers):
        app.include_router(router)
    return HttpServer(app, http)


def _require_shared_state(store: Store) -> None:
    """Refuse half of the shared state: tables that all can write need locks that all can see."""
    store.require_home()
    if store.files.is_local != store.control.is_local:
        raise ShambaError(
            "Services on several machines need both url and control_url under [storage] in "
            "shamba.toml (or SHAMBA_CONTROL_URL), and only one is set. Set the other."
        )
    if store.files.is_local:
        log.warning("There is no [storage]: every service must use this very home, %s.", store.home)
