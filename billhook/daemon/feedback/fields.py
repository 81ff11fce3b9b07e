"""Tells a whole labelled record from a label that has fields of its own, such as `reviewer`.

On the routes that take both, each is an id, a label and other fields. So the fields are compared
with those that the tenant's records usually have.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any

from billhook.connectors.records import is_empty
from billhook.core.data.labels import label_key

USUAL_SHARE = 0.9
"""A field is usual if this share of the recent records have a value in it."""
SHARE_WITH_STRANGERS = 0.75
"""A record has over half of the usual fields. Where labels come late, one that also has unknown
fields must have over this share."""
RECENT_RECORDS = 200
"""The counts are halved whenever they reach this."""
ENOUGH_RECORDS = 20
"""Fewer show too little of a tenant's fields to overrule a batch of as many rows."""
MAX_FIELDS, MAX_NOTES = 256, 64
NOVEL_SHARE = 0.02
"""Where more of the records than this have only new fields, as word counts do, that is normal."""

_PLAIN = {str, int, float, bool}
_CACHED_CHARS, _PREFIX_CHARS = 16_384, 256
"""Names can be as long as a record, so these bound the memory that they take."""

Features = Mapping[str, Any]
Fields = frozenset[int]
"""Hashes of paths, since a field's name may be a user's text."""


class Reading(Enum):
    RECORD = "record"
    LABEL = "label"
    UNCLEAR = "unclear"


@dataclass
class FieldProfile:
    counts: dict[int, float] = field(default_factory=dict)
    """How many of the recent records had each field."""
    records: float = 0
    novel: float = 0
    """Those of them that had no field that was seen before."""
    predicted: int = 0
    """Records that were kept for a late label, up to `ENOUGH_RECORDS`."""
    doubted: int = 0
    """Rows that were set aside while the records were too few to go by."""
    notes: list[int] = field(default_factory=list)
    """The fields that labels have been seen to bring, and that records lack."""

    def __post_init__(self) -> None:
        self._only_shape: Fields | None = None
        """Fields that every recent record had, and no others. Most tenants' records are so."""

    def observe(self, features: Features, is_predicted: bool = False) -> None:
        """Take in a record."""
        self.predicted = min(ENOUGH_RECORDS, self.predicted + is_predicted)
        if (fields := _fields(features)) == self._only_shape:
            return
        if self.records >= ENOUGH_RECORDS and self.counts == dict.fromkeys(fields, self.records):
            self._only_shape = fields
            return
        self._only_shape = None
        self.novel += bool(self.counts) and fields.isdisjoint(self.counts)
        self.records += 1
        for each in sorted(fields):
            if each in self.counts or len(self.counts) < MAX_FIELDS:
                self.counts[each] = self.counts.get(each, 0) + 1
        if self.records >= RECENT_RECORDS:
            self.counts = {each: count / 2 for each, count in self.counts.items() if count > 1}
            self.records, self.novel = self.records / 2, self.novel / 2

    def observe_label(self, features: Features) -> None:
        """Take in a label that has met its record."""
        if new := _fields(features) - self.counts.keys() - set(self.notes):
            self.notes = [*self.notes, *sorted(new)][-MAX_NOTES:]

    def was_a_label(self, learned: Features, predicted: Features) -> bool:
        """Whether a row that was learned was really the label of the record now predicted under
        its id. Before a tenant's first records, nothing shows that."""
        fields = _fields(learned)
        if not fields.isdisjoint(_fields(predicted)):
            return False
        if self.predicted < ENOUGH_RECORDS and fields >= self._usual() > set():
            self.counts, self.records, self._only_shape = {}, 0, None  # They were all labels.
            self.observe_label(learned)
        return fields.issubset(self.notes)

    def read(self, features: Features, n_rows: int = 1) -> Reading:
        """Say what a labelled row is whose id is unknown. It came among `n_rows`."""
        if (fields := _fields(features)) == self._only_shape:
            return Reading.RECORD
        usual, strangers = self._usual(), fields - self.counts.keys()
        is_novel = strangers == fields and self.novel <= NOVEL_SHARE * self.records
        needed = SHARE_WITH_STRANGERS if strangers and self.predicted else 0.5
        if not is_novel and (not usual or len(usual & fields) > needed * len(usual)):
            return Reading.RECORD
        if strangers and strangers.issubset(self.notes):
            return Reading.LABEL
        if self.records < ENOUGH_RECORDS:
            is_doubted = self.predicted > 0 and self.doubted + n_rows < ENOUGH_RECORDS
            self.doubted += is_doubted
            return Reading.UNCLEAR if is_doubted else Reading.RECORD
        predicts = self.predicted >= ENOUGH_RECORDS
        if is_novel:
            return Reading.LABEL if predicts else Reading.UNCLEAR
        if strangers:
            is_short = predicts or len(fields) < len(usual)
        else:  # A record with many nulls still names its fields.
            is_short = predicts and 2 * len(usual & _fields(features, True)) <= len(usual)
        return Reading.UNCLEAR if is_short else Reading.RECORD

    def read_beside(self, features: Features, kept: Features, was_predicted: bool) -> Reading:
        """As `read`, for a row with the id of a kept record, which it does not repeat."""
        if not _lacks(features, kept):
            return Reading.RECORD
        is_usual = self.read(features, ENOUGH_RECORDS) is Reading.RECORD
        if was_predicted:  # A label is due, so only what is plainly another record is one.
            has_strangers = not _fields(features) <= self.counts.keys()
            is_usual = is_usual and not has_strangers and _mostly_differs(features, kept)
        return Reading.RECORD if is_usual else Reading.LABEL

    def _usual(self) -> set[int]:
        return {each for each, count in self.counts.items() if count >= USUAL_SHARE * self.records}


def _fields(features: Features, with_empty: bool = False) -> Fields:
    values = features.values()
    if _PLAIN.issuperset(map(type, values)) and "" not in values:
        names = tuple(features)
    else:
        names = tuple(_paths(features, with_empty))
    return _hashed(names) if sum(map(len, names)) > _CACHED_CHARS else _cached(names)


def _paths(features: Features, with_empty: bool, prefix: str = "") -> Iterator[str]:
    for name, value in features.items():
        if type(value) is dict and value:
            yield from _paths(value, with_empty, f"{prefix}{name}."[-_PREFIX_CHARS:])
        elif with_empty or not is_empty(value):
            yield prefix + name


def _hashed(names: tuple[str, ...]) -> Fields:
    return frozenset(zlib.crc32(name.encode()) for name in names)


_cached = lru_cache(64)(_hashed)


def _lacks(given: Any, kept: Any) -> bool:
    if isinstance(given, dict) and isinstance(kept, dict):
        return any(_lacks(given.get(name), value) for name, value in kept.items())
    return is_empty(given) and not is_empty(kept)


def _mostly_differs(given: Mapping[str, Any], kept: Mapping[str, Any]) -> bool:
    differing = [given[name] != value for name, value in kept.items() if name in given]
    return 2 * sum(differing) >= len(differing)


def repeats(given: Any, kept: Any) -> bool:
    """Whether a row is a kept record again, perhaps with further fields. A number may have come as
    text one time, and as a number the other."""
    if given == kept or (is_empty(kept) and is_empty(given)):
        return True
    if isinstance(given, dict) and isinstance(kept, dict):
        return all(repeats(given.get(name), value) for name, value in kept.items())
    return label_key(given) == label_key(kept) and type(given) is not type(kept)
