"""A daemon in the test's own process, behind its real app."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import zstandard
from fastapi.testclient import TestClient

from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.pages import Page
from billhook.connectors.state.sqlite import PAGES
from billhook.daemon.daemon import Daemon
from billhook.daemon.http.app import create_app
from billhook.daemon.ingest.intake import Delivery
from billhook.daemon.settings import load_settings
from tests.faults.oracle import SMALL_MODEL, outcome_of, until


class Client(TestClient):
    def __init__(self, daemon):
        super().__init__(create_app(daemon), base_url="http://127.0.0.1:8000")
        self.daemon = daemon

    def learn(self, records, **options):
        """Post records, wait until the learner is through them, and return the answer."""
        response = self.post("/v1/learn", json=records, **options)
        assert response.status_code == 200, response.text
        self.settle()
        return response.json()

    def label(self, labels, **options):
        """Post to the route for labels, and return what became of each."""
        response = self.post("/v1/label", json=labels, **options)
        assert response.status_code == 200, response.text
        self.settle()
        return [each["outcome"] for each in response.json()["labels"]]

    def feedback(self, tenant="default"):
        """Return the tenant's counts that are not zero."""
        found = self.get("/v1/feedback", params={"tenant": tenant}).json()
        counts = found["late"] | found["labels"] | {e: found[e] for e in ("held", "evicted")}
        return {name: count for name, count in counts.items() if count}

    def stores(self, word):
        return any(word in each.read_bytes() for each in Path(self.daemon.settings.state).iterdir())

    def kept_text(self):
        """Return all that the pages on disk hold, decompressed."""
        with closing(sqlite3.connect(Path(self.daemon.settings.state, PAGES))) as connection:
            pages = [Page.from_bytes(e) for (e,) in connection.execute("SELECT page FROM pages")]
        return b"".join(zstandard.decompress(page.body) for page in pages if page.body)

    def predict(self, records):
        response = self.post("/v1/predict", json=records)
        assert response.status_code == 200, response.text
        self.settle()
        return response.json()

    def report(self, tenant="default"):
        return self.get("/v1/report", params={"tenant": tenant}).json()

    def set_aside(self, payload):
        batch = Delivery(refused=[Letter("kafka:input/0", 5, 0, "a sample", payload)])
        self.daemon.intake.append(self.daemon.intake.route(batch, keep_refused=True))
        self.settle()

    def resend(self):
        answer = self.post("/v1/dead-letters/resend", json={"ids": None}).json()
        self.settle()
        return answer

    def settle(self):
        until(lambda: self.daemon.state.backlog.bytes == 0, explain=self.daemon.problems)

    def learned(self):
        return {each["tenant"]: each["learned"] for each in self.get("/v1/models").json()}

    def outcome(self):
        return outcome_of(self.get("/v1/models").json())


@contextmanager
def running(state, ready=True, **flags):
    with Daemon(load_settings(SMALL_MODEL | {"state": state} | flags)) as daemon:
        if ready:
            until(lambda: not daemon.problems(), 120, daemon.problems)
        yield Client(daemon)
