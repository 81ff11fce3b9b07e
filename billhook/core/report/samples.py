"""A few learned records, as hashes and numbers, from which the report on the fields is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.arrays import Ints
from billhook.core.data.batch import GRAM, Batch, joined
from billhook.core.storage.tags import check_range, check_shape, stored

PIECE_ROWS, PIECE_ENTRIES = 100, 12_000
"""A piece has about this many records, or fewer if they have so many numbers and tokens."""

RECENT_PIECES, EARLIER_PIECES, EARLIER_ROWS = 4, 5, 20_000
"""The earlier pieces are spread over this many labels."""

DRIFT_PIECES = 2
"""A drift is taken to have begun within this many of the latest pieces."""

RARE_SHARE, RARE_ROWS = 0.03, 40
"""The latest few records of classes as rare as this are kept apart, or there would be none."""


@stored("sample")
@dataclass
class Sample:
    """Immutable, but for the order of each record's fields."""

    batch: Batch
    y: Ints
    learned: int
    """How many labels had been learned with its last record."""

    def __post_init__(self) -> None:
        self._is_in_order = False

    def __len__(self) -> int:
        return len(self.y)

    @classmethod
    def join(cls, parts: Sequence[Sample]) -> Sample:
        batch = joined([part.batch for part in parts])
        return cls(batch, np.concatenate([part.y for part in parts]), parts[-1].learned)

    def tail(self, n_rows: int) -> Sample:
        """Return the last records that fit in a piece. Long texts keep only their words."""
        first = max(0, len(self) - n_rows)
        batch = self.batch.slice(first, len(self))
        if len(batch.tokens) > PIECE_ENTRIES:
            batch = _without_grams(batch)
        if len(batch.tokens) + len(batch.fields) > PIECE_ENTRIES:
            sizes = batch.starts + batch.token_starts
            cut = min(int(sizes.searchsorted(sizes[-1] - PIECE_ENTRIES)), len(batch) - 1)
            batch, first = batch.slice(cut, len(batch)), first + cut
        # A copy, since a batch holds on to its rows once they have been laid out.
        return Sample(replace(batch), self.y[first:].copy(), self.learned)

    def put_in_order(self) -> None:
        if not self._is_in_order:
            self.batch, self._is_in_order = self.batch.in_key_order(), True


def _without_grams(batch: Batch) -> Batch:
    kept = batch.tokens & 3 != GRAM
    kept[1:] |= batch.owners[1:] != batch.owners[:-1]  # No field goes missing.
    places = np.flatnonzero(kept)
    starts = places.searchsorted(batch.token_starts)
    return replace(
        batch, token_starts=starts, tokens=batch.tokens[places], owners=batch.owners[places]
    )


@stored("samples")
@dataclass
class Samples:
    """Each list is oldest first, and is replaced rather than changed, so a copy is safe to read."""

    recent: list[Sample] = field(default_factory=list)
    earlier: list[Sample] = field(default_factory=list)
    rare: list[Sample] = field(default_factory=list)
    before_drift: list[Sample] = field(default_factory=list)
    after_drift: list[Sample] = field(default_factory=list)
    open_rows: int = 0
    """The labels that the last of `recent` stands for, while they are too few for a piece."""

    def add(self, chunk: Sample, class_counts: Ints) -> None:
        is_rare = class_counts < RARE_SHARE * class_counts.sum()
        if is_rare.any() and len(places := np.flatnonzero(is_rare.take(chunk.y, mode="clip"))):
            places = places[-RARE_ROWS:]
            new = Sample(chunk.batch.take(places.tolist()), chunk.y[places], chunk.learned)
            self.rare = [Sample.join([*self.rare, new]).tail(RARE_ROWS)]
        recent, n_rows = self.recent, self.open_rows + len(chunk)
        if self.open_rows:
            recent, chunk = recent[:-1], Sample.join([recent[-1], chunk])
        self.open_rows = n_rows if n_rows < PIECE_ROWS else 0
        self.recent = [*recent[1 - RECENT_PIECES :], chunk.tail(PIECE_ROWS)]
        if len(recent) == RECENT_PIECES:
            self.earlier = _thinned([*self.earlier, recent[0]])

    def note_drift(self) -> None:
        before = [*self.earlier, *self.recent[: -DRIFT_PIECES - 1]]
        self.before_drift, self.after_drift = before[-3:], self.recent[-DRIFT_PIECES:]

    def pieces(self) -> list[Sample]:
        return [*self.recent, *self.earlier, *self.rare, *self.before_drift, *self.after_drift]

    def check(self, n_classes: int) -> None:
        for piece in self.pieces():
            piece.batch.check()
            check_shape(piece.y, len(piece.batch))
            check_range(piece.y, n_classes)


def _thinned(pieces: list[Sample]) -> list[Sample]:
    """Drop the piece whose neighbours are closest for its age, so that gaps grow with age."""
    if len(pieces) <= EARLIER_PIECES:
        return pieces
    ages = [pieces[-1].learned - piece.learned for piece in pieces]
    inner = range(1, len(pieces) - 1)
    dropped = min(inner, key=lambda at: (ages[at - 1] - ages[at + 1]) / ages[at - 1])
    dropped = 0 if ages[0] > EARLIER_ROWS else dropped
    return pieces[:dropped] + pieces[dropped + 1 :]
