"""Keep a text model right when its labels turn one-sided, as when only spam gets reported.

On a table, a long run of one class is often real drift, so none of this applies there.
"""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from billhook.core.batch import WORD, Rows, starts_of
from billhook.core.kernel import Doubles, Floats, Ints, Keys, widened
from billhook.core.scoring import JUDGE, NEW, REHEARSED, Lesson

MAX_MESSAGES = 1_200
"""Messages remembered, over all classes. A small tenant keeps far fewer: 48 of its first 200."""

USUAL_ROWS = 3_000
TEXT_WORDS = 3
HASTE = 4.0
CAUTION = 200
"""With fewer remembered messages than about this, the missing classes get more of the doubt."""


@dataclass
class Balance:
    words: float = 0.0
    """Words in a record, lately."""
    usual: Doubles = field(default_factory=lambda: np.zeros(0))
    """Each class's share of the labels, leaving out one-sided stretches."""
    doubt: float = 0.0
    """From 0 to 1: how nearly the other classes have vanished from the latest labels."""
    fresh: float = 1.0
    """The share of the last chunk that was more than a repeat."""
    messages: list[Keys] = field(default_factory=list)
    """The tokens of the remembered messages, oldest first, with their `y` and `prints`."""
    y: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    prints: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def is_text(self) -> bool:
        return self.words >= TEXT_WORDS

    def watch(self, rows: Rows, y: Ints, earlier: Ints, learned: int, n_classes: int) -> None:
        """Take in a chunk. `earlier` is the labels just before it; `learned` counts it too."""
        share = min(1, len(y) / min(learned, USUAL_ROWS))
        self.words += share * (np.count_nonzero(rows.tokens & 3 == WORD) / len(y) - self.words)
        self.usual = widened(self.usual, n_classes)
        latest = np.concatenate([earlier, y])
        top = int(np.bincount(latest[-100:]).argmax())
        others = 1 - self.usual[top]
        # Look back far enough to expect 20 labels of the other classes.
        seen = latest[-int(max(100, 20 / max(others, 1e-3))) :] != top
        ratio = seen.mean() / others if others * len(seen) >= 15 and self.is_text else 1
        self.doubt = float(max(np.clip((0.25 - ratio) / 0.15, 0, 1), self.doubt - len(y) / 200))
        # A chunk of one class may be the start of a run, so it must not make runs seem usual.
        if n_classes == 1 or (y != y[0]).any():
            shares = np.bincount(y, minlength=n_classes) / len(y)
            self.usual += share * (1 - self.doubt) * (shares - self.usual)

    def remember(self, rows: Rows, y: Ints, prints: Ints, fresh: Ints, learned: int) -> None:
        """Remember the messages at the places `fresh`, and forget the oldest of large classes."""
        self.fresh, room = len(fresh) / len(y), min(MAX_MESSAGES, max(48, learned**2 // 1_000))
        counts = np.bincount(self.y, minlength=len(self.usual))
        # A class that has its share gives only a sample, which reaches further back. A one-sided
        # stretch must not push out the classes that it lacks.
        share = room // (8 if self.doubt else max(1, int(np.count_nonzero(counts))))
        fresh = fresh[(counts[y[fresh]] < share) | ((prints[fresh] % 4 == 0) & (not self.doubt))]
        self.messages += [rows.tokens_of(place).copy() for place in fresh]
        self.y = np.concatenate([self.y, y[fresh]])
        self.prints = np.concatenate([self.prints, prints[fresh]])
        counts, kept = np.bincount(self.y), np.ones(len(self.y), np.bool_)
        for _ in range(len(self.y) - room):
            counts[counts.argmax()] -= 1
        for label, count in enumerate(counts):
            kept[np.flatnonzero(self.y == label)[::-1][count:]] = False
        self.messages = list(compress(self.messages, kept.tolist()))
        self.y, self.prints = self.y[kept], self.prints[kept]

    def lesson(self, rows: Rows, y: Ints, w: Floats, rng: np.random.Generator) -> Lesson:
        """Return the chunk, with remembered messages of the other classes dealt in among it."""
        others = np.flatnonzero(self.y != np.bincount(y).argmax())
        n_old = round(self.doubt * self.fresh * len(y)) if len(others) else 0
        if not n_old:
            return Lesson.of(rows, y, w)
        old = rng.choice(others, n_old, replace=n_old > len(others))
        order = np.argsort(np.concatenate([np.arange(len(y)), rng.random(n_old) * len(y)]))
        messages = [*map(rows.tokens_of, range(len(y))), *(self.messages[i] for i in old)]
        messages = [messages[i] for i in order]
        # Rehearsed messages are soon known by heart. One in three is kept back to set the biases.
        judges = self.prints[old] // 4 % 3 == 0
        return Lesson(
            starts_of(np.array([len(tokens) for tokens in messages])),
            np.concatenate(messages),
            np.concatenate([y, self.y[old]])[order],
            np.concatenate([w, np.where(judges, 3, 1)], dtype=np.float32)[order],
            np.concatenate([np.full(len(y), NEW), np.where(judges, JUDGE, REHEARSED)])[order],
            HASTE,
            1 + (CAUTION / len(others)) ** 2,
        )
