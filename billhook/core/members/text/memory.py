"""The messages that the SVM goes on refitting, and which of them give way when it is full."""

from dataclasses import dataclass, replace

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, Keys, empty, lengthened, widened
from billhook.core.data.batch import Rows, starts_of
from billhook.core.members.text.ledger import Ledger
from billhook.core.storage.tags import check_range, check_shape, check_that, stored

MAX_MESSAGES, MAX_TOKENS = 3_000, 3_000_000
SPARE_SHARE = 1 / 8
"""The memory grows by this share before it is trimmed, which copies all of it."""

OTHERS_SPACING = 3
"""Each class keeps its latest sampled messages, as many support vectors, and for every this many of
those one other message. So no run of one class, of mistakes or of repeats pushes out the rest."""

FAMILIAR_SHARE = 0.25

N_NOTES = 9
CLASS, WEIGHT, BORN, COUNT, NORM, MARGIN, FIRST_MARGIN, IS_SAMPLED, IS_IMPLIED = range(N_NOTES)
"""The notes on a message: its class and weight; how many labels its class had with it; what it has
added to its tokens' counts; the length of its values when its multiplier was set; how far ahead the
other messages put its class at its last visit; the same when it came;
whether it is part of a fair sample of its class; and whether its label is only implied."""


@stored("memory")
@dataclass
class Memory:
    """Messages are oldest first. `starts` counts through `settled` and then `recent`.

    Copies share `settled`, which holds nearly all the tokens and is never written to.
    """

    starts: Ints = empty(np.int64, 1)
    settled: Keys = empty(np.uint32)
    recent: Keys = empty(np.uint32)
    notes: Doubles = empty(np.float64, 0, N_NOTES)
    pushes: Floats = empty(np.float32, 0, 1)
    """(messages, classes): what each has added to its tokens' weights."""
    fingerprints: Ints = empty(np.int64)
    """0 for a message of the unfinished chunk."""
    n_dropped: Ints = empty(np.int64, 1)
    """True labels of each class that it no longer holds."""

    def __len__(self) -> int:
        return len(self.notes)

    def classes(self) -> Ints:
        return self.notes[:, CLASS].astype(np.int64)

    def rows(self) -> Rows:
        tokens = np.concatenate([self.settled, self.recent]) if len(self.recent) else self.settled
        return Rows(np.zeros((len(self), 0), np.float32), self.starts, tokens)

    def n_distinct(self, label: int) -> int:
        """Return how many different messages have had this true label."""
        mine = self.fingerprints[(self.notes[:, CLASS] == label) & (self.notes[:, IS_IMPLIED] == 0)]
        return int(self.n_dropped[label] + len(np.unique(mine[mine > 0])) + (mine == 0).sum())

    def variety(self, label: int) -> float:
        """Return `n_distinct`, with the messages that taught nothing new counting for less."""
        n_distinct, mine = self.n_distinct(label), self.notes[self.notes[:, CLASS] == label]
        n_novel = min(n_distinct, int(np.count_nonzero(mine[mine[:, IS_IMPLIED] == 0, COUNT])))
        return float(n_novel + FAMILIAR_SHARE * (n_distinct - n_novel))

    def resize(self, n_classes: int) -> None:
        self.n_dropped = widened(self.n_dropped, n_classes)
        self.pushes = widened(self.pushes, n_classes)

    def add(self, rows: Rows, y: Ints, w: Floats) -> None:
        held, n_tokens = len(self), len(self.recent)
        self.recent = lengthened(self.recent, n_tokens + len(rows.tokens))
        self.recent[n_tokens:] = rows.tokens
        self.starts = np.concatenate([self.starts, self.starts[-1] + rows.token_starts[1:]])
        self.notes, self.pushes, self.fingerprints = (
            lengthened(column, held + len(y))
            for column in (self.notes, self.pushes, self.fingerprints)
        )
        self.notes[held:, CLASS], self.notes[held:, WEIGHT] = y, w

    def trim(self) -> Ledger | None:
        """Now and then, drop what does not fit. Return the entries of those that were learned."""
        if len(self.recent) <= SPARE_SHARE * len(self.settled) and (
            len(self) <= (1 + SPARE_SHARE) * MAX_MESSAGES
        ):
            return None
        ranked = np.argsort(self._ranks(), kind="stable")[:MAX_MESSAGES]
        is_kept = np.zeros(len(self), np.bool_)
        is_kept[ranked[np.diff(self.starts)[ranked].cumsum() <= MAX_TOKENS]] = True
        gone = ~is_kept & (self.notes[:, COUNT] > 0)
        counts = self.notes[gone, COUNT].astype(np.float32)
        entries = Ledger(self.fingerprints[gone], self.classes()[gone], counts, self.pushes[gone])
        dropped = self.classes()[~is_kept & (self.notes[:, IS_IMPLIED] == 0)]
        self.n_dropped = self.n_dropped + np.bincount(dropped, minlength=len(self.n_dropped))
        self.keep(is_kept)
        return entries

    def _ranks(self) -> Doubles:
        """Return how soon each message should go: the higher, the sooner."""
        y, is_true = self.classes(), self.notes[:, IS_IMPLIED] == 0
        ranks = OTHERS_SPACING * _later_ones(2 * y + is_true).astype(np.float64)
        for is_prized in (self.notes[:, IS_SAMPLED] > 0, is_true & self.pushes.any(axis=1)):
            ranks[is_prized] = np.minimum(ranks[is_prized], _later_ones(y[is_prized]))
        return ranks

    def keep(self, is_kept: Bools) -> None:
        """Drop the other messages, and settle these."""
        edges = self.starts[np.flatnonzero(np.diff(is_kept, prepend=False, append=False))].tolist()
        split, pieces = len(self.settled), [self.settled[:0]]
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            pieces.append(self.settled[first:stop])
            pieces.append(self.recent[max(0, first - split) : max(0, stop - split)])
        self.settled, self.recent = np.concatenate(pieces), np.zeros(0, np.uint32)
        self.starts = starts_of(np.diff(self.starts)[is_kept])
        self.notes, self.pushes = self.notes[is_kept], self.pushes[is_kept]
        self.fingerprints = self.fingerprints[is_kept]

    def copy(self) -> Memory:
        changing = ("recent", "notes", "pushes", "fingerprints")
        return replace(self, **{name: getattr(self, name).copy() for name in changing})

    def check(self, n_classes: int) -> None:
        check_shape(self.notes, len(self), N_NOTES)
        check_shape(self.pushes, len(self), n_classes)
        check_shape(self.n_dropped, n_classes)
        check_shape(self.fingerprints, len(self))
        check_shape(self.starts, len(self) + 1)
        check_range(self.notes[:, CLASS], n_classes)
        check_that(self.settled.ndim == self.recent.ndim == 1 and len(self.settled) in self.starts)
        check_that(self.starts[0] == 0 and self.starts[-1] == len(self.settled) + len(self.recent))
        check_that(np.all(np.diff(self.starts) >= 0) and np.isfinite(self.notes).all())


def _later_ones(groups: Ints) -> Ints:
    """Count, for each item, the later ones of its group.

    >>> _later_ones(np.array([0, 1, 0, 0])).tolist()
    [2, 0, 1, 0]
    """
    order, counts = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    counts[order] = np.bincount(groups).cumsum()[groups[order]] - 1 - np.arange(len(groups))
    return counts
