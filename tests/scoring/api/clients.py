"""The API as its users reach it: in process, or over a real socket."""

import csv
import io
import threading
from contextlib import contextmanager
from urllib.parse import quote

import httpx
from fastapi.testclient import TestClient

from shamba_deploy.http_server import HttpServer, HttpSettings
from shamba_featurestore import Store
from shamba_models.registry import Registry
from shamba_models.tabular.loan_table import LoanTable
from shamba_models.tabular.simulation import simulate_loans
from shamba_models.tabular.training import register, train_applicants
from shamba_scoring.api import create_app
from tests.support.service import PATIENCE_S, eventually

FORM = {"county": "Meru", "monthly_income_kes": 12_000, "amount_kes": 72_000, "term_months": 24}


class Api:
    """Paths are under /v1. A call is an officer's and must succeed, unless it says otherwise."""

    def __init__(self, lender, app, client):
        self.lender, self.app, self.client = lender, app, client
        self.store, self.clock = lender.store, lender.clock

    def headers(self, role="officer"):
        return {"Authorization": f"Bearer {self.lender.keys[role]}"}

    def send(self, method, path, role="officer", status=None, **options):
        response = self.client.request(method, f"/v1{path}", headers=self.headers(role), **options)
        assert response.status_code == status if status else response.is_success, response.text
        return response

    def get(self, path, role="officer", **query):
        return self.send("GET", path, role, params=query).json()

    def post(self, path, role="officer", **body):
        return self.send("POST", path, role, json=body).json()

    def refusal(self, status, path, role="officer", **body):
        """Post what must be refused, and give the message."""
        return self.send("POST", path, role, status, json=body).json()["error"]["message"]

    def about(self, customer, subject="score", role="officer", **query):
        return self.get(f"/customers/{quote(customer, safe='')}/{subject}", role, **query)

    def listed(self, path, role="officer", column="customer", **query):
        return [item[column] for item in self.get(path, role, **query)["items"]]

    def sheet(self, path, role="officer", **query):
        content = self.send("GET", path, role, params=query).content
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    def settle(self):
        """Score what is new, and do not wait for the indexes' next turn."""
        self.lender.catch_up()
        self.app.state.live.scores.refresh()
        self.app.state.live.books.refresh()


@contextmanager
def in_process(lender):
    app = create_app(lender.store)
    with TestClient(app) as client:
        eventually(lambda: client.get("/readyz").status_code == 200)
        yield Api(lender, app, client)


@contextmanager
def replica(lender):
    """A real server, which shares nothing with another but the home."""
    app = create_app(Store(lender.store.home, clock=lender.clock))
    server, stop = HttpServer(app, HttpSettings(port=0)), threading.Event()
    thread = threading.Thread(target=server.run, args=[stop])
    thread.start()
    try:
        with httpx.Client(base_url=server.url, timeout=PATIENCE_S, trust_env=False) as client:
            eventually(lambda: client.get("/readyz").status_code == 200)
            yield Api(lender, app, client)
    finally:
        stop.set()
        thread.join()


def promote_applicant_model(store):
    table = LoanTable.of(simulate_loans(400, default_rate=0.25))
    model = register(store, train_applicants(table, "logistic", compare=())).manifest.id
    Registry(store).promote(model, force=True)
    return model
