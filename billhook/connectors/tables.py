"""CSV files: the header, the rows under it, and numbers written with commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from billhook.connectors.jsontext import MAX_RECORD_BYTES, TOO_LARGE
from billhook.connectors.sources import BadFile, Source, list_names, match_reserved

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20
_SAMPLE_ROWS = 200

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

_UNDECODED = re.compile("[\udc80-\udcff]")
_NUMBER = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?"),
}


class Table(NamedTuple):
    names: list[str]
    rows: Iterator[Row]
    """Each has one cell for each name. Cells stay strings; the model reads numbers in them."""


def read_table(source: Source) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    text = source.text
    top = list(islice(text, HEADER_WITHIN_LINES))
    if any("\0" in line for line in top[:1]):
        raise BadFile(f"this is not {source.options.encoding} text; for UTF-16 give --encoding")
    header, delimiter, skip = _given_header(top, source) or _find_header(top, source.layout.label)
    names = match_reserved([name.strip() for name in header], source.layout)
    _check_names(names, source)
    rows = _rows(chain(top[skip:], text), delimiter, skip, header, source)
    if not all(names):  # A frame's index, or a spreadsheet's empty margin.
        named = [at for at, name in enumerate(names) if name]
        names = [names[at] for at in named]
        rows = ((line, [cells[at] for at in named]) for line, cells in rows)
    return Table(names, _with_plain_numbers(names, rows, delimiter, source))


def _split(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """The cells of the first row, and the number of lines it takes."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        return next(reader, []), reader.line_num
    return [], 1


def _widest(lines: list[str]) -> tuple[list[str], str]:
    return max(((_split(lines, mark)[0], mark) for mark in DELIMITERS), key=lambda x: len(x[0]))


def _given_header(top: list[str], source: Source) -> tuple[list[str], str, int] | None:
    if not source.options.columns:
        return None
    return source.options.columns.split(","), _widest([x for x in top if x.strip()])[1], 0


def _find_header(top: list[str], label: str) -> tuple[list[str], str, int]:
    """The header is the first row with the label's name in a cell. That settles the delimiter."""
    for start in range(len(top)):
        for delimiter in DELIMITERS:
            cells, length = _split(top[start:], delimiter)
            if cells[1:] and label.casefold() in (cell.strip().casefold() for cell in cells):
                return cells, delimiter, start + length
    if not (filled := [line for line in top if line.strip()]):
        raise BadFile("the file is empty")
    raise BadFile(
        f"no column is named {label!r}; the first row has {list_names(_widest(filled)[0])}. "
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


def _rows(
    lines: Iterable[str], delimiter: str, skipped: int, header: list[str], source: Source
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, end = len(header), skipped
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
                raise BadFile(f"line {line}: a quote is never closed ({error})") from None
            source.reject(line, f"not valid CSV: {error}")


def _fault(cells: list[str], joined: str, header: list[str], source: Source) -> str | None:
    if any(header[len(cells) :]) or any(cells[len(header) :]):
        return f"the row has {len(cells)} cells, but the header has {len(header)}"
    if _UNDECODED.search(joined):
        return f"the row is not {source.options.encoding} text; give --encoding, such as cp1252"
    return TOO_LARGE if len(joined) > MAX_RECORD_BYTES else None


def _with_plain_numbers(
    names: list[str], rows: Iterator[Row], delimiter: str, source: Source
) -> Iterator[Row]:
    """Rewrite 0,5 and 1,234.5, which the model would take for categories."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    reserved = set(source.layout.reserved()) - {source.layout.sample_weight}
    columns = [
        at
        for at, name in enumerate(names)
        if name not in reserved and all(_marks_that_fit(cells[at]) for _, cells in sample)
    ]
    numbers = [(line, cells[at]) for line, cells in sample for at in columns]
    mark = source.options.decimal or _decimal_mark(numbers, delimiter)
    grouping, fits = ("," if mark == "." else "."), _NUMBER[mark].fullmatch
    for row in chain(sample, rows):
        cells = row[1]
        if mark == "," or "," in "".join(cells):
            for at in columns:
                if fits(cell := cells[at].strip()):
                    cells[at] = cell.replace(grouping, "").replace(",", ".")
        yield row


def _marks_that_fit(cell: str) -> str:
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(cell.strip()))


def _decimal_mark(numbers: list[tuple[int, str]], delimiter: str) -> str:
    with_comma = next(((line, cell) for line, cell in numbers if "," in cell), None)
    if with_comma is None:
        whole = not any("." in cell for _, cell in numbers)
        return "," if whole and delimiter == ";" else "."
    certain = {_marks_that_fit(cell) for _, cell in numbers} - {".,"}
    if len(certain) != 1:
        line, cell = with_comma
        raise BadFile(
            f"line {line}: the comma in {cell!r} may or may not be a decimal mark; "
            "give --decimal , or --decimal ."
        )
    return certain.pop()
