"""Tells a whole labelled record from a label that has fields of its own, such as `reviewer`.

On the routes that take both, each is an id, a label and other fields. So the fields are compared
with those that the tenant's records usually have.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any

from billhook.connectors.records import is_empty
from billhook.core.data.labels import label_key

USUAL_SHARE = 0.9
"""A field is usual if this share of the recent records have it."""
RECENT_RECORDS = 200
"""The counts are halved whenever they reach this."""
ENOUGH_RECORDS = 20
"""With fewer labelled records and no predicted one, nothing is known of a tenant's fields."""
MAX_FIELDS = 256
NOVEL_SHARE = 0.02
"""Where more of the records than this have only new fields, as word counts do, that is normal."""


class Reading(Enum):
    RECORD = "record"
    LABEL = "label"
    UNCLEAR = "unclear"


@dataclass
class FieldProfile:
    counts: dict[int, float] = field(default_factory=dict)
    """How many of the recent records had each field, by a hash of its name."""
    records: float = 0
    novel: float = 0
    """Those of them that had no field that was seen before."""
    predicts: bool = False
    """Whether the tenant has ever kept a record for a late label."""
    notes: list[int] = field(default_factory=list)
    """The fields of labels that were taken for records, before any record had come."""

    def __post_init__(self) -> None:
        self._only_shape: tuple[str, ...] | None = None
        """Names that every recent record had, and no others. Most tenants' records are so."""

    def observe_predicted(self, features: Mapping[str, Any]) -> None:
        """If the first has nothing in common with the rows before it, those were labels."""
        if not self.predicts and self._usual_fields() and self._is_novel(features):
            self.notes, self.counts, self.records = list(self.counts), {}, 0
        self.predicts = True
        self.observe(features)

    def was_a_label(self, features: Mapping[str, Any]) -> bool:
        return bool(self.notes) and _hashed(tuple(features)).issubset(self.notes)

    def _is_novel(self, features: Mapping[str, Any]) -> bool:
        return _hashed(tuple(features)).isdisjoint(self.counts)

    def _usual_fields(self) -> set[int]:
        return {each for each, count in self.counts.items() if count >= USUAL_SHARE * self.records}

    def observe(self, features: Mapping[str, Any]) -> None:
        if (names := tuple(features)) == self._only_shape:
            return
        fields = _hashed(names)
        if self.records >= ENOUGH_RECORDS and self.counts == dict.fromkeys(fields, self.records):
            self._only_shape = names
            return
        self._only_shape = None
        self.novel += bool(self.counts) and self._is_novel(features)
        self.records += 1
        for each in sorted(fields):
            if each in self.counts or len(self.counts) < MAX_FIELDS:
                self.counts[each] = self.counts.get(each, 0) + 1
        if self.records >= RECENT_RECORDS:
            self.counts = {each: count / 2 for each, count in self.counts.items() if count > 1}
            self.records, self.novel = self.records / 2, self.novel / 2

    def read(self, features: Mapping[str, Any], kept: Mapping[str, Any] | None = None) -> Reading:
        """Say what a labelled row is. `kept` is the record that was predicted under its id."""
        if kept is not None and _lacks(features, kept):
            is_another = (
                self._has_no_strangers(features) and self._reading(features) is Reading.RECORD
            )
            return (
                Reading.RECORD if is_another and _mostly_differs(features, kept) else Reading.LABEL
            )
        return Reading.RECORD if kept is not None else self._reading(features)

    def repeats(self, features: Mapping[str, Any], kept: Mapping[str, Any]) -> bool:
        """Whether a row is a kept record again, perhaps with fields that no record has."""
        more = {
            name: value
            for name, value in features.items()
            if name not in kept and not is_empty(value)
        }
        return _contains(features, kept) and self._is_novel(more)

    def _has_no_strangers(self, features: Mapping[str, Any]) -> bool:
        return _hashed(tuple(features)) <= self.counts.keys()

    def _reading(self, features: Mapping[str, Any]) -> Reading:
        names = tuple(features)
        if names == self._only_shape or not (self.predicts or self.records >= ENOUGH_RECORDS):
            return Reading.RECORD
        if self._is_novel(features) and self.novel <= NOVEL_SHARE * self.records:
            return Reading.LABEL if self.predicts else Reading.UNCLEAR
        usual = self._usual_fields()
        if not (self.predicts and (lacking := usual - _hashed(names))):
            return Reading.RECORD
        lacks_few = 2 * len(lacking) < len(usual)
        return Reading.RECORD if lacks_few and self._has_no_strangers(features) else Reading.UNCLEAR


@lru_cache(maxsize=64)
def _hashed(names: tuple[str, ...]) -> frozenset[int]:
    return frozenset(zlib.crc32(name.encode()) for name in names)


def _lacks(given: Any, kept: Any) -> bool:
    if isinstance(given, dict) and isinstance(kept, dict):
        return any(_lacks(given.get(name), value) for name, value in kept.items())
    return given is None and not is_empty(kept)


def _mostly_differs(given: Mapping[str, Any], kept: Mapping[str, Any]) -> bool:
    differing = [given[name] != value for name, value in kept.items() if name in given]
    return 2 * sum(differing) >= len(differing)


def _contains(given: Any, kept: Any) -> bool:
    """A number may have come as text one time, and as a number the other."""
    if given == kept or (is_empty(kept) and is_empty(given)):
        return True
    if isinstance(given, dict) and isinstance(kept, dict):
        return all(_contains(given.get(name), value) for name, value in kept.items())
    return label_key(given) == label_key(kept) and type(given) is not type(kept)
