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
from billhook.daemon.log.rows import NULL_LABELLED, PREDICTED, Row
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards


class Question(NamedTuple):
    record: Record
    place: tuple[str, int, int]
    key: bytes | None
    rows_before: int


class Questions(list[Question]):
    """The unlabelled records that came with one delivery. They are predicted together."""

    def __init__(self, delivery: Delivery, intake: Intake) -> None:
        self._delivery, self._intake = delivery, intake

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
        self._intake.collect(
            delivery, Decoded([], decoded.rejected, decoded.skipped), source, offset, headers
        )

    def answer(self, shards: Shards, settings: Settings) -> list[Output]:
        """Return the replies, and put the records to keep in their places among the labels."""
        asked = Decoded([(number, each.record) for number, each in enumerate(self)])
        answers, delivery = predict(shards, asked, settings.verdicts), self._delivery
        outputs, rows, taken = [], list[Row](), 0
        for number, (record, place, key, rows_before) in enumerate(self):
            answer = answers[number]
            reply = {"id": record.id, "tenant": record.tenant, **answer}
            outputs.append(Output(settings.prediction_topic, orjson.dumps(reply), key))
            kind = NULL_LABELLED if record.is_null else PREDICTED
            if row := row_to_keep(record, place, answer, kind):
                rows += [*delivery.rows[taken:rows_before], row]
                taken, delivery.kept = rows_before, delivery.kept + 1
        delivery.rows = rows + delivery.rows[taken:]
        return outputs


def _asks(record: Record) -> bool:
    return record.label is None and bool(record.features)
