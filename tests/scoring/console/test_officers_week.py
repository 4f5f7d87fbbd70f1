"""A lending officer's week, in Chromium, against a real `shamba up`."""

import csv
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from playwright.sync_api import expect

from shamba_featurestore.readings import add_readings
from tests.featurestore.book.test_payments import LOANS, ROWS, statement
from tests.scoring.api.clients import in_process
from tests.scoring.console.visitors import PHONE, look_up, wait_until_live
from tests.support.homes import steady
from tests.support.lender import DEVICES, FARMS, build_lender, readings_of
from tests.support.service import Service, eventually

MARCH = datetime(2026, 3, 31, 12, tzinfo=UTC)
APRIL = MARCH + timedelta(days=1)


@pytest.fixture
def office(chromium, tmp_path):
    """The service in April, and its keys. In March a colleague declined the customer `fading`."""
    lender = build_lender(tmp_path / "home", now=MARCH)
    with in_process(lender) as api:
        api.post("/decisions", "colleague", customer="fading", outcome="decline", reason="Too dry.")
    lender.clock.now = APRIL
    since = pa.concat_tables(readings_of(lender.store, farm, APRIL.date()) for farm in FARMS)
    add_readings(lender.store, since.filter((pc.field("t") > MARCH) & (pc.field("t") <= APRIL)))
    lender.catch_up()
    clock = f"starts_at = {APRIL.isoformat()}\nstarted = {datetime.now(UTC).isoformat()}"
    (lender.store.home / "shamba.toml").write_text(f"[clock]\n{clock}")
    with Service(lender.store.home) as service:
        yield service, lender.keys


def test_the_officers_week(office, tabs, shamba, tmp_path):
    service, keys = office
    page = tabs.open(service.url, keys["officer"])

    import_and_reconcile(page, shamba, tmp_path / "in.csv")
    see_the_portfolio_by_cohort_and_county(page)
    get_todays_calls(page)
    look_up_a_caller_and_tell_four_idle_pumps_apart(tabs.open(service.url, keys["officer"], PHONE))
    ask_why_a_score_moved(page, service.store)
    approve_a_top_up_against_the_advice(page)
    answer_an_appeal_about_march(page)
    erase_a_customer(page, service, keys["officer"])

    log = service.get("/v1/audit?actor=officer", keys["admin"]).json()["items"]
    deeds = [entry["action"] for entry in reversed(log) if entry["action"] != "sign_in"]
    assert deeds == ["export", "decide", "appeal", "review", "erase"]


def import_and_reconcile(page, shamba, file):
    wait_until_live(page)
    expect(page.locator("#figures")).to_contain_text("18 open loans")
    for kind, text in [
        ("customers", "customer,name,county\namina,Amina Juma,Embu\nbaraka,Baraka Said,Embu"),
        ("loans", LOANS),
        ("payments", statement(ROWS[2:])),
        ("payments", statement(ROWS[:4])),
    ]:
        file.write_text(text)
        shamba("import", kind, file)
    shamba("book", "resolve", "RC", "--loan", "L-1")
    total = shamba("book", "reconcile", "--from", "2026-02-01", "--json").json[-1]
    assert total["held"] == 0

    expect(page.locator("#figures")).to_contain_text("21 open loans")
    look_up(page, "L-1")
    expect(page.locator("#loans tbody tr").first).to_contain_text("1,750.25")


def see_the_portfolio_by_cohort_and_county(page):
    page.get_by_role("link", name="Portfolio").click()
    page.locator("#by-region").get_by_role("link", name="Embu").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Portfolio: Embu")
    expect(page.locator("#by-cohort tbody th")).to_have_text(["Mar 2026", "Jan 2026"])
    # 36,000 twice, less the 1,750.25 paid.
    expect(page.locator("#by-cohort tbody tr").last).to_contain_text("70.2k")


def get_todays_calls(page):
    page.get_by_role("link", name="Watch list", exact=True).click()
    page.wait_for_url("/watchlist")
    shown = page.locator("#list tbody th > a").all_inner_texts()
    with page.expect_download() as download:
        page.get_by_role("link", name="Today's 50 calls").click()
    calls = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))

    assert "limit=50" in download.value.url
    assert [call["name"] for call in calls] == ["'=1+1" if n == "=1+1" else n for n in shown]
    at_risk = [Decimal(call["money_at_risk"]) for call in calls]
    assert at_risk == sorted(at_risk, reverse=True)
    assert (calls[0]["customer"], calls[0]["days_past_due"]) == ("fading", "0")


def look_up_a_caller_and_tell_four_idle_pumps_apart(phone):
    for query, name, condition in [
        ("0000 710 004", "Grace Mutua", "Rain"),
        ("kiprop", "John Kiprop", "Fault"),
        (DEVICES["outage-1"], "Turkana Farmer 1", "Network outage"),
        ("mary ach", "Mary Achieng", "Locked out"),
    ]:
        look_up(phone, query)
        expect(phone.get_by_role("heading", level=1)).to_have_text(name)
        expect(phone.locator(".condition b")).to_have_text(condition)
        phone.get_by_text("These weeks as a table").click()
        expect(phone.locator("#spells tbody tr").first).to_contain_text(condition)
    expect(phone.locator("rect.lock-out")).to_be_visible()


def ask_why_a_score_moved(page, store):
    look_up(page, "wanjiku")
    wait_until_live(page)
    before = page.locator(".headline .figure").inner_text()
    for day in range(20, 30):
        dry = steady(
            DEVICES["steady"], store.calendar.start_of(date(2026, 3, day)), 24, 60, flow_lpm=0.0
        )
        add_readings(store, dry, correct=True)

    expect(page.locator("#move li").first).to_contain_text("Late data")
    expect(page.locator("#move li").first).to_contain_text("+")
    expect(page.locator(".headline .figure")).not_to_have_text(before)
    expect(page.locator("#reasons")).to_contain_text("The amount of pumping")


def approve_a_top_up_against_the_advice(page):
    look_up(page, "amina hassan")
    expect(page.locator("#decide")).to_contain_text("Advice: decline")
    page.get_by_label("Approve").check()
    page.get_by_label("Amount").fill("8000")
    page.get_by_role("button", name="Record decision").click()
    expect(page.get_by_role("alert")).to_contain_text("This overrides the advice")

    page.get_by_label("go against the advice").fill("I saw the new seedlings.")
    page.get_by_role("button", name="Record decision").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Approved KES 8,000 Override")
    expect(page.locator("#record")).to_contain_text("I saw the new seedlings.")


def answer_an_appeal_about_march(page):
    page.get_by_role("link", name="Amina Hassan").click()
    page.locator("#decisions li", has_text="31 Mar 2026").get_by_role("link").click()
    expect(page.locator("#basis")).to_contain_text("up to 30 Mar 2026")
    frozen = page.locator("#basis").inner_text()
    page.get_by_label("their grounds").fill("The plot was fallow for a month.")
    page.get_by_role("button", name="Lodge appeal").click()

    page.get_by_role("radio", name="Overturn").check()
    page.get_by_label("the amount to lend").fill("5000")
    page.get_by_label("Reason").fill("A visit bore her out.")
    page.get_by_role("button", name="Record review").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Approved KES 5,000 Overturned")
    assert page.locator("#basis").inner_text() == frozen


def erase_a_customer(page, service, key):
    look_up(page, "omondi")
    page.get_by_role("link", name="Erase this customer").click()
    page.get_by_label("Type their id").fill("paid-off")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Erased")

    page.goto("/customers?q=omondi")
    expect(page.get_by_text("Nobody matches")).to_be_visible()
    eventually(lambda: service.get("/v1/customers/paid-off/score", key).status_code == 404)
