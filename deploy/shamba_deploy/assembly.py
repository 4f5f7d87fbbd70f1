"""Which parts make up a service."""

from typing import NamedTuple

from fastapi import APIRouter

from shamba_deploy import metrics
from shamba_deploy.broker import EmbeddedBroker, MqttSettings, mqtt_part
from shamba_deploy.http_server import HttpServer, HttpSettings
from shamba_deploy.service import Service
from shamba_featurestore import Store, upkeep
from shamba_featurestore.parts import Part, Repeating
from shamba_scoring.api import create_app
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from shamba_stream.http import intake_router
from shamba_stream.intake import Intake

_FOLLOW_S = 0.1
_UPKEEP_S = 2


class Addresses(NamedTuple):
    url: str
    mqtt_host: str
    mqtt_port: int


def whole_service(
    store: Store, mqtt: MqttSettings, http: HttpSettings
) -> tuple[Service, Addresses]:
    """Put everything in one process. Give the service, and where to reach it."""
    service, intake = Service(), Intake(store)
    server = http_part(store, service, http, intake_router(store, intake))
    broker = mqtt_part(store, intake, mqtt)
    service.parts = {
        "mqtt": broker,
        "http": server,
        "intake": intake,
        "windows": windows_part(store),
        "scoring": scoring_part(store),
        "upkeep": upkeep_part(store),
    }
    listening = mqtt.outside or mqtt
    port = broker.port if isinstance(broker, EmbeddedBroker) else listening.port
    return service, Addresses(server.url, listening.host, port)


def windows_part(store: Store) -> Part:
    return Repeating("windows", DayKeeper(store).refresh, pause_s=_FOLLOW_S)


def scoring_part(store: Store) -> Part:
    return Repeating("scoring", Scorer(store).refresh, pause_s=_FOLLOW_S)


def upkeep_part(store: Store) -> Part:
    return Repeating("upkeep", lambda: upkeep.tidy(store), pause_s=_UPKEEP_S)


def http_part(
    store: Store, service: Service, settings: HttpSettings, *routers: APIRouter
) -> HttpServer:
    routers = (*routers, metrics.router(service, settings, store))
    return HttpServer(create_app(store, ready=service.problems, routers=routers), settings)
