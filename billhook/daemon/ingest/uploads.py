"""Logs a request's labels, all or none, though only one part of it is ever parsed at a time."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty

from billhook.connectors.formats.decoder import Decoded, Decoder, Envelope
from billhook.connectors.formats.parts import Part
from billhook.connectors.records import Record
from billhook.connectors.state.receipts import Receipts
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.ingest.intake import Delivery, Full, Intake
from billhook.daemon.log.entries import ENTRY_ROWS, Routed, token_of
from billhook.daemon.log.rows import ID, ITEM, LABEL, LABEL_ONLY
from billhook.daemon.metrics import Metrics

DECODERS = 2
"""More threads would only queue for the interpreter, and predictions behind them."""
RECEIPT_S = 5.0
"""How long a request waits to hear more of its labels, behind a backlog."""


@dataclass
class Uploaded:
    """What became of a request's records, each by its place in the request."""

    accepted: int = 0
    rejected: dict[int, str] = field(default_factory=dict)
    ids: dict[int, str | None] = field(default_factory=dict)
    """Of the records whose outcomes were waited for."""
    outcomes: dict[int, Outcome] = field(default_factory=dict)


class Uploads:
    def __init__(
        self, intake: Intake, decoder: Decoder, receipts: Receipts, metrics: Metrics
    ) -> None:
        self._intake, self._decoder, self._receipts = intake, decoder, receipts
        self._metrics, self._decoding = metrics, threading.Semaphore(DECODERS)

    def log(
        self,
        body: bytes,
        kind: str,
        envelope: Envelope | None = None,
        idempotency_key: str = "",
        source: str = "http",
        wait: bool = False,
    ) -> Uploaded:
        """Return once the records are durable, or raise `Full` or `Unavailable`.

        With `wait`, also wait a little for the learners to say what became of each.
        """
        if not self._intake.has_room(1):  # Refuse before paying to decode.
            raise Full
        token = _token(idempotency_key, body, envelope)

        def deliveries() -> Iterator[tuple[Delivery, bytes]]:
            for part in self._decoder.parts(body, envelope, ENTRY_ROWS):
                with self._decoding:
                    delivery = self._read(part, kind, envelope, source)
                yield delivery, _token_for(part, token)

        return self._log(deliveries(), wait)

    def log_record(self, record: Record, source: str) -> Uploaded:
        """As `log` with `wait`, for one labelled record that has been read already."""
        delivery = Delivery()
        self._intake.collect(delivery, Decoded([(0, record)]), source, None)
        return self._log([(delivery, b"")], wait=True)

    def _log(self, deliveries: Iterable[tuple[Delivery, bytes]], wait: bool) -> Uploaded:
        result, routed, counts = Uploaded(), list[Routed](), Counter[str]()
        refused: list[tuple[str, str]] = []
        with self._receipts.expecting() as (name, receipts), suppress(Empty):
            for delivery, token in deliveries:
                # Only the learner knows if a null label's record has a label to withdraw.
                is_awaited = wait or any(row[LABEL] is None for row in delivery.rows)
                result.ids |= {row[ITEM]: row[ID] for row in delivery.rows} if is_awaited else {}
                result.rejected |= {letter.item: letter.reason for letter in delivery.refused}
                counts.update(delivery.counts())
                refused += delivery.reasons()
                routed += self._intake.route(
                    delivery, token, keep_refused=False, receipt=name * is_awaited
                )
            self._intake.commit_entries(routed)
            self._metrics.count_all(counts)
            self._intake.refusals.note(refused)
            result.accepted = counts["accepted"]
            while len(result.outcomes) < len(result.ids):
                outcomes, set_aside = receipts.get(timeout=RECEIPT_S)
                result.outcomes |= {item: Outcome(outcome) for item, outcome in outcomes}
                result.rejected.update(set_aside)
                result.accepted -= len(set_aside)
        return result

    def _read(self, part: Part, kind: str, envelope: Envelope | None, source: str) -> Delivery:
        delivery, intake = Delivery(), self._intake
        may_be_plain = kind != LABEL_ONLY and envelope is None
        if may_be_plain and intake.collect_plain_part(delivery, part, source, None):
            return delivery
        decoded = self._decoder.decode_part(part, envelope)
        if kind == LABEL_ONLY and envelope and envelope.get("label") == "":  # A query has no null.
            decoded.records = [(at, each._replace(is_null=True)) for at, each in decoded.records]
        intake.collect(delivery, decoded, source, None, kind=kind)
        return delivery


def _token(idempotency_key: str, body: bytes, envelope: Envelope | None) -> bytes:
    key = idempotency_key if envelope is None else repr((idempotency_key, envelope))
    return token_of(key.encode(), body) if idempotency_key else b""


def _token_for(part: Part, token: bytes) -> bytes:
    """An entry's token goes by its block of `ENTRY_ROWS` places, which two parts may share."""
    return token_of(token, b"%d" % part.first) if token and part.first % ENTRY_ROWS else token
