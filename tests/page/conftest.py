import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.served import serving
from tests.programs import needs

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("google-chrome") or needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content policy blocked."""
    faults = []
    with browser.new_page(has_touch=True) as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        yield page
        page.unroute_all(behavior="ignoreErrors")
    assert not faults


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One daemon for a module, whose tests each use tenants of their own."""
    with serving(tmp_path_factory.mktemp("served")) as daemon:
        yield daemon


@pytest.fixture
def empty(tmp_path):
    with serving(tmp_path) as daemon:
        yield daemon
