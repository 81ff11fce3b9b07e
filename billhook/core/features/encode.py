"""Turn untidy records into a `Batch`: which values are numbers, which text, which missing."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from billhook.arrays import Ints, Keys
from billhook.core.data.batch import Batch
from billhook.core.data.limits import MAX_DEPTH, MAX_FIELDS, MAX_TEXT_CHARS, TOO_DEEP, TOO_MANY
from billhook.core.features.normalise import plain
from billhook.core.features.tokens import tokenise
from billhook.errors import BadRecord

Features = Mapping[Any, Any]

LARGEST = 1e30
"""A number beyond this is missing, like infinity. Sums of smaller ones fit in 32 bits."""

_SPELLED = {"true": 1.0, "false": 0.0} | dict.fromkeys(("nan", "inf", "infinity"), math.nan)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ](\d\d):(\d\d)[\d:.,+Z-]*")
_FEW = 256
_PLAIN = {float, int}
_NESTED = (Mapping, list, tuple, set, frozenset, np.ndarray)
_NO_TOKENS = np.zeros(0, np.uint32)


@lru_cache(maxsize=2**17, typed=True)
def field_key(name: Any, parent: int = 0) -> int:
    """Name a field by its path. `{"a": {"b": 1}}` and `{"a.b": 1}` have the same field."""
    for part in str(name).split("."):
        spelled = part.encode(errors="surrogatepass")
        digest = blake2b(spelled, digest_size=4, salt=parent.to_bytes(4)).digest()
        parent = int.from_bytes(digest) & ~3
    return parent


@lru_cache(maxsize=256, typed=True)
def _field_keys(*names: Any) -> list[int]:
    return [field_key(name) for name in names]


def _are_plain_numbers(values: Collection[Any]) -> bool:
    try:
        return _PLAIN.issuperset(map(type, values)) and math.hypot(*values) < LARGEST
    except OverflowError:
        return False


class Encoder:
    """Collects records one at a time. A bad record leaves no trace in the batch."""

    def __init__(self) -> None:
        self._starts, self._string_starts = [0], [0]
        self._fields: list[int] = []
        self._numbers: list[float] = []
        self._strings: list[tuple[int, str]] = []
        self._room = 0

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
        if len(self._strings) > first_string + 1:
            self._strings[first_string:] = sorted(self._strings[first_string:])
        self._starts.append(len(self._fields))
        self._string_starts.append(len(self._strings))

    def batch(self) -> Batch:
        token_starts, tokens = np.array(self._string_starts), _NO_TOKENS
        if self._strings:
            fields, texts = zip(*self._strings, strict=True)
            chars = "".join(texts).encode("utf-32-le", "surrogatepass")
            token_starts, tokens = tokenise(
                np.frombuffer(chars, np.uint32),
                np.array([0, *accumulate(map(len, texts))]),
                np.array(fields, np.uint32),
                token_starts,
            )
        numbers = np.array(self._numbers, np.float32)
        starts, keys = np.array(self._starts), np.array(self._fields, np.uint32)
        return Batch(starts, keys, numbers, token_starts, tokens)

    def _add_record(self, record: Features) -> None:
        if type(record) is not dict and not isinstance(record, Mapping):
            if not isinstance(record, pd.Series):
                raise BadRecord(f"features must be a mapping, not {type(record).__name__}")
            record = record.to_dict()
        self._room = MAX_FIELDS - len(record)
        if self._room < 0:
            raise BadRecord(TOO_MANY)
        keys = _field_keys(*record) if len(record) <= _FEW else map(field_key, record)
        for key, value in zip(keys, record.values()):  # noqa: B905 (the keyword costs a fifth)
            kind = type(value)
            if kind is str:
                self._add_string(key, value)
            elif kind in _PLAIN and -LARGEST < value < LARGEST:
                self._fields.append(key)
                self._numbers.append(value)
            else:
                self._add_value(key, value, 1)

    def _add_value(self, key: int, value: Any, depth: int) -> None:
        if isinstance(value, str):
            self._add_string(key, value)
        elif value is None or value is pd.NA or value is pd.NaT:
            pass
        elif isinstance(value, timedelta | np.timedelta64):
            self._add_number(key, pd.Timedelta(value) / pd.Timedelta(seconds=1))
        elif isinstance(value, Real | np.bool_ | Decimal):
            self._add_number(key, float(value) if isinstance(value, Decimal) else value)
        elif isinstance(value, _NESTED):
            self._add_nested(key, value, depth + 1)
        elif isinstance(value, bytes):
            self._add_string(key, value.decode(errors="replace"))
        else:
            self._add_string(key, str(value))

    def _add_number(self, key: int, value: Any) -> None:
        if isinstance(value, np.generic):
            value = float(value)
        if -LARGEST < value < LARGEST:
            self._fields.append(key)
            self._numbers.append(float(value))

    def _add_string(self, key: int, value: str) -> None:
        # Cut twice: padding with invisible characters must not push the words out.
        text = plain(value[: 8 * MAX_TEXT_CHARS]).strip()[:MAX_TEXT_CHARS]
        number = _spelled_number(text) if len(text) <= 40 else None
        if number is None:
            self._strings.append((key, text))
        else:
            self._add_number(key, number)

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
                self._add_value(field_key(name, key), item, depth)
            return
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        for place, item in enumerate(items):
            # Strings and objects in a list are tags, in no order. Numbers are a vector, and whole
            # ones may be tags too.
            is_tag = isinstance(item, str | Mapping)
            self._add_value(key if is_tag else field_key(place, key), item, depth)
            if isinstance(item, int | np.integer) and -LARGEST < int(item) < LARGEST:
                self._strings.append((key, str(item)))


@lru_cache(maxsize=4096)
def _spelled_number(text: str) -> float | None:
    """Return the number that `text` spells, NaN if it spells a missing one, else None."""
    if not text:
        return math.nan
    if text[0] not in "0123456789+-.":
        return _SPELLED.get(text.lower())
    if moment := _MOMENT.fullmatch(text):
        # A moment never comes again, but its time of day does.
        return int(moment[1]) + int(moment[2]) / 60
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


@lru_cache(maxsize=16)
def _blank_table(names: tuple[str, ...], n_rows: int) -> tuple[Ints, Keys, Ints] | None:
    if not all(type(name) is str for name in names):
        return None
    keys, rows = np.array(_field_keys(*names) * n_rows, np.uint32), np.arange(n_rows + 1)
    return rows * len(names), keys, rows * 0


def _table(records: Sequence[Any]) -> Batch | None:
    """Read, all at once, dicts that hold plain numbers under the same few names."""
    if not (records and type(first := records[0]) is dict and len(first) <= _FEW):
        return None
    names, values = tuple(first), list(first.values())
    for record in records[1:]:
        if type(record) is not dict or tuple(record) != names:
            return None
        values += record.values()
    if _are_plain_numbers(values) and (blank := _blank_table(names, len(records))):
        return Batch(blank[0], blank[1], np.array(values, np.float32), blank[2], _NO_TOKENS)
    return None


def encode(records: Sequence[Features]) -> Batch:
    """Raises `BadRecord` for the first record that cannot be read."""
    if (batch := _table(records)) is not None:
        return batch
    encoder = Encoder()
    for record in records:
        encoder.add(record)
    return encoder.batch()
