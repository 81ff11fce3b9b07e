"""Turn untidy records into a `Batch`: which values are numbers, which text, which missing."""

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from billhook.core.data.batch import NO_TOKENS, Batch
from billhook.core.data.limits import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_NUMBERS,
    MAX_RECORD_CHARS,
    MAX_TEXT_CHARS,
    TOO_DEEP,
    TOO_MANY,
)
from billhook.core.features.derived import (
    CODE_MODULUS,
    DATE,
    EXACT,
    LARGEST,
    LOCAL_TIME,
    OFFSET,
    ROUNDED,
    derived_batch,
)
from billhook.core.features.keys import (
    CATEGORY,
    FEW_FIELDS,
    IGNORED,
    NO_ROLES,
    NameCache,
    Roles,
    field_key,
)
from billhook.core.features.normalise import plain
from billhook.core.features.strings import (
    SHORT_CHARS,
    Strings,
    cached_meaning,
    within_limits,
)
from billhook.core.features.timestamps import Timestamp
from billhook.core.features.tokens import tokenise
from billhook.errors import BadRecord

Features = Mapping[Any, Any]

_PLAIN = {float, int}
_NESTED = (Mapping, list, tuple, set, frozenset, np.ndarray)
_LONGEST_CODE = 10**SHORT_CHARS
_FEW_STRINGS = (MAX_RECORD_CHARS - MAX_TEXT_CHARS) // SHORT_CHARS
"""So many short strings fit in a record beside the longest text."""


class Encoder:
    """Collects records one at a time. A bad record leaves no trace in the batch."""

    def __init__(self, roles: Roles = NO_ROLES) -> None:
        self._roles = roles
        self._starts, self._string_starts = [0], [0]
        self._fields: list[int] = []
        self._numbers: list[float] = []
        self._strings: Strings = []
        self._is_plain = not roles.marks
        """Whether the numbers so far can go into a batch as they are."""
        self._room = self._text_room = 0
        """The values that this record may yet have, and the characters that need no cutting."""

    def __len__(self) -> int:
        return len(self._starts) - 1

    def add(self, record: Features) -> None:
        first, first_string = self._starts[-1], self._string_starts[-1]
        try:
            self._add_record(record)
        except (ArithmeticError, TypeError, ValueError) as error:
            del self._fields[first:], self._numbers[first:], self._strings[first_string:]
            if isinstance(error, BadRecord):
                raise
            raise BadRecord("the record holds a value that cannot be read") from error
        n_strings = len(self._strings) - first_string
        if self._text_room < 0 or n_strings > _FEW_STRINGS:
            self._strings[first_string:] = sorted(within_limits(self._strings[first_string:]))
        elif n_strings > 1:
            self._strings[first_string:] = sorted(self._strings[first_string:])
        self._starts.append(len(self._fields))
        self._string_starts.append(len(self._strings))

    def batch(self) -> Batch:
        token_starts, tokens, owners = np.array(self._string_starts), NO_TOKENS, NO_TOKENS
        if self._strings:
            fields, texts = zip(*self._strings, strict=True)
            chars = "".join(texts).encode("utf-32-le", "surrogatepass")
            token_starts, tokens, owners = tokenise(
                np.frombuffer(chars, np.uint32),
                np.array([0, *accumulate(map(len, texts))]),
                np.array(fields, np.int64),
                token_starts,
            )
        starts = np.array(self._starts)
        if self._is_plain and len(self._fields) <= MAX_NUMBERS:
            keys, numbers = np.array(self._fields, np.uint32), np.array(self._numbers, np.float32)
            return Batch(starts, keys, numbers, token_starts, tokens, owners)
        marked, values = np.array(self._fields, np.int64), np.array(self._numbers, np.float64)
        return derived_batch(starts, marked, values, token_starts, tokens, owners)

    def _add_record(self, record: Features) -> None:
        if type(record) is not dict and not isinstance(record, Mapping):
            if not isinstance(record, pd.Series):
                raise BadRecord(f"features must be a mapping, not {type(record).__name__}")
            record = record.to_dict()
        self._room, self._text_room = MAX_FIELDS - len(record), MAX_TEXT_CHARS
        if self._room < 0:
            raise BadRecord(TOO_MANY)
        keys = self._roles.keys[tuple(record)]
        for key, value in zip(keys, record.values()):  # noqa: B905 (the keyword costs a fifth)
            kind = type(value)
            if kind is str:
                self._add_string(key, value)
            elif kind in _PLAIN and -EXACT < value < EXACT:
                self._fields.append(key)
                self._numbers.append(value)
            else:
                self._add_value(key, value, 1)

    def _add_value(self, key: int, value: Any, depth: int) -> None:
        if type(value) in _PLAIN:
            self._add_number(key, value)
        elif isinstance(value, str):
            self._add_string(key, value)
        elif value is None or value is pd.NA or value is pd.NaT:
            pass
        elif isinstance(value, timedelta | np.timedelta64):
            self._add_number(key, pd.Timedelta(value) / pd.Timedelta(seconds=1))
        elif isinstance(value, int | np.integer):
            self._add_number(key, int(value))
        elif isinstance(value, Decimal):
            is_whole = value.is_finite() and value.adjusted() < SHORT_CHARS and value == int(value)
            self._add_number(key, int(value) if is_whole else float(value))
        elif isinstance(value, Real | np.bool_):
            self._add_number(key, float(value))
        elif isinstance(value, _NESTED):
            self._add_nested(key, value, depth + 1)
        elif isinstance(value, bytes):
            self._add_string(key, value.decode(errors="replace"))
        else:
            self._add_string(key, str(value))

    def _add_number(self, key: int, value: float) -> None:
        if not -EXACT < value < EXACT:
            if type(value) is int and CODE_MODULUS <= abs(value) < _LONGEST_CODE:
                self._fields.append(key | CATEGORY)
                self._numbers.append(math.copysign(abs(value) % CODE_MODULUS, value))
                self._is_plain, key = False, key | (IGNORED if key & CATEGORY else ROUNDED)
            if not -LARGEST < value < LARGEST:
                return
            self._is_plain = False
        self._fields.append(key)
        self._numbers.append(value)

    def _add_string(self, key: int, value: str) -> None:
        if key >= IGNORED:
            return
        if len(value) > SHORT_CHARS and len(value := value.strip()) > SHORT_CHARS:
            self._text_room -= len(value) if value.isascii() else MAX_RECORD_CHARS
            self._strings.append((key, value))
            return
        meant: Any = cached_meaning(value, self._roles.reads_amounts, self._roles.date_order)
        if type(meant) is str:
            self._strings.append((key, meant))
            if len(meant) > SHORT_CHARS:  # Normalising has made it longer.
                self._text_room = -1
        elif type(meant) is not Timestamp:
            self._add_number(key, meant)
        else:
            if key & CATEGORY or not meant.has_time:
                self._strings.append((key, plain(value).strip()))
            if not key & CATEGORY:
                self._fields += key | (LOCAL_TIME if meant.has_time else DATE), key | OFFSET
                self._numbers += meant.local_s, meant.offset_s
                self._is_plain = False

    def _add_nested(self, key: int, value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadRecord(TOO_DEEP)
        if isinstance(value, np.ndarray):
            value = value.ravel()
        self._room -= len(value) - bool(len(value))
        if self._room < 0:
            raise BadRecord(TOO_MANY)
        if isinstance(value, Mapping):
            for name, item in value.items():
                self._add_value(self._roles.key(name, key), item, depth)
            return
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        whole = set[int]()
        for place, item in enumerate(items[:MAX_NUMBERS]):
            # Strings and objects in a list are tags, in no order. Numbers are a vector, and whole
            # ones may be tags too.
            is_tag = key & CATEGORY or (
                type(item) not in _PLAIN and isinstance(item, str | Mapping)
            )
            self._add_value(key if is_tag else self._roles.key(place, key), item, depth)
            if key < CATEGORY and isinstance(item, int | np.integer) and abs(int(item)) < LARGEST:
                whole.add(int(item))
        self._strings += [(key, str(item)) for item in whole]


def _are_exact(values: Collection[Any]) -> bool:
    """Tell whether these are all numbers that a batch can hold as they are."""
    try:
        if not _PLAIN.issuperset(map(type, values)):
            return False
        length = math.hypot(*values)
        return length < EXACT or (length < LARGEST and max(map(abs, values)) < EXACT)
    except OverflowError:
        return False


_ROW_KEYS = NameCache(
    lambda names: (np.array([0, len(names)]), np.array([*map(field_key, names)], np.uint32))
)
_NO_TOKEN_STARTS = np.zeros(2, np.int64)


def _table(records: Sequence[Any], roles: Roles) -> Batch | None:
    """Read, all at once, dicts that hold plain numbers under the same few names."""
    if not (records and type(first := records[0]) is dict and len(first) <= FEW_FIELDS):
        return None
    names, values = tuple(first), list(first.values())
    if len(records) > 1 and not all(type(name) is str for name in names):
        return None  # 1 and 1.0 are equal, but name two fields.
    for record in records[1:]:
        if type(record) is not dict or tuple(record) != names:
            return None
        values += record.values()
    if roles.marks or not _are_exact(values):
        return None
    (starts, keys), zeros = _ROW_KEYS[names], _NO_TOKEN_STARTS
    if len(records) > 1:
        rows = np.arange(len(records) + 1)
        starts, keys, zeros = rows * len(names), np.tile(keys, len(records)), rows * 0
    return Batch(starts, keys, np.array(values, np.float32), zeros, NO_TOKENS, NO_TOKENS)


def encode(records: Sequence[Features], roles: Roles = NO_ROLES) -> Batch:
    """Raises `BadRecord` for the first record that cannot be read."""
    if (batch := _table(records, roles)) is not None:
        return batch
    encoder = Encoder(roles)
    for record in records:
        encoder.add(record)
    return encoder.batch()
