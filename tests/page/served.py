"""A daemon in the test's own process, on a real port, and the steps that many tests take."""

import threading
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlencode

import uvicorn
from playwright.sync_api import expect

from billhook.daemon.shards.applier import Applier
from tests.broker import free_ports
from tests.daemon.embedded import running
from tests.faults.oracle import until


@contextmanager
def serving(folder, **flags):
    """Yield a `Client` that also has a `url`."""
    [port] = free_ports(1)
    with running(folder, **{"checkpoint_interval_s": 0.3} | flags) as client:
        config = uvicorn.Config(client.app, port=port, log_config=None, ws="none", loop="asyncio")
        server, client.url = uvicorn.Server(config), f"http://127.0.0.1:{port}"
        (thread := threading.Thread(target=server.run, daemon=True)).start()
        until(lambda: server.started)
        try:
            yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def stalled():
    """Hold up the learners, as a long backlog would. Requests give up waiting for them sooner."""
    free, apply = threading.Event(), Applier.apply

    def apply_later(applier, stretch):
        if stretch.entries:
            free.wait()
        return apply(applier, stretch)

    with (
        patch.object(Applier, "apply", apply_later),
        patch("billhook.daemon.operations.WAIT_S", 0.1),
        patch("billhook.daemon.ingest.uploads.RECEIPT_S", 0.1),
    ):
        try:
            yield
        finally:
            free.set()


def teach(daemon, tenant, records):
    daemon.learn([each | {"tenant": tenant} for each in records])


def visit(page, daemon, tenant):
    page.goto(f"{daemon.url}/#{urlencode({'tenant': tenant})}")
    expect(page.locator("#tenant:visible")).to_have_js_property("textContent", tenant)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def check(page, text, expected="Read as"):
    page.get_by_label("Message").fill(text)
    button(page, "Check").click()
    expect(page.locator("#verdict")).to_contain_text(expected)


def expect_health(page, title):
    expect(page.locator("#health-title")).to_have_text(title)
