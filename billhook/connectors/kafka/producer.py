"""A producer that shows its progress, so that only silence is taken for a failure."""

from collections.abc import Iterable
from typing import Any

from kafka import KafkaProducer

from billhook.connectors.kafka.positions import Output

BATCH_BYTES = 256 * 1024
"""At the usual 16 KiB, each large reply would be a request of its own."""


class Producer(KafkaProducer):
    def __init__(self, **options: Any) -> None:
        self.sent = self.answered = 0
        super().__init__(**options, batch_size=BATCH_BYTES)

    def send(self, *arguments: Any, **options: Any) -> Any:
        future = super().send(*arguments, **options)
        self.sent += 1
        future.add_both(self._count_answer)
        return future

    def _count_answer(self, outcome: object) -> None:
        self.answered += 1

    def send_all(self, outputs: Iterable[Output]) -> None:
        """Return once the broker has confirmed them all."""
        for sent in [self.send(*each) for each in outputs]:
            sent.get()
