"""Every page and form against every role, and the sessions that carry the roles."""

from datetime import timedelta

import pytest

from shamba_scoring import keys
from shamba_scoring.api.access import SESSION_COOKIE
from shamba_scoring.console import routes
from tests.scoring.api.clients import replica
from tests.scoring.console.visitors import OVERVIEWS, page_of, token_of, visiting
from tests.support.lender import FARMS, PHONES, build_lender

ALL = {"officer", "scientist", "admin"}
LENDERS, ADMINS = {"officer", "admin"}, {"admin"}

# A form is sent half empty, so 422 means that it got past the role and changed nothing.
ROUTES = {
    "GET /": (ALL, 200),
    "GET /watchlist": (ALL, 200),
    "GET /customers": (ALL, 200),
    "GET /customers/{customer}": (ALL, 200),
    "GET /fleet": (ALL, 200),
    "GET /models": (ALL, 200),
    "GET /decisions": (LENDERS, 200),
    "GET /decisions/{number}": (LENDERS, 200),
    "GET /erase/{customer}": (LENDERS, 200),
    "GET /audit": (ADMINS, 200),
    "POST /decisions": (LENDERS, 422),
    "POST /decisions/{number}/appeal": (LENDERS, 422),
    "POST /decisions/{number}/review": (LENDERS, 422),
    "POST /erase/{customer}": (LENDERS, 422),
    "POST /sign-out": (ALL, 303),
}
PUBLIC = {"GET /sign-in", "POST /sign-in", "GET /static/{name}"}
FORMS = [route for route in ROUTES if route.startswith("POST")]


def call(client, route, token="", **headers):
    method, path = route.format(customer="steady", number=1).split()
    fields = {"token": token, "customer": "steady"} if method == "POST" else None
    return client.request(method, path, data=fields, headers=headers)


def test_the_table_of_roles_covers_every_route():
    served = [route for part in routes.PARTS for route in part.router.routes]
    assert {f"{m} {r.path_format}" for r in served for m in r.methods} == {*ROUTES, *PUBLIC}


@pytest.mark.parametrize("role", sorted(ALL))
def test_each_role_gets_its_own_pages_and_forms_and_no_others(site, role):
    with visiting(site, role) as client:
        token = token_of(client)
        found = {route: call(client, route, token).status_code for route in ROUTES}
    assert found == {r: status if role in roles else 403 for r, (roles, status) in ROUTES.items()}


@pytest.mark.parametrize("cookie", ["", f"{SESSION_COOKIE}=made-up"])
def test_without_a_session_everything_leads_to_signing_in(site, cookie):
    with visiting(site) as client:
        for route in ROUTES:
            response = call(client, route, Cookie=cookie)
            assert response.status_code == 303, route
            assert response.headers["location"].startswith("/sign-in")


def test_a_scientist_sees_no_name_phone_or_decision_and_cannot_search_for_them(site):
    farm = next(farm for farm in FARMS if farm.customer == "fading")
    private = [farm.name, PHONES["fading"], "/decisions", "/erase", "colleague"]
    paths = [*OVERVIEWS, page_of("fading")]
    with visiting(site, "officer") as officer, visiting(site, "scientist") as scientist:
        seen = {c: "".join(c.get(path).text for path in paths) for c in (officer, scientist)}
        assert [text for text in private if text in seen[officer]] == private
        assert [text for text in private if text in seen[scientist]] == []
        assert "Nobody matches" in scientist.get("/customers", params={"q": farm.name}).text


def test_a_form_needs_its_own_sessions_token_and_this_site_as_its_origin(site):
    with visiting(site, "admin") as client, visiting(site, "officer") as other:
        token, theirs = token_of(client), token_of(other)
        attempts = [
            ("", {}),
            (theirs, {}),
            ("ü", {}),
            (token, {"Origin": "https://example.org"}),
            (token, {"Origin": "null"}),
            (token, {"Sec-Fetch-Site": "cross-site"}),
        ]
        for route in FORMS:
            for sent, headers in attempts:
                assert call(client, route, sent, **headers).status_code == 403, (route, headers)


def test_another_site_cannot_sign_a_visitor_in(site):
    with visiting(site) as client:
        key, origin = {"key": site.lender.keys["admin"]}, {"Origin": "https://example.org"}
        assert client.post("/sign-in", data=key, headers=origin).status_code == 403
        assert not client.cookies


@pytest.mark.parametrize("path", ["/watchlist?segment=early&region=a%26b", page_of("a/+/#")])
def test_signing_in_returns_to_the_page_that_was_asked_for(site, path):
    with visiting(site) as client:
        door = client.get(path).headers["location"]
        key = {"key": f" {site.lender.keys['officer']}\n"}
        assert client.post(door, data=key, follow_redirects=True).text.count("<h1>") == 1
        arrived = client.post(door, data=key).headers["location"]
        assert client.build_request("GET", arrived).url.path == client.get(path).url.path
        assert arrived.partition("?")[2] == path.partition("?")[2]


def test_signing_in_never_leads_to_another_site(site):
    with visiting(site) as client:
        for target in ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org"]:
            key = {"key": site.lender.keys["officer"]}
            response = client.post("/sign-in", params={"next": target}, data=key)
            assert response.headers["location"] == "/"


def test_a_session_works_at_every_replica_and_ends_at_every_replica(tmp_path, postgres):
    lender = build_lender(
        tmp_path / "home", settings=f'[storage]\ncontrol_url = "{postgres.database()}"'
    )
    with (
        replica(lender) as one,
        replica(lender) as two,
        visiting(one, "officer") as first,
        visiting(two) as second,
    ):
        second.cookies = first.cookies
        decision = {"token": token_of(first), "customer": "steady", "outcome": "approve"}
        made = second.post("/decisions", data=decision).headers["location"]
        assert "Approved" in first.get(made).text

        first.post("/sign-out", data={"token": decision["token"]})
        assert second.get("/").status_code == 303

        first.post("/sign-in", data={"key": lender.keys["officer"]})
        second.cookies = first.cookies
        assert second.get("/").status_code == 200
        keys.revoke_key(lender.store, "officer")
        assert [client.get("/").status_code for client in (first, second)] == [303, 303]
        assert first.post("/sign-in", data={"key": lender.keys["officer"]}).status_code == 401


def test_a_session_expires(site, monkeypatch):
    monkeypatch.setattr(keys, "SESSION_LIFE", timedelta(0))
    session = keys.open_session(site.store, site.lender.keys["officer"])
    with visiting(site) as client:
        assert call(client, "GET /", Cookie=f"{SESSION_COOKIE}={session}").status_code == 303
