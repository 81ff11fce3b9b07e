"""A transactional producer that is used only until its first doubt."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka.errors import KafkaError

from billhook.connectors.kafka.access import CODECS
from billhook.connectors.kafka.cluster import Cluster, NeedsNewProducer
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.producer import Producer
from billhook.errors import Unavailable

TRANSACTION_TIMEOUT_MS = 60_000
RENEWALS = len(CODECS)
"""In one commit: one for an id that has expired, and one for each codec that can be refused."""

Commit = Callable[[Callable[[Producer], Any]], Any]


class Transactor:
    """Opening one fences every earlier holder of its id, and ends their open transaction.

    It opens itself again if the broker asks for that. Another daemon may have held the id in
    between, so `on_renewed` is then given a way to commit, and raises if that matters.
    """

    def __init__(
        self,
        cluster: Cluster,
        transactional_id: str,
        on_renewed: Callable[[Commit], None] = lambda commit: None,
        timeout_ms: int = TRANSACTION_TIMEOUT_MS,
    ) -> None:
        self._cluster, self._id, self._on_renewed = cluster, transactional_id, on_renewed
        self.timeout_ms = timeout_ms
        self._open()

    def _open(self) -> None:
        self._producer = self._cluster.producer(
            transactional_id=self._id,
            transaction_timeout_ms=self.timeout_ms,
            retry_backoff_ms=20,
        )
        self.closed = False
        self._or_close(self._producer.init_transactions)

    def commit[T](self, work: Callable[[Producer], T]) -> T:
        """Run `work` in one transaction. It must wait until all that it sends is confirmed."""
        for _ in range(RENEWALS):
            with suppress(NeedsNewProducer):
                return self._commit(work)
            self._open()
            self._on_renewed(self._commit)
        return self._commit(work)

    def _commit[T](self, work: Callable[[Producer], T]) -> T:
        producer, is_sent = self._producer, False

        def transaction() -> T:
            nonlocal is_sent
            producer.begin_transaction()
            try:
                result = work(producer)
            except KafkaError:
                with suppress(KafkaError):  # Left open, it would hold up the topics' readers.
                    producer.abort_transaction()
                raise
            is_sent = True
            producer.commit_transaction()
            return result

        try:
            return self._or_close(transaction)
        except NeedsNewProducer as error:
            # Once the commit has been asked for it may have happened, so it is not tried again.
            raise Unavailable(str(error)) if is_sent else error from None

    def _or_close[T](self, work: Callable[[], T]) -> T:
        try:
            return self._cluster.within_time(work, self._producer)
        except BaseException:
            # A delayed commit could end this producer's next transaction, so there is no next.
            self.close()
            raise

    def close(self) -> None:
        self.closed = True
        close_quietly(self._producer)
