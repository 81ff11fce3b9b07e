"""Amounts and percentages as spreadsheets write them. A model would see $5 as a category."""

import re
from collections.abc import Iterator

from billhook.connectors.decimals import Row

UNIT_SIGNS = "$€£¥₹%"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹])"
_DIGITS = r"\d(?:[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]{0,30}\d)?"
_AMOUNT = re.compile(rf"(-?){_CURRENCY}\s*(-?{_DIGITS})|(-?)({_DIGITS})\s*(?:{_CURRENCY}|(%))")


def without_units(rows: Iterator[Row], columns: list[int]) -> Iterator[Row]:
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
