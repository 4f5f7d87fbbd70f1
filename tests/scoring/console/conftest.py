import shutil

import pytest

from tests.scoring.api.clients import replica
from tests.scoring.console.visitors import Tabs, decide_and_appeal

_OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def site(lender_template, tmp_path_factory):
    """A server for tests that leave the book as it is. Decision 1 is appealed, and 2 is not."""
    with replica(lender_template.copy(tmp_path_factory.mktemp("site") / "home")) as api:
        decide_and_appeal(api)
        yield api


# Not for the session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (path := next(found, None)):
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@pytest.fixture
def tabs(chromium):
    """Opens pages. A script error, a pop-up or a breach of the policy in any fails the test."""
    opened = Tabs(chromium)
    yield opened
    opened.close()
    assert not opened.faults
