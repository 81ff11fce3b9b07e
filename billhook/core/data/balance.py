"""Tell when a text model's labels turn one-sided, as when only spam gets reported.

On a table, a long run of one class is often real drift, so this does not apply there. It goes by
the whole stream, because a specialist's own rows may well be of one class.
"""

from dataclasses import dataclass

import numpy as np

from billhook.arrays import Doubles, Ints, empty, widened
from billhook.core.data.batch import WORD, Rows
from billhook.core.storage.tags import stored

USUAL_ROWS = 3_000
LATEST_ROWS = 1_000
TEXT_WORDS = 3


@stored("balance")
@dataclass
class Balance:
    words: float = 0.0
    """Words in a record, lately."""
    usual: Doubles = empty(np.float64)
    """Each class's share of the labels, leaving out one-sided stretches."""
    doubt: float = 0.0
    """From 0 to 1: how nearly the other classes have vanished from the latest labels."""
    counts: Ints = empty(np.int64)
    """Labels of each class, ever."""
    latest: Ints = empty(np.int64)
    """The last labels, since the first that came with tokens."""

    @property
    def is_text(self) -> bool:
        return self.words >= TEXT_WORDS

    def watch(self, rows: Rows, y: Ints, learned: int, n_classes: int) -> None:
        """Take in a chunk. `learned` counts it too."""
        if not (self.words or len(rows.tokens)):
            return
        share = min(1, len(y) / min(learned, USUAL_ROWS))
        self.words += share * (np.count_nonzero(rows.tokens & 3 == WORD) / len(y) - self.words)
        self.usual = widened(self.usual, n_classes)
        self.counts = widened(self.counts, n_classes) + np.bincount(y, minlength=n_classes)
        latest = self.latest = np.concatenate([self.latest[-LATEST_ROWS:], y])
        top = int(np.bincount(latest[-100:]).argmax())
        others = 1 - self.usual[top]
        # Look back far enough to expect 20 labels of the other classes.
        seen = latest[-int(max(100, 20 / max(others, 1e-3))) :] != top
        # Classes that were hardly there, as in a model's first few labels, cannot have vanished.
        expected = min(others * len(seen), self.counts.sum() - self.counts[top])
        ratio = seen.mean() / others if expected >= 15 and self.is_text else 1
        self.doubt = float(max(np.clip((0.25 - ratio) / 0.15, 0, 1), self.doubt - len(y) / 200))
        # A chunk of one class may be the start of a run, so it must not make runs seem usual.
        if n_classes == 1 or (y != y[0]).any():
            shares = np.bincount(y, minlength=n_classes) / len(y)
            self.usual += share * (1 - self.doubt) * (shares - self.usual)
