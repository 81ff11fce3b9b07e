"""Labels and weights: which are usable, and which spellings mean the same class."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from billhook.core.data.limits import MAX_CLASSES, MAX_LABEL_CHARS, MAX_WEIGHT
from billhook.core.storage.tags import stored
from billhook.errors import BadRecord

Label = str | int | float | bool

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys((0x200B, 0xFEFF))
"""Full-width letters are the usual ones, and a zero-width space or byte order mark is nothing."""


def check_label(value: Any) -> Label:
    """Return `value` as a plain Python label, or raise `BadRecord`."""
    if getattr(value, "shape", None) == ():  # One of numpy's, which `classify` must not import.
        value = value.item()
    if isinstance(value, str):
        if not (value := value.strip()):
            raise BadRecord("the label is empty")
        if len(value) > MAX_LABEL_CHARS:
            raise BadRecord(f"the label is longer than {MAX_LABEL_CHARS} characters")
        return value
    if (
        value is None
        or str(value) in ("<NA>", "NaT")
        or (isinstance(value, float) and not math.isfinite(value))
    ):
        raise BadRecord("the label is missing")
    if isinstance(value, int | float):
        return value
    raise BadRecord(f"the label must be a string, number or boolean, not {type(value).__name__}")


def label_key(label: Label) -> str:
    """Name the class that a label spells. Equal keys are one class.

    >>> [label_key(label) for label in (1, 1.0, "1", True, "true", "Spam", "spam ")]
    ['1', '1', '1', 'true', 'true', 'spam', 'spam']
    """
    text = unicodedata.normalize("NFC", str(label).translate(_NARROW).strip().casefold())
    # Only trailing zeros go: "007" and "7" may well be two product codes.
    whole, point, fraction = text.partition(".")
    if point and whole.removeprefix("-").isdecimal() and not fraction.strip("0"):
        return "0" if whole == "-0" else whole
    return text


def check_weight(value: Any) -> float:
    """Return a sample weight as a float, or raise `BadRecord`."""
    try:
        weight = float(value) if isinstance(value, Real | str) else math.nan
    except ValueError, OverflowError:
        weight = math.nan
    if not 0 <= weight <= MAX_WEIGHT:
        raise BadRecord(f"the sample weight must be a number from 0 to {MAX_WEIGHT:,.0f}")
    return weight


@stored("classes")
@dataclass
class Classes:
    """A model's classes, numbered in order of appearance and spelled as they first were."""

    labels: list[Label] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Format 1 could hold two spellings of one class, and the first is the one to learn on.
        self._by_key = {label_key(label): n for n, label in reversed([*enumerate(self.labels)])}
        self._by_spelling: dict[tuple[type, Label], int] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, value: Any) -> int:
        """Return the number of the class that `value` spells, or the one that `add` would give."""
        try:
            return self._by_spelling[type(value), value]
        except KeyError, TypeError:
            number = self._by_key.get(label_key(check_label(value)), len(self))
        if number == MAX_CLASSES:
            raise BadRecord(
                f"the label would be class {MAX_CLASSES + 1}, and the limit is {MAX_CLASSES}; "
                "does the label field hold ids or amounts?"
            )
        if number < len(self) and len(self._by_spelling) < 4 * MAX_CLASSES:
            self._by_spelling[type(value), value] = number
        return number

    def known(self, values: Sequence[Any]) -> list[int]:
        """Return the classes of `values` if `find` has met each spelling, and else nothing."""
        try:
            return [*map(self._by_spelling.__getitem__, zip(map(type, values), values))]  # noqa: B905
        except KeyError, TypeError:
            return []

    def number_of(self, label: Label | None) -> int:
        """Return the number of the class that `label` spells, or -1."""
        return -1 if label is None else self._by_key.get(label_key(label), -1)

    def add(self, value: Any) -> None:
        label = check_label(value)
        self._by_key[label_key(label)] = len(self)
        # Python takes True for 1, and the two could not both be keys of one dict of probabilities.
        self.labels.append(label_key(label) if label in self.labels else label)
