"""Numbers as spreadsheets write them, such as 0,5 and 1,234.5. A model would see categories."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from billhook.connectors.files.source import BadFile

CsvRow = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

_SAMPLE_CELLS = 5_000
_GAPS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPING = {".": f",{_GAPS}", ",": f". {_GAPS}"}
"""What may stand between thousands, for each decimal mark."""
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{between}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, between in _GROUPING.items()
}
_COLUMN = {mark: re.compile(rf"(?>{number.pattern}\n)*+") for mark, number in _NUMBER.items()}
_PLAIN = {
    mark: str.maketrans(dict.fromkeys(between, "") | {mark: "."})
    for mark, between in _GROUPING.items()
}


def with_plain_numbers(rows: Iterator[CsvRow], columns: list[int], mark: str) -> Iterator[CsvRow]:
    """Rewrite the numbers in `columns`. If `mark` is "", the first commas must settle it."""
    size = max(20, _SAMPLE_CELLS // (1 + len(columns)))
    while sample := list(islice(rows, size)):
        spelled = "".join(chain.from_iterable(cells for _, cells in sample))
        if mark == "," or any(sign in spelled for sign in _GROUPING["."]):
            untidy = [at for at in columns if not (mark and _rewrite_whole(sample, at, mark))]
            numeric = [at for at in untidy if _mostly_numbers([cells[at] for _, cells in sample])]
            mark = mark or _decimal_mark([(n, cells[at]) for n, cells in sample for at in numeric])
            _rewrite(sample, numeric, mark or ".")
        yield from sample


def _marks_that_fit(cell: str) -> str:
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(cell.strip()))


def _mostly_numbers(cells: list[str]) -> bool:
    # Words without digits, such as "n/a", say nothing against a column.
    fits = [bool(_marks_that_fit(cell)) for cell in cells if re.search(r"\d", cell)]
    return 2 * sum(fits) > len(fits)


def _decimal_mark(cells: list[tuple[int, str]]) -> str:
    numbers = [(line, cell, marks) for line, cell in cells if (marks := _marks_that_fit(cell))]
    certain = {marks for _, _, marks in numbers} - {".,"}
    for line, cell, _ in numbers:
        if "," in cell:
            if len(certain) == 1:
                return certain.pop()
            raise BadFile(
                f"line {line}: the comma in {cell!r} may or may not be a decimal mark; "
                "give --decimal comma or --decimal point"
            )
    return ""


def _rewrite_whole(rows: list[CsvRow], at: int, mark: str) -> bool:
    """Rewrite a column that holds nothing but numbers, in one pass. False if it holds more."""
    text = "\n".join([cells[at] for _, cells in rows]) + "\n"
    if text.count("\n") != len(rows) or not _COLUMN[mark].fullmatch(text):
        return False
    for (_, cells), number in zip(rows, text.translate(_PLAIN[mark]).splitlines(), strict=True):
        cells[at] = number
    return True


def _rewrite(rows: list[CsvRow], columns: list[int], mark: str) -> None:
    for _, cells in rows:
        for at in columns:
            if _NUMBER[mark].fullmatch(cells[at].strip()):
                cells[at] = cells[at].translate(_PLAIN[mark])


UNIT_SIGNS = "$€£¥₹%"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹])"
_DIGITS = r"\d(?:[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]{0,30}\d)?"
_AMOUNT = re.compile(rf"(-?){_CURRENCY}\s*(-?{_DIGITS})|(-?)({_DIGITS})\s*(?:{_CURRENCY}|(%))")


def without_units(rows: Iterator[CsvRow], columns: list[int]) -> Iterator[CsvRow]:
    """Rewrite each cell of `columns` that is an amount and no more. Its decimal mark stays."""
    for line, cells in rows:
        if any(map("".join(cells).__contains__, UNIT_SIGNS)):
            for at in columns:
                cells[at] = _bare(cells[at])
        yield line, cells


def _bare(cell: str) -> str:
    """Accountants put a loss in brackets.

    >>> [_bare(cell) for cell in ("$1,200.50", "-3,5 €", "($7)", "12%", "50% off")]
    ['1,200.50', '-3,5', '-7', '12e-2', '50% off']
    """
    text = cell.strip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if not (found := _AMOUNT.fullmatch(text)):
        return cell
    return "".join(found.groups("")).replace("%", "e-2")
