"""Settle the decimal mark of a CSV file, and respell its numbers plainly."""

import re
from collections.abc import Iterator
from itertools import batched, chain
from tempfile import SpooledTemporaryFile
from typing import IO

import orjson

from billhook.connectors.files.source import BadFile
from billhook.core.features.numerals import (
    DRESSED,
    GROUPING,
    NUMERAL,
    PLAIN,
    marks_that_fit,
    without_unit,
)

CsvRow = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

_SAMPLE_CELLS = 5_000
_COLUMN = {mark: re.compile(rf"(?>{numeral.pattern}\n)*+") for mark, numeral in NUMERAL.items()}
TWO_WAYS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.,])")
"""Finds a number such as 1.234, which is a thousand times as large where commas are decimal."""


def with_plain_numbers(
    rows: Iterator[CsvRow], columns: list[int], mark: str, looks_ahead: bool
) -> Iterator[CsvRow]:
    """Rewrite the numbers in `columns`. If `mark` is "", the first that can be read only one way
    settle it. Until then 1.234 has a decimal point, or waits if the reader `looks_ahead`."""
    size = max(20, _SAMPLE_CELLS // (1 + len(columns)))
    samples = map(list, batched(rows, size, strict=False))
    with SpooledTemporaryFile(2**20) as waiting:
        for sample in samples:
            spelled = "\n".join(chain.from_iterable(cells for _, cells in sample))
            is_in_doubt = not mark and bool(waiting.tell() or TWO_WAYS.search(spelled))
            if is_in_doubt or (not mark and "," in spelled):
                mark = _decimal_mark(sample, columns)
            if is_in_doubt and not mark and looks_ahead:
                waiting.write(orjson.dumps(sample) + b"\n")
                continue
            mark = mark or "." * is_in_doubt
            yield from _released(waiting, columns, mark)
            if mark == "," or any(sign in spelled for sign in GROUPING["."]):
                _rewrite(sample, columns, mark or ".")
            yield from sample
        yield from _released(waiting, columns, ".")


def _released(waiting: IO[bytes], columns: list[int], mark: str) -> Iterator[CsvRow]:
    waiting.seek(0)
    for text in waiting:
        _rewrite(sample := list(map(tuple, orjson.loads(text))), columns, mark)
        yield from sample
    waiting.seek(0)
    waiting.truncate()


def _is_numeric(rows: list[CsvRow], at: int) -> bool:
    # Words without digits, such as "n/a", say nothing against a column.
    cells = (cells[at] for _, cells in rows)
    fits = [bool(marks_that_fit(cell)) for cell in cells if re.search(r"\d", cell)]
    return 2 * sum(fits) > len(fits)


def _decimal_mark(rows: list[CsvRow], columns: list[int]) -> str:
    """Return "" if nothing here settles it."""
    numeric = [at for at in columns if _is_numeric(rows, at)]
    cells = ((line, cells[at]) for line, cells in rows for at in numeric)
    numbers = [(line, cell, marks) for line, cell in cells if (marks := marks_that_fit(cell))]
    certain = {marks for _, _, marks in numbers} - {".,"}
    if len(certain) == 1:
        return certain.pop()
    for line, cell, _ in numbers:
        if "," in cell:
            raise BadFile(
                f"line {line}: the comma in {cell!r} may or may not be a decimal mark; "
                "give --decimal comma or --decimal point"
            )
    return "." if certain else ""


def _rewrite(rows: list[CsvRow], columns: list[int], mark: str) -> None:
    for at in columns:
        if not _rewrite_whole(rows, at, mark) and _is_numeric(rows, at):
            for _, cells in rows:
                if NUMERAL[mark].fullmatch(cells[at].strip()):
                    cells[at] = cells[at].translate(PLAIN[mark])


def _rewrite_whole(rows: list[CsvRow], at: int, mark: str) -> bool:
    """Rewrite a column that holds nothing but numbers, in one pass. False if it holds more."""
    text = "\n".join([cells[at] for _, cells in rows]) + "\n"
    if text.count("\n") != len(rows) or not _COLUMN[mark].fullmatch(text):
        return False
    for (_, cells), number in zip(rows, text.translate(PLAIN[mark]).splitlines(), strict=True):
        cells[at] = number
    return True


def without_units(rows: Iterator[CsvRow], columns: list[int]) -> Iterator[CsvRow]:
    """Rewrite each cell of `columns` that is an amount and no more. Its decimal mark stays."""
    for line, cells in rows:
        if DRESSED.search("\n".join(cells)):
            for at in columns:
                cells[at] = without_unit(cells[at])
        yield line, cells
