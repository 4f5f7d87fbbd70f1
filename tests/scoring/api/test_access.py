"""Every route against every role, and the keys that carry the roles."""

import pytest

from shamba_scoring import keys
from shamba_scoring.api.access import SESSION_COOKIE
from tests.scoring.api.clients import FORM
from tests.support.lender import DEVICES, FARMS, PHONES

ALL = {"officer", "scientist", "admin"}
LENDERS, SCIENTISTS, ADMINS = {"officer", "admin"}, {"scientist", "admin"}, {"admin"}

_ASKED = {"content": "customer,as_of\nsteady,2026-05-20\n"}
_NOBODY = 404  # The request got past the check of its key, and changed nothing.
ROUTES = {
    "GET /customers": (ALL, {}),
    "GET /customers.csv": (ALL, {}),
    "GET /customers/{customer}/score": (ALL, {}),
    "GET /customers/{customer}/history": (ALL, {}),
    "GET /customers/{customer}/change": (ALL, {}),
    "GET /customers/{customer}/profile": (ALL, {}),
    "GET /customers/{customer}/activity": (ALL, {}),
    "GET /customers/{customer}/features": (ALL, {}),
    "POST /scores": (ALL, {"json": {"customers": ["steady"]}}),
    "GET /portfolio": (ALL, {}),
    "GET /portfolio.csv": (ALL, {}),
    "GET /watchlist": (ALL, {}),
    "GET /watchlist.csv": (ALL, {}),
    "GET /events": (ALL, {"params": {"seconds": 0}}),
    "GET /devices": (ALL, {}),
    "GET /devices/{device}/today": (ALL, {}),
    "GET /gateways": (ALL, {}),
    "GET /models": (ALL, {}),
    "GET /applications/fields": (ALL, {}),
    "POST /applications/score": (ALL, {"json": {"fields": FORM}}),
    "GET /customers/{customer}/advice": (LENDERS, {}),
    "POST /advice": (LENDERS, {"json": {"customer": "applicant", "application": FORM}}),
    "GET /decisions": (LENDERS, {}),
    "POST /decisions": (LENDERS, {"json": {"customer": "steady", "outcome": "approve"}}),
    "GET /decisions/{number}": (LENDERS, {}, _NOBODY),
    "POST /decisions/{number}/appeal": (LENDERS, {"json": {"reason": "Why?"}}, _NOBODY),
    "POST /decisions/{number}/review": (
        LENDERS,
        {"json": {"finding": "upheld", "reason": "Fair."}},
        _NOBODY,
    ),
    "POST /erasures": (LENDERS, {"json": {"customer": "nobody"}}, _NOBODY),
    "GET /snapshots": (SCIENTISTS, {}),
    "GET /snapshots/{name}": (SCIENTISTS, {}),
    "GET /snapshot": (SCIENTISTS, {}),
    "POST /pulls/snapshot": (SCIENTISTS, _ASKED),
    "POST /pulls/features": (SCIENTISTS, _ASKED),
    "POST /pulls/days": (SCIENTISTS, {"content": "device,as_of\npump-1,2026-05-20\n"}),
    "GET /audit": (ADMINS, {}),
    "GET /keys": (ADMINS, {}),
    "POST /keys/revoke": (ADMINS, {"json": {"name": "nobody"}}, _NOBODY),
}


def call(api, route, headers):
    method, path = route.split()
    path = path.format(customer="steady", device=DEVICES["steady"], number=999, name="june")
    return api.client.request(method, f"/v1{path}", headers=headers, **ROUTES[route][1])


def test_the_table_of_roles_covers_every_route(shared):
    paths = shared.client.get("/openapi.json").json()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    listed = {route.replace(" ", " /v1") for route in ROUTES}
    assert served == listed | {"GET /healthz", "GET /readyz"}


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_admits_its_roles_and_nobody_else(shared, route):
    admitted, _, *status = ROUTES[route]
    for role in ALL:
        response = call(shared, route, shared.headers(role))
        expected = (status or [200, 201]) if role in admitted else [403]
        assert response.status_code in expected, (role, response.text)
    for headers in ({}, {"Authorization": "Bearer shamba_0"}, {"Authorization": "Basic YTpi"}):
        response = call(shared, route, headers)
        assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")


def test_a_scientist_is_shown_no_name_or_phone_and_cannot_search_by_one(shared):
    seen = "".join(
        call(shared, route, shared.headers("scientist")).text
        for route, (admitted, *_) in ROUTES.items()
        if admitted == ALL
    )
    assert "steady" in seen
    for farm in FARMS[:11]:
        assert farm.name not in seen
        assert PHONES[farm.customer][-9:] not in seen
    for query in ("Kamau", PHONES["steady"]):
        assert shared.listed("/customers", "scientist", q=query) == []
        assert shared.listed("/customers", "officer", q=query) == ["steady"]


def test_a_session_cookie_only_reads_and_only_from_this_site(shared):
    cookie = {
        "Cookie": f"{SESSION_COOKIE}={keys.open_session(shared.store, shared.lender.keys['admin'])}"
    }

    def status(route, **headers):
        return call(shared, route, cookie | headers).status_code

    assert status("GET /watchlist.csv") == 200
    assert status("POST /decisions") == 401
    assert status("GET /watchlist.csv", Origin="http://testserver:81") == 401
    assert status("GET /watchlist.csv", **{"Sec-Fetch-Site": "same-site"}) == 401


def test_the_commands_make_list_and_revoke_keys_and_the_audit_log_shows_it(api, shamba):
    key = api.lender.keys["Aisha"] = shamba(
        "key", "create", "Aisha", "--role", "officer", "--json"
    ).json["key"]
    assert api.about("steady", role="Aisha")["status"] == "ok"
    assert "already" in shamba("key", "create", "Aisha", "--role", "admin", check=False).err
    assert "cannot name" in shamba("key", "create", "=1+1", "--role", "admin", check=False).err

    shamba("key", "revoke", "Aisha")

    api.send("GET", "/customers/steady/score", "Aisha", 401)
    assert [k["name"] for k in shamba("key", "list", "--json").json if k["revoked_at"]] == ["Aisha"]
    assert "No key" in shamba("key", "revoke", "Aisha", check=False).err
    log = shamba("audit", "--limit", 2, "--json").json
    assert [entry["action"] for entry in log] == ["revoke_key", "create_key"]
    files = [path for path in api.store.home.rglob("*") if path.is_file()]
    assert not any(key.encode() in path.read_bytes() for path in files)
