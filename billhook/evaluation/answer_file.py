"""The CSV file of `evaluate --scores`: each record's label, answer and probabilities."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

from billhook.core.data.labels import Label, label_key
from billhook.evaluation.blocks import Block
from billhook.evaluation.protocol import Answered

COLUMNS = ["record", "tenant", "id", "label", "sample_weight", "scored", "answer"]
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]+$)")


class AnswerSpool:
    """Rows wait in a temporary file, because the header must name classes that are yet to come."""

    def __init__(self, spool: IO[str], first_scored: int) -> None:
        self._spool, self._writer, self._first_scored = spool, csv.writer(spool), first_scored
        self._classes: dict[str, tuple[int, Label]] = {}

    def add(self, batch: Sequence[Answered]) -> None:
        rows = (row for each in batch for row in self._rows(each))
        self._writer.writerows(sorted(rows))

    def _rows(self, answered: Answered) -> Iterator[list[Any]]:
        tenant, positions, block, answers = answered
        columns = list(map(self._column, answers.classes))
        for label in block.labels:
            self._column(label)
        names = [*(_as_text(self._classes[label_key(e)][1]) for e in answers.classes), ""]
        for position, about, place, p in zip(
            positions.tolist(), _facts(block), answers.chosen(), answers.probabilities, strict=True
        ):
            chances = [0.0] * len(self._classes)
            for column, chance in zip(columns, p.tolist(), strict=True):
                chances[column] = chance
            is_scored = int(position >= self._first_scored)
            yield [position + 1, _as_text(tenant), *about, is_scored, names[place], *chances]

    def _column(self, label: Label) -> int:
        return self._classes.setdefault(label_key(label), (len(self._classes), label))[0]

    def write(self, file: IO[str]) -> None:
        classes, writer = [each for _, each in sorted(self._classes.items())], csv.writer(file)
        writer.writerow([*COLUMNS, *(f"p_{label}" for _, label in classes)])
        self._spool.seek(0)
        for row in csv.reader(self._spool):
            chances = row[len(COLUMNS) :] + ["0.0"] * len(classes)
            writer.writerow([*row[: len(COLUMNS)], *(chances[column] for column, _ in classes)])


@contextmanager
def answer_file(path: str, first_scored: int) -> Iterator[AnswerSpool]:
    """Write the file on leaving, unless there was an error."""
    with TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        yield (answers := AnswerSpool(spool, first_scored))
        with open(path, "w", encoding="utf-8", newline="") as file:
            answers.write(file)


def _facts(block: Block) -> Iterator[tuple[str, str, float]]:
    ids = (_as_text(each or "") for each in block.ids or [""] * len(block))
    return zip(ids, map(_as_text, block.labels), block.weights or [1.0] * len(block), strict=True)


def _as_text(value: Label) -> str:
    """Keep a spreadsheet from taking a user's text for a formula."""
    return f"'{value}" if _FORMULA.match(str(value)) else str(value)
