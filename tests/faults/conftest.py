import pytest

from tests.faults.harness import unique


@pytest.fixture
def topic(broker):
    return broker.create_topic(unique("input"), 3)


@pytest.fixture(params=["folder", pytest.param("kafka", marks=pytest.mark.chaos)])
def reader(request, fleet, broker, topic):
    """A daemon that will read `topic`, with each kind of state. It is not yet started."""
    state = {"state": "kafka"} if request.param == "kafka" else {}
    return fleet.one(kafka=broker.address, topic=topic, **state)
