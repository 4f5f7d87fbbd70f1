"""What the pages say: with a book, with none, and when they are asked something wrong."""

import html
import re

import pyarrow as pa
import pytest

from shamba_featurestore.imports import import_assignments
from shamba_featurestore.readings import add_readings
from shamba_scoring.keys import create_key
from shamba_stream.enrolment import enrol
from tests.scoring.api.clients import FORM, promote_applicant_model, replica
from tests.scoring.console.visitors import OVERVIEWS, page_of, token_of, visiting
from tests.support.homes import make_store, steady
from tests.support.lender import FARMS, Lender
from tests.support.models import simple_model

PAGES = [*OVERVIEWS, "/decisions", "/audit"]
SCRIPT = '"><script>alert(1)</script>'
BANNER = "Do not judge a real borrower by it."


def words(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def bare_lender(store, clock):
    return Lender(store, clock, {"admin": create_key(store, "admin", "admin")})


@pytest.fixture(scope="module")
def admin(site):
    with visiting(site, "admin") as client:
        yield client


def test_an_empty_home_says_what_to_do_next_and_the_banner_follows_the_model(store, clock):
    with replica(bare_lender(store, clock)) as api, visiting(api, "admin") as client:
        said = {path: words(client.get(path)) for path in PAGES}
        assert "shamba import loans" in said["/"]
        assert "shamba import customers" in said["/customers"]
        assert "shamba enroll" in said["/fleet"]
        assert "shamba train --promote" in said["/models"]
        assert not any("None" in text or BANNER in text for text in said.values())

        for simulated in (True, False):
            simple_model(store, simulated=simulated)
            api.settle()
            assert {BANNER in words(client.get(path)) for path in PAGES} == {simulated}


def test_a_home_of_meters_with_no_loans_or_model_has_a_customer_page(tmp_path, clock):
    store = make_store(tmp_path / "home", '[channels.kwh]\nkind = "amount"\nunit = "kWh"', clock)
    import_assignments(store, pa.table({"device": ["meter"], "customer": ["flat-1"]}))
    add_readings(store, steady("meter", "2026-05-30T00:00+03:00", 63, 60, kwh=0.4))
    enrol(store, "roof", ["meter"])
    with replica(bare_lender(store, clock)) as api, visiting(api, "admin") as client:
        api.settle()
        said = words(client.get(page_of("flat-1")))
        assert all(text in said for text in ["No model", "kwh by hour", "0 to 0.4 kWh", "no loan"])
        assert "Soil" not in said
        assert "No payments yet" in words(client.get("/"))
        assert "roof never" in words(client.get("/fleet?show=gateways"))


@pytest.mark.parametrize("customer", [farm.customer for farm in FARMS])
def test_a_customers_page_gives_the_same_score_as_the_api(site, admin, customer):
    score, said = site.about(customer), words(admin.get(page_of(customer)))
    if score["probability"] is None:
        assert "A score needs 7 days of readings" in said
    else:
        assert f"{score['probability']:.1%} {score['band'].capitalize()} risk" in said
        assert ("risk Stale" in said) == (score["status"] == "stale")
        assert all(reason["text"] in said for reason in score["reasons"])


def test_a_customer_silent_through_the_whole_period_shows_the_last_that_was_heard(admin):
    said = words(admin.get(page_of("silent"), params={"weeks": 4}))
    assert "Pumping 20 d" in said or "Pumping 21 d" in said
    assert "Silent, alone" in said


def test_pages_are_small_and_may_load_nothing_from_elsewhere(admin):
    assets = set()
    for path in [*PAGES, "/sign-in", page_of("locked") + "?weeks=52"]:
        response = admin.get(path)
        assert response.num_bytes_downloaded < 12_000
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in response.headers["content-security-policy"]
        assert not re.search(r'(src|href|action)="(https?:|//)', response.text)
        assets |= set(re.findall(r'"(/static/[^"]+)"', response.text))
    fetched = [admin.get(asset).raise_for_status() for asset in assets]
    assert 0 < sum(response.num_bytes_downloaded for response in fetched) < 12_000
    assert all("immutable" in response.headers["cache-control"] for response in fetched)


def test_following_next_visits_every_customer_once(admin):
    address, seen = "?limit=7", []
    while address:
        text = admin.get(f"/customers{address}").text
        seen += re.findall(r'<a href="(/customers/[^"]+)"', text)
        address = html.unescape("".join(re.findall(r'rel="next" href="([^"]+)"', text)))
    assert sorted(seen) == sorted(page_of(farm.customer) for farm in FARMS)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/customers/nobody", 404, 'There is no customer "nobody"'),
        ("/erase/nobody", 404, 'There is no customer "nobody"'),
        ("/decisions/999", 404, "There is no decision 999"),
        ("/static/nothing.css", 404, "no such file"),
        ("/customers/steady?weeks=0", 422, "weeks"),
        ("/customers/a%00b", 422, "customer"),
        ("/watchlist?segment=everyone", 422, "segment"),
        ("/models?model=absent", 422, 'There is no model "absent"'),
        ("/watchlist?offset=5000", 200, "Previous"),
        ("/?region=Atlantis", 200, "0 customers"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(admin, path, status, message):
    response = admin.get(path)
    assert message in words(response, status)
    assert response.headers["content-type"].startswith("text/html")


def test_whatever_is_typed_comes_back_as_text(admin):
    token = token_of(admin)
    form = {"token": token, "customer": "late", "outcome": "approve", "reason": SCRIPT}
    made = admin.post("/decisions", data=form).headers["location"]
    echoes = [
        admin.post("/decisions", data=form | {"amount": SCRIPT}),
        admin.post(
            f"{made}/appeal", data={"token": token, "reason": SCRIPT}, follow_redirects=True
        ),
        admin.get(page_of(SCRIPT)),
        admin.get("/customers", params={"q": SCRIPT}),
        admin.get("/watchlist", params={"region": SCRIPT}),
        admin.get("/decisions", params={"customer": SCRIPT}),
        admin.get("/models", params={"model": SCRIPT}),
    ]
    for response in echoes:
        assert SCRIPT in words(response, response.status_code)
        assert "<script>" not in response.text


def test_sending_a_form_twice_records_one_decision(admin):
    hidden = re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', admin.get(page_of("steady")).text)
    form = dict(hidden) | {"outcome": "approve"}
    first, second = (admin.post("/decisions", data=form).headers["location"] for _ in range(2))
    assert first == second


def test_whoever_decided_is_not_offered_the_review(site):
    with visiting(site, "colleague") as decider, visiting(site, "officer") as other:
        assert "a colleague must review" in words(decider.get("/decisions/1"))
        assert "Record review" in words(other.get("/decisions/1"))


def test_erasure_takes_the_right_id_and_for_a_debtor_an_admin(site):
    with visiting(site, "officer") as client:
        form = {"token": token_of(client), "confirm": "late"}
        assert "Nothing was erased" in words(client.post("/erase/paid-off", data=form), 422)
        assert "Ask an admin" in words(client.post("/erase/late", data=form), 403)
    assert {"late", "paid-off"} <= set(site.listed("/customers"))


def test_a_decision_on_an_applicant_shows_their_form(lender):
    promote_applicant_model(lender.store)
    with replica(lender) as api, visiting(api, "officer") as client:
        api.post("/decisions", customer="a-1", outcome="decline", reason="No.", application=FORM)
        assert "a-1 (applicant)" in words(client.get("/decisions"))
        assert "county Meru" in words(client.get("/decisions/1"))
        model = api.get("/decisions/1")["basis"]["score"]["model"]
        assert "AUC" in words(client.get("/models", params={"model": model}))
