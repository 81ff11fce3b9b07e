"""Answers the unlabelled records of the input topics, for the prediction topic."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import orjson

from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.kafka.positions import Output
from billhook.connectors.records import Record
from billhook.daemon.ingest.intake import Delivery, Intake
from billhook.daemon.ingest.predictions import predict, row_to_keep
from billhook.daemon.log.rows import NULL_LABELLED, PREDICTED, Row, letter_for, row_of
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards


class Question(NamedTuple):
    record: Record
    place: tuple[str, int, int]
    key: bytes | None
    rows_before: int


class Questions(list[Question]):
    """The unlabelled records of a delivery that await an answer. They are predicted together."""

    def __init__(
        self,
        delivery: Delivery,
        intake: Intake,
        shards: Shards,
        settings: Settings,
        reply_bytes: int,
    ) -> None:
        """`reply_bytes` is the most that the prediction topic takes in a key and a value."""
        self._delivery, self._intake, self._shards = delivery, intake, shards
        self._settings, self._reply_bytes = settings, reply_bytes

    def collect(
        self,
        decoded: Decoded,
        source: str,
        offset: int,
        key: bytes | None,
        headers: Mapping[str, bytes],
    ) -> None:
        """As `Intake.collect`, but hold back the records that ask for a prediction."""
        delivery = self._delivery
        for asks, run in groupby(decoded.records, key=lambda each: _asks(each[1])):
            if asks:
                self.extend(
                    Question(record, (source, offset, item), key, len(delivery.rows))
                    for item, record in run
                )
            else:
                labelled = replace(decoded, records=list(run), rejected=[], skipped=0)
                self._intake.collect(delivery, labelled, source, offset)
        self._intake.collect(delivery, replace(decoded, records=[]), source, offset, headers)

    def answer(self) -> list[Output]:
        """Return the replies, and put the records to keep in their places among the labels."""
        if not self:
            return []
        settings, delivery = self._settings, self._delivery
        asked = Decoded([(number, each.record) for number, each in enumerate(self)])
        answers = predict(self._shards, asked, settings.verdicts)
        outputs, rows = [], list[Row]()
        first = taken = self[0].rows_before
        for number, (record, place, key, rows_before) in enumerate(self):
            answer = answers[number]
            reply = orjson.dumps({"id": record.id, "tenant": record.tenant, **answer})
            if (size := len(reply) + len(key or b"")) > self._reply_bytes:
                reason = f"its reply of {size:,} bytes is more than the prediction topic takes"
                row = row_of(record, place, PREDICTED)
                delivery.refused.append(letter_for(row, reason, settings.layout))
                continue
            outputs.append(Output(settings.prediction_topic, reply, key))
            kind = NULL_LABELLED if record.is_null else PREDICTED
            if kept := row_to_keep(record, place, answer, kind):
                rows += [*delivery.rows[taken:rows_before], kept]
                taken, delivery.kept = rows_before, delivery.kept + 1
        delivery.rows[first:taken] = rows
        self.clear()
        return outputs


def _asks(record: Record) -> bool:
    return record.label is None and bool(record.features)
