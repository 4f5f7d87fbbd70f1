"""What only a browser can show: links, layout, live updates, hostile text and other sites."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
from playwright.sync_api import expect

from shamba_featurestore.imports import import_payments
from shamba_scoring import keys
from tests.scoring.api.clients import replica
from tests.scoring.console.visitors import OVERVIEWS, PHONE, page_of, url_of, wait_until_live
from tests.support.lender import HOSTILE, LOANS

_FLAWS = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const name = (e) => e.ariaLabel || e.labels?.[0]?.textContent
        || (e.matches("a, button") && e.textContent.trim());
    const ids = all("[id]").map((e) => e.id);
    return [
        ...all("a, button, select, textarea, input:not([type=hidden]), svg[role=img]")
            .filter((e) => !name(e)).map((e) => `no name: ${e.outerHTML}`),
        ...ids.filter((id, n) => ids.indexOf(id) < n).map((id) => `repeated id: ${id}`),
        all("h1").length !== 1 && "not one main heading",
        document.documentElement.scrollWidth > innerWidth && "scrolls sideways",
    ].filter(Boolean);
}"""


def pay(lender, customer, amount):
    row = {"receipt": f"r-{amount}", "loan": LOANS[customer], "paid_at": lender.clock.now}
    import_payments(lender.store, pa.Table.from_pylist([row | {"amount": amount}]))


def test_the_demos_link_signs_in_and_its_key_stays_out_of_every_address(site, tabs):
    key, page, asked = site.lender.keys["admin"], tabs.open(url_of(site)), []
    page.on("request", lambda request: asked.append(request))
    page.goto(f"/sign-in#{key}", wait_until="commit")

    expect(page.get_by_role("heading", level=1)).to_have_text("Portfolio")
    wait_until_live(page)
    assert page.url == f"{url_of(site)}/"
    assert all(request.url.startswith(url_of(site)) for request in asked)
    assert not any(key in f"{request.url} {request.headers}" for request in asked)
    assert key not in str(page.context.storage_state())
    assert page.evaluate("document.cookie") == ""
    page.go_back()
    assert key not in page.url


def test_a_link_with_a_bad_key_says_so_and_forgets_it(site, tabs):
    page = tabs.open(url_of(site))
    page.goto("/sign-in#shamba_wrong", wait_until="commit")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    assert "wrong" not in page.url


def test_every_page_fits_a_phone_and_names_its_controls(site, tabs):
    page = tabs.open(url_of(site), site.lender.keys["admin"], PHONE)
    others = ["/decisions", "/decisions/1", "/audit", "/erase/late", "/sign-in", "/nowhere"]
    for path in [*OVERVIEWS, *others, page_of("locked"), page_of(HOSTILE[0])]:
        page.goto(path)
        assert page.evaluate(_FLAWS) == [], path


def test_hostile_ids_and_names_stay_text_and_lead_to_their_own_page(site, tabs):
    page = tabs.open(url_of(site), site.lender.keys["officer"])
    for text in HOSTILE:
        page.goto("/customers")
        page.get_by_role("link", name=text, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(text)
        expect(page).to_have_title(f"{text} · Shamba")
        assert page.locator("script:not([src])").count() == 0


def test_a_form_on_another_site_changes_nothing_even_with_the_right_token(site, tabs, tmp_path):
    page = tabs.open(url_of(site), site.lender.keys["officer"])
    token, before = page.locator("[name=token]").input_value(), site.get("/decisions")["total"]
    (tmp_path / "index.html").write_text(
        f'<form method="post" action="{url_of(site)}/decisions">'
        f'<input name="token" value="{token}"><input name="customer" value="steady">'
        '<button name="outcome" value="approve">Claim your prize</button></form>'
    )
    # Another port of the same host, so that the browser does send the session's cookie.
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    page.get_by_role("button").click()

    expect(page.get_by_role("alert")).to_contain_text("came from another site")
    assert site.get("/decisions")["total"] == before


def test_an_officer_can_decide_without_javascript(site, tabs):
    page = tabs.open(url_of(site), java_script_enabled=False)
    page.goto(page_of("rained-on"))
    page.get_by_label("Your key").fill(site.lender.keys["officer"])
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Record decision").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Approved KES")


def test_a_page_follows_changes_keeps_what_was_typed_and_empties_on_revocation(lender, tabs):
    with replica(lender) as api:
        page = tabs.open(url_of(api), lender.keys["officer"])
        page.goto(page_of("late"))
        wait_until_live(page)
        page.get_by_label("Reason").fill("Half a thought")
        page.get_by_text("Latest payments").click()

        pay(lender, "late", 777)
        expect(page.locator("#payments tbody tr").first).to_contain_text("777")
        expect(page.locator("#payments table")).to_be_visible()
        expect(page.get_by_label("Reason")).to_have_value("Half a thought")

        page.get_by_role("button", name="Live").click()
        expect(page.locator("#live")).to_have_text("Paused")
        pay(lender, "late", 888)
        api.settle()
        expect(page.locator("#summary")).not_to_contain_text("888")
        page.get_by_role("button", name="Paused").click()
        expect(page.locator("#payments")).to_contain_text("888")

        keys.revoke_key(lender.store, "officer")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
