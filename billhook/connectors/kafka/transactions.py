"""A transactional producer that is used only until its first doubt."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from kafka import KafkaProducer
from kafka.errors import KafkaError

from billhook.connectors.kafka.cluster import TIMEOUT_S, Cluster
from billhook.connectors.kafka.internals import close_quietly

SLOWEST_BYTES_PER_S = 5 * 2**20
TRANSACTION_TIMEOUT_MS = 60_000

T = TypeVar("T")


class Transactor:
    """Opening one fences every earlier holder of its id, and ends their open transaction."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._cluster = cluster
        self._producer = cluster.producer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            retry_backoff_ms=20,
        )
        self.closed = False
        self._or_close(self._producer.init_transactions)

    def commit(self, work: Callable[[KafkaProducer], T], size: int = 0) -> T:
        """Run `work`, which sends about `size` bytes, in one transaction."""

        def transaction() -> T:
            self._producer.begin_transaction()
            try:
                result = work(self._producer)
            except KafkaError:
                with suppress(KafkaError):  # Left open, it would hold up the topics' readers.
                    self._producer.abort_transaction()
                raise
            self._producer.commit_transaction()
            return result

        return self._or_close(transaction, TIMEOUT_S + size / SLOWEST_BYTES_PER_S)

    def _or_close(self, work: Callable[[], T], timeout_s: float = TIMEOUT_S) -> T:
        try:
            return self._cluster.within_time(work, timeout_s)
        except BaseException:
            # A delayed commit could end this producer's next transaction, so there is no next.
            self.close()
            raise

    def close(self) -> None:
        self.closed = True
        close_quietly(self._producer)
