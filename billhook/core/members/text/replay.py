"""Remember messages, and go over those of the missing classes while labels are one-sided."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from billhook.arrays import Floats, Ints, Keys, empty
from billhook.core.data.batch import NO_LABELS, Rows, starts_of
from billhook.core.members.text.kernels import JUDGE, NEW, REHEARSED, Pass
from billhook.core.storage.tags import stored

MAX_MESSAGES = 1_200
"""Messages remembered, over all classes. A small tenant keeps far fewer: 48 of its first 200."""

HASTE = 4.0
"""How much faster the scorers' biases move during a rehearsal."""
CAUTION = 200
"""With fewer remembered messages than about this, the missing classes get more of the doubt."""
AMPLE = 500
"""With fewer than this, the reports count for less too."""


@stored("replay-buffer")
@dataclass
class ReplayBuffer:
    fresh: float = 1.0
    """The share of the last chunk that was more than a repeat."""
    messages: list[Keys] = field(default_factory=list)
    """The tokens of the remembered messages, oldest first, with their `y` and `fingerprints`."""
    y: Ints = empty(np.int64)
    fingerprints: Ints = empty(np.int64)

    def remember(
        self, rows: Rows, y: Ints, fingerprints: Ints, fresh: Ints, learned: int, doubt: float
    ) -> None:
        """Remember the messages at the places `fresh`, and forget the oldest of large classes."""
        self.fresh, room = len(fresh) / len(y), min(MAX_MESSAGES, max(48, learned**2 // 1_000))
        counts = np.bincount(self.y, minlength=y.max() + 1)
        # A class that has its share gives only a sample, which reaches further back. A one-sided
        # stretch must not push out the classes that it lacks.
        share = room // (8 if doubt else max(1, int(np.count_nonzero(counts))))
        fresh = fresh[(counts[y[fresh]] < share) | ((fingerprints[fresh] % 4 == 0) & (not doubt))]
        self.messages += [rows.tokens_of(place).copy() for place in fresh]
        self.y = np.concatenate([self.y, y[fresh]])
        self.fingerprints = np.concatenate([self.fingerprints, fingerprints[fresh]])
        counts, kept = np.bincount(self.y), np.ones(len(self.y), np.bool_)
        for _ in range(len(self.y) - room):
            counts[counts.argmax()] -= 1
        for label, count in enumerate(counts):
            kept[np.flatnonzero(self.y == label)[::-1][count:]] = False
        self.messages = list(compress(self.messages, kept.tolist()))
        self.y, self.fingerprints = self.y[kept], self.fingerprints[kept]

    def forget(self, fingerprint: int, label: int) -> None:
        for place in np.flatnonzero((self.fingerprints == fingerprint) & (self.y == label))[-1:]:
            del self.messages[place]
            self.y, self.fingerprints = (
                np.delete(self.y, place),
                np.delete(self.fingerprints, place),
            )

    def mixed_with(self, rows: Rows, y: Ints, w: Floats, doubt: float, seed: int) -> Pass:
        """Return the chunk, with remembered messages of the other classes dealt in among it."""
        others = np.flatnonzero(self.y != np.bincount(y).argmax()) if doubt else NO_LABELS
        n_old = round(doubt * self.fresh * len(y)) if len(others) else 0
        if not n_old:
            return Pass.of(rows, y, w)
        rng = np.random.default_rng(seed)
        old = rng.choice(others, n_old, replace=n_old > len(others))
        order = np.argsort(np.concatenate([np.arange(len(y)), rng.random(n_old) * len(y)]))
        messages = [*map(rows.tokens_of, range(len(y))), *(self.messages[i] for i in old)]
        messages = [messages[i] for i in order]
        # Rehearsed messages are soon known by heart. One in three is kept back to set the biases.
        judges = self.fingerprints[old] // 4 % 3 == 0
        trust = min(1, len(others) / AMPLE)
        return Pass(
            starts_of(np.array([len(tokens) for tokens in messages])),
            np.concatenate(messages),
            np.concatenate([y, self.y[old]])[order],
            np.concatenate([w * trust, np.where(judges, 3, 1)], dtype=np.float32)[order],
            np.concatenate([np.full(len(y), NEW), np.where(judges, JUDGE, REHEARSED)])[order],
            HASTE,
            1 + (CAUTION / len(others)) ** 2,
        )
