"""Cuts an array or JSON Lines into its records' texts, without parsing any.

Parsed JSON can take twenty times the memory of its text, so a large message is read in parts.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Ints
from billhook.connectors.json_text import MAX_RECORD_BYTES, parse_record
from billhook.errors import BadRecord
from billhook.jit.compile import kernel

MAX_MESSAGE_RECORDS = 100_000
TOO_MANY_RECORDS = f"the message holds more than {MAX_MESSAGE_RECORDS:,} records"
PART_BYTES = MAX_RECORD_BYTES

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+")
_BLANK = re.compile(rb"\s*+")
_LINE = re.compile(rb"\S.*")
_OBJECT_LINE = re.compile(rb"^\{.*\}[ \t\r]*$", re.MULTILINE)
_NEXT_OBJECT = re.compile(rb"\}[ \t\r]*+\n\s*+\{")
_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _OPEN_OBJECT, _CLOSE_LIST, _CLOSE_OBJECT = b'"\\,[{]}'


class Part(NamedTuple):
    first: int
    """The place in the message of its first record."""
    texts: list[bytes]
    single: bool = False
    """Whether its one text is the whole message, which is no array and not several lines."""
    fault: str = ""
    """Why the whole message is refused."""


def parts_of(payload: bytes, step: int = 1) -> Iterator[Part]:
    """Yield parts of about `PART_BYTES`, which end at a multiple of `step` records if they can.

    >>> [part.texts for part in parts_of(b'[{"a": [1, "],"]}, oops]')]
    [[b'{"a": [1, "],"]}', b'oops']]
    """
    marks = _marks(payload)
    if marks is None or len(marks) - 1 > MAX_MESSAGE_RECORDS:
        yield Part(0, [payload], True, TOO_MANY_RECORDS if marks else "")
        return
    first, n_records = 0, len(marks) - 1
    while first < n_records:
        stop = max(first + 1, bisect(marks, marks[first] + PART_BYTES) - 1)
        if stop < n_records and stop - stop % step > first:
            stop -= stop % step
        yield Part(first, list(_between(payload, marks[first : stop + 1])))
        first = stop


def array_elements(text: bytes) -> Iterator[bytes]:
    """Yield the text of each element. Raises `BadRecord` unless the array closes as it ends."""
    return _between(text, _array_marks(text, _skip(_START, text), len(text)))


def _between(text: bytes, marks: list[int]) -> Iterator[bytes]:
    return (text[before + 1 : after].strip() for before, after in pairwise(marks))


def _skip(pattern: re.Pattern[bytes], text: bytes, at: int = 0) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _marks(text: bytes) -> list[int] | None:
    """Return the places of the bytes that lie around and between records. None for one record."""
    start = _skip(_START, text)
    if text.startswith(b"[", start):
        with suppress(BadRecord):
            return _array_marks(text, start, MAX_MESSAGE_RECORDS + 1)
    if not _are_lines(text, start):
        return None
    lines = islice(_LINE.finditer(text, start), MAX_MESSAGE_RECORDS + 1)
    return [start - 1, *(line.end() for line in lines)]


def _are_lines(text: bytes, start: int) -> bool:
    """One damaged, indented object is not JSON Lines: its inner lines are not records."""
    if (end := text.find(b"\n", start)) < 0 or _skip(_BLANK, text, end) == len(text):
        return False
    if not (_OBJECT_LINE.match(text[start:end]) or _OBJECT_LINE.search(text, end)):
        return False
    if not _NEXT_OBJECT.search(text):  # No single value has one, so most are spared this parse.
        with suppress(BadRecord):
            parse_record(text[start:])
            return False
    return True


def _array_marks(text: bytes, start: int, max_elements: int) -> list[int]:
    found = np.empty(min(max_elements, text.count(b",") + 1) + 1, np.int64)
    n_marks, is_closed = _scan(np.frombuffer(text, np.uint8), start, found)
    marks = found[:n_marks].tolist()
    if is_closed and _skip(_BLANK, text, marks[-1] + 1) == len(text):
        return marks[:-1] if _skip(_BLANK, text, marks[-2] + 1) == marks[-1] else marks
    if n_marks <= max_elements:
        raise BadRecord("not valid JSON: the array's brackets do not match")
    return marks


@kernel
def _scan(text: NDArray[np.uint8], at: int, marks: Ints) -> tuple[int, bool]:
    """Mark the bracket at `at`, the array's own commas and its closing bracket, while there is
    room. Return how many marks there are, and whether the array has closed."""
    marks[0], n_marks, depth, in_string = at, 1, 0, False
    while at < len(text) and n_marks < len(marks):
        byte = text[at]
        if in_string:
            at += byte == _BACKSLASH
            in_string = byte != _QUOTE
        else:
            in_string = byte == _QUOTE
            depth += (byte == _OPEN_LIST) | (byte == _OPEN_OBJECT)
            depth -= (byte == _CLOSE_LIST) | (byte == _CLOSE_OBJECT)
            if depth == 0 or (depth == 1 and byte == _COMMA):
                marks[n_marks] = at
                n_marks += 1
                if depth == 0:
                    return n_marks, True
        at += 1
    return n_marks, False
