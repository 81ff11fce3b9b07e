"""Fixtures for every test package."""

import os

import pytest
from xdist.scheduler import LoadFileScheduling

from tests.broker import Broker, missing_tools
from tests.faults.harness import Fleet


@pytest.fixture(scope="session")
def kafka_tools():
    """Ask for this before starting a `Broker` of your own."""
    if missing := missing_tools():
        message = f"the Kafka tests need Java 25 and Maven; not found: {', '.join(missing)}"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(message, pytrace=False)
        pytest.skip(message)


@pytest.fixture(scope="session")
def broker(kafka_tools, tmp_path_factory):
    """One real broker for the whole run. Give each test its own topics, and never kill it."""
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka_tools" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)


class ByFile(LoadFileScheduling):
    """The tests of deployment go to one worker, since they share a wheel that is slow to build."""

    def _split_scope(self, nodeid):
        return "deploy" if nodeid.startswith("tests/deploy/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log)
