"""What a string spells, and how much of a record's text is read."""

import math
import re
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from billhook.core.data.limits import MAX_RECORD_CHARS, MAX_STRINGS, MAX_TEXT_CHARS
from billhook.core.features.normalise import plain
from billhook.core.features.numerals import plain_numeral
from billhook.core.features.timestamps import Timestamp, in_iso, iso_timestamp

Strings = list[tuple[int, str]]
"""Each with the key of its field."""

SHORT_CHARS = 64
"""A longer string is text, whatever it spells."""

_PADDING = 8
"""A text is cut to this many times its room before it is normalised, and to its room after.
Padding with invisible characters then does not push the words out."""

_SPELLED = {"true": 1.0, "false": 0.0} | dict.fromkeys(("nan", "inf", "infinity"), math.nan)
_DIGIT = re.compile(r"\d")


def meaning(
    text: str, reads_amounts: bool = True, date_order: str = "auto"
) -> int | float | Timestamp | str:
    """Read a short string. NaN is a missing value, and a string comes back normalised.

    >>> [meaning(text) for text in ("7", " 0,5 ", "$5", "", "red")]
    [7, 0.5, 5, nan, 'red']
    >>> meaning("1970-01-02T00:00+01:00")
    Timestamp(local_s=86400.0, offset_s=3600.0, has_time=True)
    """
    if not (text := plain(text).strip().rstrip("\0")):  # Exports of fixed width pad with NULs.
        return math.nan
    if text[0] not in "+-" and not _DIGIT.search(text):
        return _SPELLED.get(text.lower(), text)
    if timestamp := iso_timestamp(text):
        return timestamp
    if (number := _number(text)) is not None or not reads_amounts:
        return text if number is None else number
    if (number := _number(plain_numeral(text))) is not None:
        return number
    return iso_timestamp(in_iso(text, date_order)) or text


cached_meaning = lru_cache(maxsize=4096)(meaning)


def _number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    if text.lstrip("+-").isdecimal():
        return int(text)
    # Python would take "1_000" for a number, and a hash such as "12e4567" for infinity.
    return None if "_" in text or (math.isinf(number) and text[-1].isdigit()) else number


def within_limits(strings: Strings) -> Strings:
    """Return a record's strings normalised and cut to the limits, whatever their order."""
    raw = _cut(strings, _PADDING * MAX_TEXT_CHARS, _PADDING * MAX_RECORD_CHARS)
    tidy = [(key, text) for key, value in raw if (text := plain(value).strip())]
    return _cut(tidy, MAX_TEXT_CHARS, MAX_RECORD_CHARS)


def _cut(strings: Strings, each: int, in_all: int) -> Strings:
    """Give every field an equal share of the room, and what one leaves unused to the others.

    >>> _cut([(1, "abcdefgh"), (2, "ab"), (3, "tag"), (3, "other")], 7, 10)
    [(2, 'ab'), (1, 'abcd'), (3, 'othe')]
    """
    strings = [(key, text[:each]) for key, text in strings]
    if len(strings) <= MAX_STRINGS and sum([len(text) for _, text in strings]) <= in_all:
        return strings
    by_key = groupby(sorted(set(strings)), itemgetter(0))
    fields = [(key, [text for _, text in pairs]) for key, pairs in by_key][:MAX_STRINGS]
    fields.sort(key=lambda field: sum(map(len, field[1])))
    kept: Strings = []
    for done, (key, texts) in enumerate(fields):
        room = in_all // (n_left := len(fields) - done)
        for text in texts[: (MAX_STRINGS - len(kept)) // n_left]:
            if piece := text[:room]:
                kept.append((key, piece))
                room, in_all = room - len(piece), in_all - len(piece)
    return kept
