"""People at the console: with a bare HTTP client, or with Chromium."""

import re
from contextlib import contextmanager
from urllib.parse import quote

import httpx
from playwright.sync_api import expect

from tests.support.service import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
OVERVIEWS = ["/", "/watchlist", "/customers", "/fleet", "/fleet?show=gateways", "/models"]


def page_of(customer):
    return f"/customers/{quote(customer, safe='')}"


def url_of(api):
    return str(api.client.base_url).rstrip("/")


def decide_and_appeal(api):
    api.post("/decisions", "colleague", customer="fading", outcome="decline", reason="Too dry.")
    api.post("/decisions/1/appeal", "colleague", reason="The plot was fallow.")
    api.post("/decisions", "colleague", customer="steady", outcome="approve")


@contextmanager
def visiting(api, role=None):
    """Give a client that asks for pages, signed in if a role is named."""
    options = {"headers": {"Accept": "text/html"}, "timeout": PATIENCE_S, "trust_env": False}
    # Plain HTTP has no use for certificates, and loading them is slow.
    with httpx.Client(base_url=url_of(api), verify=False, **options) as client:
        if role:
            assert client.post("/sign-in", data={"key": api.lender.keys[role]}).status_code == 303
        yield client


def token_of(client):
    return re.search(r'name="token" value="(\w+)"', client.get("/models").text)[1]


class Tabs:
    """Each page has a browser profile of its own."""

    def __init__(self, browser):
        self._browser, self._contexts = browser, []
        self.faults = []

    def open(self, url, key=None, viewport=DESKTOP, **options):
        """Give a page, signed in by the link that the demo prints if there is a key."""
        context = self._browser.new_context(base_url=url, viewport=viewport, **options)
        self._contexts.append(context)
        context.set_default_timeout(PATIENCE_S * 1000)
        page = context.new_page()
        page.on("pageerror", self.faults.append)
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("console", self._note)
        if key:
            page.goto(f"/sign-in#{key}", wait_until="commit")
            page.wait_for_url("/")
        return page

    def close(self):
        for context in self._contexts:
            context.close()

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)


def wait_until_live(page):
    expect(page.locator("#live")).to_have_text("Live")


def look_up(page, query):
    """Search for one customer, and open their page."""
    page.get_by_label("Find a customer").fill(query)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.locator("#list tbody a[href^='/customers/']").click()
    page.wait_for_url("/customers/*")
