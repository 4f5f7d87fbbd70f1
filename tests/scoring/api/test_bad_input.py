"""Hostile text stays text, and whatever is malformed or too large gets a plain refusal."""

import gzip
import re

import pyarrow as pa
import pytest
import schemathesis
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import checks

from shamba_scoring.api import keyring, transfers
from shamba_scoring.api.problems import MAX_BODY_BYTES, MAX_UPLOAD_BYTES
from shamba_scoring.portfolio.export import as_csv
from tests.scoring.api.clients import in_process
from tests.support.lender import HOSTILE
from tests.support.service import eventually

KNOWN = {"customer": "fading", "device": "pump-1", "number": 1, "name": "june"}


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_is_an_id_a_name_and_a_reason_like_any_other(shared, text):
    assert shared.about(text)["customer"] == text
    assert shared.about(text, "profile")["account"]["name"] == text
    assert shared.about(text, "history")["items"][0]["score"]["customer"] == text
    assert shared.listed("/customers", q=text)[0] == text
    assert shared.listed("/watchlist", region=text) == [text]

    shared.post("/decisions", customer=text, outcome="decline", reason=text)
    assert shared.listed("/decisions", column="reason", customer=text) == [text]
    assert shared.listed("/audit", "admin", customer=text) == [text]

    export = shared.send("GET", "/watchlist.csv", params={"region": text})
    assert export.headers["content-disposition"].endswith('"watchlist-2026-06-01.csv"')
    assert export.headers["x-content-type-options"] == "nosniff"
    (row,) = shared.sheet("/watchlist.csv", region=text)
    assert row["customer"] == row["name"] == ("'=1+1" if text == "=1+1" else text)


@pytest.mark.parametrize("path", ["/customers.csv", "/watchlist.csv", "/portfolio.csv"])
def test_no_cell_of_an_export_is_a_formula(shared, path):
    cells = [cell for row in shared.sheet(path) for cell in row.values()]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", "  =1"])
def test_every_start_of_a_formula_is_disarmed_and_numbers_stay_numbers(text):
    assert as_csv(pa.table({"a": [text], "b": [-1]})).endswith(f'"\'{text}",-1\n'.encode())


@pytest.mark.parametrize("name", ["..%2Fx", "%2E%2E", "%3Cscript%3E", "a%0D%0AX-Evil:%201"])
def test_a_hostile_name_is_not_found_and_reaches_no_header(shared, name):
    for path in (f"/snapshots/{name}", f"/customers/{name}x/score", f"/devices/{name}/today"):
        response = shared.send("GET", path, "admin", 404)
        assert response.headers["content-type"] == "application/json"
        assert "x-evil" not in response.headers


@pytest.mark.parametrize(
    ("path", "limit"), [("/scores", MAX_BODY_BYTES), ("/pulls/features", MAX_UPLOAD_BYTES)]
)
@pytest.mark.parametrize("length_stated", [True, False])
def test_a_body_over_the_limit_is_refused(shared, path, limit, length_stated):
    body = b" " * (limit + 1)
    refused = shared.send(
        "POST", path, "admin", 413, content=body if length_stated else iter([body])
    )
    assert refused.json()["error"]["code"] == "too_large"
    assert "256 KiB" in refused.json()["error"]["message"]


def test_too_many_items_are_refused_however_small_the_body(shared):
    assert "at most 1000" in shared.refusal(422, "/scores", customers=["c"] * 1001)
    rows = b"customer,as_of\n" + b"steady,2026-05-20\n" * (transfers.MAX_REQUESTS + 1)
    refused = shared.send("POST", "/pulls/features", "admin", 413, content=gzip.compress(rows))
    assert "100,000 rows" in refused.text


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"\xff",
        b"[" * 100_000,
        b'{"customer": "\\ud800", "outcome": "decline"}',
        b'{"customer": "steady", "outcome": "approve", "amount": NaN}',
        b'{"customer": "steady", "outcome": "approve", "amount": 1e-400}',
        b'{"customer": "a", "outcome": "decline", "reason": "x", '
        b'"application": {"amount_kes": 1e999}}',
        b'{"customer": "a", "outcome": "decline", "reason": "x", '
        b'"application": {"county": "\\ud800"}}',
    ],
    ids=lambda body: repr(body[-24:]),
)
def test_a_malformed_body_is_refused_in_the_usual_shape(shared, body):
    headers = shared.headers() | {"Content-Type": "application/json"}
    response = shared.client.post("/v1/decisions", content=body, headers=headers)
    assert response.status_code in (400, 422)
    assert response.json()["error"].keys() == {"code", "message"}


def test_without_its_database_the_service_says_so_and_admits_nobody(api, monkeypatch):
    def unreachable(_store):
        raise sa.exc.OperationalError("select", None, OSError("connection refused"))

    monkeypatch.setattr(keyring, "read_credentials", unreachable)
    api.send("GET", "/customers/steady/score", status=503)
    monkeypatch.undo()
    assert api.about("steady")["status"] == "ok"


def test_the_docs_describe_every_route_and_load_nothing_from_elsewhere(shared):
    page = shared.client.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) >= 2
    assert all(link.startswith("/") and shared.client.get(link).is_success for link in links)
    for methods in shared.client.get("/openapi.json").json()["paths"].values():
        assert all(operation["description"] for operation in methods.values())


def test_generated_requests_meet_no_server_error_and_answers_fit_the_document(
    full_lender, tmp_path
):
    wanted = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    with in_process(full_lender.copy(tmp_path / "home")) as api:
        api.post("/decisions", customer="fading", outcome="decline")
        schema = schemathesis.openapi.from_dict(api.client.get("/openapi.json").json())
        operations = [found.ok() for found in schema.get_all_operations()]
        for operation in operations:
            _exercise(api, operation, wanted)
        assert len(operations) > 35
        eventually(lambda: api.client.get("/readyz").is_success)


def _exercise(api, operation, wanted):
    valid, invalid = (
        operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
    )
    takes_input = operation.path_parameters or operation.query or operation.body

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(valid | invalid if takes_input else valid, st.booleans())
    def run(case, of_the_book):
        if of_the_book and case.path_parameters:
            case.path_parameters = {name: KNOWN[name] for name in case.path_parameters}
        if operation.path == "/v1/events":
            case.query = {**(case.query or {}), "seconds": 0}
        request = case.as_transport_kwargs(
            base_url="http://testserver", headers=api.headers("admin")
        )
        request.pop("cookies", None)
        case.validate_response(api.client.request(**request), checks=wanted)

    run()
