"""The HTTP intake of a store, in this process."""

from contextlib import contextmanager

from fastapi import FastAPI
from fastapi.testclient import TestClient

from shamba_stream.http import intake_router
from shamba_stream.intake import Intake
from tests.support.brokers import running


@contextmanager
def http_intake(store):
    app = FastAPI()
    with running(Intake(store)) as intake:
        app.include_router(intake_router(store, intake))
        with TestClient(app) as client:
            yield client
