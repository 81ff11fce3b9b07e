"""Copies dead letters to a topic. After a crash one may be sent twice, under the same key."""

from kafka import KafkaProducer

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.topics import create_topics
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.worker import Worker
from billhook.daemon.shards.shards import Shards

BATCH_LETTERS = 1_000
VALUE_BYTES = 900 * 1024
"""Kafka's default limit on a message is 1 MiB. The daemon keeps what is cut off here."""


class Forwarder:
    def __init__(self, cluster: Cluster, topic: str, shards: Shards) -> None:
        self.worker = Worker("dead letters", self._session)
        self._cluster, self._topic, self._shards = cluster, topic, shards

    def _session(self) -> None:
        create_topics(self._cluster, {self._topic: {}})
        producer = self._cluster.producer()
        try:
            while self._forward(producer) or not self.worker.stopping.wait(0.2):
                self.worker.report(None)
            self._forward(producer)
        finally:
            close_quietly(producer)

    def _forward(self, producer: KafkaProducer) -> bool:
        """Return whether there may be more to send."""
        more = False
        for shard in self._shards.all():
            if self._shards.owns(shard.index) and (letters := shard.letters.unsent(BATCH_LETTERS)):
                self._send(producer, letters)
                shard.letters.mark_sent(letters)
                more |= len(letters) == BATCH_LETTERS
        return more and not self.worker.stopping.is_set()

    def _send(self, producer: KafkaProducer, letters: list[Letter]) -> None:
        def send_all() -> None:
            for sent in [producer.send(self._topic, **_message(letter)) for letter in letters]:
                sent.get()

        self._cluster.within_time(send_all)


def _message(letter: Letter) -> dict[str, object]:
    facts = {
        "source": letter.source,
        "offset": "" if letter.offset is None else letter.offset,
        "item": letter.item,
        "reason": letter.reason,
        "rebuilt": str(letter.rebuilt).lower(),
        "size": len(letter.payload),
    }
    headers = [(f"billhook.{name}", str(value).encode()) for name, value in facts.items()]
    headers += letter.headers.items()
    return {"key": letter.id.encode(), "value": letter.payload[:VALUE_BYTES], "headers": headers}
