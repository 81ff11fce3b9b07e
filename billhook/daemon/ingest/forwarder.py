"""Copies dead letters to a topic. After a crash one may be sent twice, under the same key."""

from functools import partial

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.creation import open_output
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Output
from billhook.connectors.kafka.producer import Producer
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.worker import Worker
from billhook.daemon.shards.shards import Shards

BATCH_LETTERS = 1_000
HEADER_FRAMING_BYTES = 10
VALUE_BYTES = 900 * 1024
"""Or less, if the topic's limit leaves no more. The daemon keeps what is cut off here."""


class Forwarder:
    def __init__(self, cluster: Cluster, topic: str, shards: Shards) -> None:
        self.worker = Worker("dead letters", self._session)
        self._cluster, self._topic, self._shards = cluster, topic, shards

    def _session(self) -> None:
        limit = open_output(self._cluster, self._topic)
        producer = self._cluster.producer()
        try:
            while self._forward(producer, limit) or not self.worker.stopping.wait(0.2):
                self.worker.report(None)
            self._forward(producer, limit)
        finally:
            close_quietly(producer)

    def _forward(self, producer: Producer, limit: int) -> bool:
        """Return whether there may be more to send."""
        more = False
        for shard in self._shards.all():
            if self._shards.owns(shard.index) and (letters := shard.letters.unsent(BATCH_LETTERS)):
                copies = [_copy_of(letter, self._topic, limit) for letter in letters]
                self._cluster.within_time(partial(producer.send_all, copies), producer)
                shard.letters.mark_sent(letters)
                more |= len(letters) == BATCH_LETTERS
        return more and not self.worker.stopping.is_set()


def _copy_of(letter: Letter, topic: str, limit: int) -> Output:
    """Return a message of at most `limit` bytes. A header that does not fit is left out."""
    facts = {
        "source": letter.source,
        "offset": "" if letter.offset is None else letter.offset,
        "item": letter.item,
        "reason": letter.reason,
        "rebuilt": str(letter.rebuilt).lower(),
        "size": len(letter.payload),
    }
    wanted = {f"billhook.{name}": str(value).encode() for name, value in facts.items()}
    key, headers = letter.id.encode(), []
    room = limit - len(key)
    for name, value in (*wanted.items(), *letter.headers.items()):
        if (size := len(name) + len(value) + HEADER_FRAMING_BYTES) <= room:
            headers.append((name, value))
            room -= size
    return Output(topic, letter.payload[: min(room, VALUE_BYTES)], key, headers)
