"""Numbers as people write them, such as 0,5 and $1,234.50. Files and the encoder share this."""

import re

_GAPS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
GROUPING = {".": f",{_GAPS}", ",": f". {_GAPS}"}
"""What may stand between thousands, for each decimal mark."""
NUMERAL = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{between}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, between in GROUPING.items()
}
PLAIN = {
    mark: str.maketrans(dict.fromkeys(between, "") | {mark: "."})
    for mark, between in GROUPING.items()
}
"""Translations that leave a numeral as `float` reads it."""

UNIT_SIGNS = "$€£¥₹%"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹])"
_DIGITS = r"\d(?:[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]{0,30}\d)?"
_AMOUNT = re.compile(rf"(-?){_CURRENCY}\s*(-?{_DIGITS})|(-?)({_DIGITS})\s*(?:{_CURRENCY}|(%))")
_LOSS = re.compile(r"\((.+)\)|(.+)-")
DRESSED = re.compile(rf"[{UNIT_SIGNS}\N{{MINUS SIGN}}]|\d\)|\d-(?!\w)")
"""Finds at least the cells that `without_unit` changes."""


def without_unit(cell: str) -> str:
    """Drop the currency of an amount, and keep its decimal mark. Accountants write a loss in
    brackets, or with its minus sign last.

    >>> [without_unit(cell) for cell in ("$1,200.50", "-3,5 €", "($7)", "7-", "12%", "50% off")]
    ['1,200.50', '-3,5', '-7', '-7', '12e-2', '50% off']
    """
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if loss := _LOSS.fullmatch(text):
        text = f"-{loss[1] or loss[2]}"
    if found := _AMOUNT.fullmatch(text):
        return "".join(found.groups("")).replace("%", "e-2")
    return text if text[:1] == "-" and text[-1].isdecimal() and marks_that_fit(text) else cell


def marks_that_fit(cell: str) -> str:
    """Return the decimal marks with which the cell is a number.

    >>> [marks_that_fit(cell) for cell in ("0.5", "0,5", "1,234", "1,2,3")]
    ['.', ',', '.,', '']
    """
    return "".join(mark for mark, numeral in NUMERAL.items() if numeral.fullmatch(cell.strip()))


def plain_numeral(text: str) -> str:
    """Respell a number as `float` reads it. Where either mark would fit, it is the point.

    >>> [plain_numeral(text) for text in ("$5", "0,5", "1,234", "1.234,5 €", "1,2,3")]
    ['5', '0.5', '1234', '1234.5', '1,2,3']
    """
    marks = marks_that_fit(bare := without_unit(text))
    return bare.translate(PLAIN[marks[0]]) if marks else text
