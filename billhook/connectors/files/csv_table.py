"""CSV files: the header and the rows under it."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from billhook.connectors.files.csv_numbers import CsvRow, with_plain_numbers, without_units
from billhook.connectors.files.source import (
    ARFF_REMEDY,
    DECIMAL_MARKS,
    BadFile,
    Source,
    list_names,
    match_reserved,
)
from billhook.connectors.json_text import MAX_RECORD_BYTES, TOO_LARGE

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20

_OR_TEXT = "if quotes are plain text in this file, give --quotes none"
_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvTable(NamedTuple):
    """A CSV file, read as far as the end of its header."""

    header: list[str]
    columns: dict[str, int]
    """The place of each named column. The rest are a frame's index or a spreadsheet's margin."""
    delimiter: str
    lines: Iterator[str]
    lines_before: int
    decimal_mark: str
    """Empty until it is known."""


def open_table(source: Source) -> CsvTable:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    encoding = codecs.lookup(source.options.encoding).name
    lines = source.lines("utf-8-sig" if encoding == "utf-8" else encoding, newline="")
    top = list(islice(lines, HEADER_WITHIN_LINES))
    if any("\0" in line for line in top[:1]):
        raise BadFile(f"this is not {source.options.encoding} text; for UTF-16 give --encoding")
    if any(line.lower().startswith("@relation") for line in top):
        raise BadFile(f"this is an ARFF file; {ARFF_REMEDY}")
    header, delimiter, skip = _given_header(top, source) or _find_header(top, source)
    names = match_reserved([name.strip() for name in header], source.layout)
    _check_names(names, source)
    columns = {name: at for at, name in enumerate(names) if name}
    mark = DECIMAL_MARKS[source.options.decimal]
    return CsvTable(header, columns, delimiter, chain(top[skip:], lines), skip, mark)


def table_objects(table: CsvTable, source: Source) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its line. Cells stay strings; the model reads the numbers in them."""
    verbatim = {source.layout.label, source.layout.id, source.layout.tenant, source.layout.mailbox}
    features = [at for name, at in table.columns.items() if name not in verbatim]
    rows = without_units(_rows(table, source), features)
    for line, cells in with_plain_numbers(
        rows, features, table.decimal_mark, table.delimiter != ","
    ):
        yield line, {name: cells[at] for name, at in table.columns.items()}


def _reader(lines: Iterable[str], delimiter: str, source: Source, strict: bool = False) -> Any:
    quoting: Any = csv.QUOTE_NONE if source.options.quotes == "none" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _split(lines: list[str], delimiter: str, source: Source) -> tuple[list[str], int]:
    """The cells of the first row, and the number of lines it takes."""
    reader = _reader(lines, delimiter, source)
    with suppress(csv.Error):
        return next(reader, []), reader.line_num
    return [], 1


def _given_header(top: list[str], source: Source) -> tuple[list[str], str, int] | None:
    """The delimiter is the one that gives most rows a cell for each name."""
    if not source.options.columns:
        return None
    header = source.options.columns.split(",")

    def fitting(mark: str) -> int:
        return sum(len(_split(top[at:], mark, source)[0]) == len(header) for at in range(len(top)))

    # In a tie the comma loses, since texts and decimals hold commas too.
    return header, max(reversed(DELIMITERS), key=fitting), 0


def _find_header(top: list[str], source: Source) -> tuple[list[str], str, int]:
    """The header is the first row with the label's name in a cell. That settles the delimiter."""
    label = source.layout.label
    for start in range(len(top)):
        for delimiter in DELIMITERS:
            cells, length = _split(top[start:], delimiter, source)
            if cells[1:] and label.casefold() in (cell.strip().casefold() for cell in cells):
                return cells, delimiter, start + length
    if not (filled := [line for line in top if line.strip()]):
        raise BadFile("the file is empty")
    widest = max((_split(filled, mark, source)[0] for mark in DELIMITERS), key=len)
    raise BadFile(
        f"no column is named {label!r}; the first row has {list_names(widest)}. "
        "Name the label's column with --label, or give --columns if there is no header"
    )


def _check_names(names: list[str], source: Source) -> None:
    if _UNDECODED.search("".join(names)):
        raise BadFile(f"the header is not {source.options.encoding} text; give --encoding")
    if source.layout.label not in names:
        raise BadFile(f"--columns has no {source.layout.label!r}; name the label with --label")
    name, count = Counter(filter(None, names)).most_common(1)[0]
    if count > 1:
        raise BadFile(f"{count} columns are named {name!r}; rename all but one")


def _rows(table: CsvTable, source: Source) -> Iterator[CsvRow]:
    reader = _reader(table.lines, table.delimiter, source, strict=True)
    header, width = table.header, len(table.header)
    end = skipped = table.lines_before
    while True:
        try:
            for cells in reader:
                line, end = end + 1, skipped + reader.line_num
                joined = "".join(cells)
                if not joined or joined.isspace() or cells == header:
                    continue  # A header comes again where files were joined.
                if len(cells) == width and joined.isascii() and len(joined) <= MAX_RECORD_BYTES:
                    yield line, cells
                elif fault := _fault(cells, joined, header, source):
                    source.reject(line, fault)
                else:
                    yield line, (cells + [""] * width)[:width]
            return
        except csv.Error as error:
            line, end = end + 1, skipped + reader.line_num
            if end > line:  # The quote has swallowed other rows, and nothing tells how many.
                raise BadFile(f"line {line}: a quote is never closed; {_OR_TEXT}") from None
            source.reject(line, f"not valid CSV: {error}; {_OR_TEXT}")


def _fault(cells: list[str], joined: str, header: list[str], source: Source) -> str | None:
    if any(header[len(cells) :]) or any(cells[len(header) :]):
        return f"the row has {len(cells)} cells, but the header has {len(header)}"
    if _UNDECODED.search(joined):
        return f"the row is not {source.options.encoding} text; give --encoding, such as cp1252"
    return TOO_LARGE if len(joined) > MAX_RECORD_BYTES else None
