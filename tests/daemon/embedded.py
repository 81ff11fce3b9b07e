"""A daemon in the test's own process, behind its real app."""

from contextlib import contextmanager

from fastapi.testclient import TestClient

from billhook.connectors.state.dead_letters import Letter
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
