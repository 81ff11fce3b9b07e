"""Dates and times as people write them."""

import math
import re
from datetime import datetime
from typing import NamedTuple

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR, _DAY = r"(?P<year>(?:19|2[01])\d\d)", r"(?P<day>\d\d?)"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_ZONE = r"Z|UTC|GMT|[-+]\d\d[\d:]*"
_TIME = rf"(?:,?[T ](?P<hour>\d\d?)(?P<rest>:\d\d[\d:.,]*) ?(?P<half>[AP]M)? ?(?P<zone>{_ZONE})?)?"
_SLASHED = re.compile(rf"{_DAY}[-/](?P<month>\d\d?)[-/]{_YEAR}{_TIME}", re.I)
"""Its day and month may be the other way round."""
_FORMS = [
    _SLASHED,
    *(
        re.compile(date + _TIME, re.I)
        for date in (
            rf"{_YEAR}[-/](?P<month>\d\d?)[-/]{_DAY}",
            rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}",
            rf"(?:[a-z]{{3}}, )?{_DAY}[- ]{_MONTH}[- ]{_YEAR}",
            rf"{_MONTH} {_DAY},? {_YEAR}",
        )
    ),
]
_HAS_YEAR = re.compile(r"(?<!\d)(?:19|2[01])\d\d(?!\d)")
_ISO = re.compile(r"(?:19|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,+Z-]*)?")
_EPOCH, _DATE_CHARS = datetime(1970, 1, 1), 10


class Timestamp(NamedTuple):
    local_s: float
    """Seconds from 1970 to the time as written."""
    offset_s: float
    """Seconds ahead of UTC; NaN if none is written."""
    has_time: bool


def iso_timestamp(text: str) -> Timestamp | None:
    if not _ISO.fullmatch(text):
        return None
    try:
        written, has_time = datetime.fromisoformat(text), len(text) > _DATE_CHARS
    except ValueError:
        return None
    if (offset := written.utcoffset()) is None:
        return Timestamp((written - _EPOCH).total_seconds(), math.nan, has_time)
    return Timestamp(written.timestamp() + offset.total_seconds(), offset.total_seconds(), has_time)


def in_iso(text: str, date_order: str) -> str:
    """Respell a date in ISO 8601. Return "" for other text, and for a date that is ambiguous.

    >>> [in_iso(text, "auto") for text in ("1/31/2025 9:30 PM", "3 Feb 2025", "1/2/2025")]
    ['2025-01-31T21:30', '2025-02-03', '']
    >>> in_iso("1/2/2025", "day-first")
    '2025-02-01'
    """
    forms = _FORMS if _HAS_YEAR.search(text) else ()
    if not (found := next(filter(None, (form.fullmatch(text) for form in forms)), None)):
        return ""
    day, month = int(found["day"]), found["month"].lower()
    month = _MONTHS.index(month) + 1 if month in _MONTHS else int(month) if month.isdecimal() else 0
    if found.re is _SLASHED:
        if date_order == "auto" and day != month and max(day, month) <= 12:
            return ""
        if month > 12 or (date_order == "month-first" and day <= 12):
            day, month = month, day
    date = f"{found['year']}-{month:02}-{day:02}"
    if not found["hour"]:
        return date
    hour, zone = int(found["hour"]), found["zone"] or ""
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    return f"{date}T{hour:02}{found['rest']}{'Z' if zone.isalpha() else zone}"
