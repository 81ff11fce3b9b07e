from types import SimpleNamespace

from kafka import TopicPartition
from kafka.errors import NoError, NotCoordinatorError

from billhook.connectors.kafka.positions import Position
from billhook.daemon.ingest.consumer import InputConsumer
from billhook.daemon.settings import Settings
from billhook.errors import Unavailable


def test_the_group_is_told_its_offsets_until_a_commit_succeeds():
    def administer(work):
        if not (answer := answers.pop(0)):
            raise Unavailable("no coordinator yet")
        return answer

    at = TopicPartition("input", 0)
    answers = [None, {at: NotCoordinatorError}, {at: NoError}, "never asked for"]
    cluster, losses = SimpleNamespace(administer=administer), SimpleNamespace(tolerate=None)
    source = InputConsumer(Settings(), cluster, None, None, None, None, losses)
    source._logged = {at: Position("id", 7)}
    for _ in range(5):
        source._tell_group()
    assert answers == ["never asked for"]
