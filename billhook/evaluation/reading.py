"""A file as blocks. While a CSV file is tidy, Arrow parses it, with no dict for a row."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow import compute, csv

from billhook.connectors.files import Numbered, labelled_records, numbered_records
from billhook.connectors.files.csv_numbers import TWO_WAYS
from billhook.connectors.files.csv_table import CsvTable, open_table, table_objects
from billhook.connectors.files.source import Source
from billhook.connectors.json_text import MAX_RECORD_BYTES
from billhook.connectors.records import MAX_ID_CHARS, Layout
from billhook.core.data.labels import check_label, check_weight
from billhook.core.data.limits import MAX_FIELDS
from billhook.core.features.derived import CODE_MODULUS
from billhook.core.features.numerals import UNIT_SIGNS
from billhook.evaluation.blocks import Block, blocks_of

_BLOCK_CHARS = 1_000_000
_SIGNS = r"\pN\pZ\s.,'\x{2019}+\-"
_SPREADSHEET_NUMBER = rf"^[{_SIGNS}]*[,'\x{{2019}}\xa0\x{{202f}}]\pN[{_SIGNS}eE]*$"
_AMOUNT = rf"^[{_SIGNS}(A-Z]*[{UNIT_SIGNS}][{_SIGNS})]*$"
_LOSS = rf"^\s*(\([{_SIGNS}]+\)|[{_SIGNS}]+-|\x{{2212}}[{_SIGNS}eE]+)\s*$"
_REWRITTEN = f"{_SPREADSHEET_NUMBER}|{_AMOUNT}|{_LOSS}"
"""It matches at least the cells that the general reader rewrites, such as 0,5, 1'234 and $5."""


def read_blocks(source: Source, shuffle_seed: int | None = None) -> Iterator[Block]:
    if source.format == "csv" and shuffle_seed is None:
        return _table_blocks(source)
    return _record_blocks(numbered_records(source, shuffle_seed))


def _record_blocks(records: Iterable[Numbered]) -> Iterator[Block]:
    return blocks_of(record for _, record in records)


def _table_blocks(source: Source) -> Iterator[Block]:
    """From the first stretch that is not tidy, the general reader takes over."""
    table, layout = open_table(source), source.layout
    options = source.options
    plain = options.decimal != "comma" and options.quotes == "csv" and layout.wrapper == "none"
    plain = plain and layout.tenant not in table.columns and len(table.columns) <= MAX_FIELDS
    tidy = _TidyReader(table, layout)
    while plain and (lines := _stretch(table.lines)):
        try:
            block = tidy.block("".join(lines))
        except ValueError:  # Arrow's errors, BadRecord and UnicodeError are all of this kind.
            table = table._replace(lines=chain(lines, table.lines), decimal_mark=tidy.decimal_mark)
            break
        table = table._replace(lines_before=table.lines_before + len(lines))
        if block:  # The lines may all be blank.
            yield block
    yield from _record_blocks(labelled_records(table_objects(table, source), source))


def _stretch(lines: Iterator[str]) -> list[str]:
    """Take a block's worth of lines, and go on to the end of a quoted cell."""
    taken: list[str] = []
    chars = quotes = 0
    while (short := chars < _BLOCK_CHARS) or (quotes % 2 and chars <= MAX_RECORD_BYTES):
        if not (more := list(islice(lines, 1 + short * len(taken) // 8))):
            break
        text = "".join(more)
        taken += more
        chars += len(text)
        quotes += text.count('"') if '"' in text else 0  # Looking is far quicker than counting.
    return taken


class _TidyReader:
    """A feature is read as a number until a cell in its column is not one."""

    def __init__(self, table: CsvTable, layout: Layout) -> None:
        self._table, self._layout, self.decimal_mark = table, layout, table.decimal_mark
        self._features = [name for name in table.columns if name not in layout.reserved()]
        self._numeric = set(self._features)
        within_cell = rf"[^{re.escape(table.delimiter)}\r\n]"
        quoted = rf'(?<!{within_cell})(?:"[^"]*+")++(?!{within_cell})'
        self._well_quoted = re.compile(rf'[^"]*+(?:{quoted}[^"]*+)*+')

    def block(self, text: str) -> Block:
        """Raises `ValueError` unless the general reader would find the same good records."""
        if len(text) > MAX_RECORD_BYTES:
            raise ValueError("a row may be too large")
        if '"' in text and not self._well_quoted.fullmatch(text):
            raise ValueError("a quote is in the middle of a cell, or is not closed")
        cells, layout = self._cells(text.encode()), self._layout

        def listed(name: str) -> list[Any]:
            return cells[name].to_numpy().tolist() if name in self._table.columns else []

        labels = listed(layout.label)
        self._check_labels(set(labels))
        if max(map(len, ids := listed(layout.id)), default=0) > MAX_ID_CHARS:
            raise ValueError("an id is too long")
        weights = [check_weight(weight or 1) for weight in listed(layout.sample_weight)]
        features = cells.select(self._features)
        for at, name in enumerate(self._features):
            if name not in self._numeric:
                features = features.set_column(at, name, _words(cells[name]))
        if not self.decimal_mark and TWO_WAYS.search(text):
            self._settle_on_point(text)
        return Block(
            features.to_pandas(use_threads=False), labels, weights or None, ids=ids or None
        )

    def _settle_on_point(self, text: str) -> None:
        delimiter = re.escape(self._table.delimiter)
        certain = rf"(?m)(?:^|{delimiter})-?(?:0\.\d+|\d+\.(?:\d\d?|\d{{4,}})){delimiter}"
        if self._table.delimiter != "," and not re.search(certain, text):
            raise ValueError("the decimal mark is in doubt")
        self.decimal_mark = "."

    def _check_labels(self, labels: set[str]) -> None:
        if self._table.header[self._table.columns[self._layout.label]] in labels:
            raise ValueError("the header may have come again")
        for label in labels:
            check_label(label)
            if label != label.strip():
                raise ValueError("the cells are padded")

    def _cells(self, data: bytes) -> pa.Table:
        try:
            cells = self._parse(data, self._numeric)
            if all(_is_exact(cells[name]) for name in self._numeric):
                return cells
        except pa.ArrowInvalid:
            pass
        strings = self._parse(data, set())
        self._numeric = {name for name in self._numeric if _all_numbers(strings[name])}
        return self._parse(data, self._numeric)

    def _parse(self, data: bytes, numeric: set[str]) -> pa.Table:
        named = {at: name for name, at in self._table.columns.items()}
        names = [named.get(at, "") for at in range(len(self._table.header))]
        types = {name: pa.float64() if name in numeric else pa.string() for name in names}
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=self._table.delimiter, newlines_in_values=True),
            csv.ConvertOptions(column_types=types, null_values=[""]),
        )


def _all_numbers(cells: pa.ChunkedArray) -> bool:
    trimmed = compute.utf8_trim(cells, " \t")
    try:
        return _is_exact(trimmed.filter(compute.not_equal(trimmed, "")).cast(pa.float64()))
    except pa.ArrowInvalid:
        return False


def _is_exact(numbers: pa.ChunkedArray) -> bool:
    """A longer code would lose digits as a float."""
    return not compute.any(compute.greater_equal(compute.abs(numbers), float(CODE_MODULUS))).as_py()


def _words(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if compute.any(compute.match_substring_regex(cells, _REWRITTEN)).as_py():
        raise ValueError("a cell may be a number as spreadsheets write it")
    return compute.utf8_ltrim(cells, " ")
