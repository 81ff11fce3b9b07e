"""The rows that members are grown on: the latest ones, and the last few of every class."""

from dataclasses import dataclass, field

import numpy as np

from billhook.core.kernel import Floats, Ints, kernel, widened

REMEMBERED = 32
"""Rows of each class that outlive the window, so that a rare class is never forgotten."""


@dataclass
class Window:
    """Rows live in slots, which are reused once there are `capacity` of them."""

    capacity: int
    x: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    y: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    w: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    order: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Slots from oldest to newest."""
    latest: Ints = field(default_factory=lambda: np.zeros((0, REMEMBERED), np.int64))
    """(classes, REMEMBERED): the newest slots of each class, newest first, then -1."""

    def __len__(self) -> int:
        return len(self.order)

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.x = widened(self.x, n_columns, fill=np.nan)
        self.latest = widened(self.latest, n_classes, axis=0, fill=-1)

    def add(self, x: Floats, y: Ints, w: Floats) -> None:
        """Add at most half the capacity in rows."""
        held, n_new = len(self), min(len(y), self.capacity - len(self))
        if n_new:
            self.x, self.y, self.w = (
                widened(array, held + n_new, axis=0) for array in (self.x, self.y, self.w)
            )
            self.order = np.concatenate([self.order, held + np.arange(n_new)])
        depth = min(REMEMBERED, self.capacity // (2 * len(self.latest)))
        self.latest[:, depth:] = -1
        slots = _make_room(self.order, self.y, self.latest[:, :depth].copy(), len(y) - n_new, n_new)
        self.x[slots], self.y[slots], self.w[slots] = x, y, w
        _remember(self.latest, slots, y, depth)

    def recent(self, n_rows: int) -> Ints:
        """Return the slots of the last `n_rows`, oldest first."""
        return self.order[max(0, len(self) - n_rows) :]

    def top_up(self, slots: Ints, quota: int, repeat: bool) -> Ints:
        """Return remembered slots that bring each class up to `quota` rows among `slots`.

        With `repeat`, a class that has fewer rows than that gives the same ones again.
        """
        return _top_up(self.latest, self.y, slots, min(quota, REMEMBERED), repeat)


@kernel
def _make_room(order: Ints, y: Ints, kept: Ints, n_freed: int, n_new: int) -> Ints:
    """Move the `n_freed` oldest slots not in `kept` to the end; return the last of `order`."""
    freed = np.empty(n_freed, np.int64)
    found = 0
    for i in range(len(order) if n_freed else 0):
        slot = order[i]
        stays = found == n_freed
        if not stays:
            for other in kept[y[slot]]:
                stays |= other == slot
        if stays:
            order[i - found] = slot
        else:
            freed[found] = slot
            found += 1
    for i in range(n_freed):
        order[len(order) - n_freed + i] = freed[i]
    return order[len(order) - n_freed - n_new :].copy()


@kernel
def _remember(latest: Ints, slots: Ints, y: Ints, depth: int) -> None:
    for i in range(len(slots) if depth else 0):
        for j in range(depth - 1, 0, -1):
            latest[y[i], j] = latest[y[i], j - 1]
        latest[y[i], 0] = slots[i]


@kernel
def _top_up(latest: Ints, y: Ints, slots: Ints, quota: int, repeat: bool) -> Ints:
    counts = np.zeros(len(latest), np.int64)
    for slot in slots:
        counts[y[slot]] += 1
    extra = np.empty(quota * len(latest), np.int64)
    n = 0
    for c in range(len(latest)):
        held = 0
        while held < latest.shape[1] and latest[c, held] >= 0:
            held += 1
        for j in range(counts[c], quota if repeat and held else min(quota, held)):
            extra[n] = latest[c, j % held]
            n += 1
    return extra[:n].copy()
