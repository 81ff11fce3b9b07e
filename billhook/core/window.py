"""The rows that members are grown on: the latest ones, and the last few of every class."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Floats, Ints, kernel, scramble, step, widened

REMEMBERED = 32
"""Rows of each class that outlive the window, so that a rare class is never forgotten."""


@dataclass
class Window:
    """Rows live in slots, which are reused once there are `capacity` of them."""

    capacity: int
    x: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    y: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    w: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    prints: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    order: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Slots from oldest to newest."""
    latest: Ints = field(default_factory=lambda: np.zeros((0, REMEMBERED), np.int64))
    """(classes, REMEMBERED): the newest slots of each class, newest first, then -1."""

    def __len__(self) -> int:
        return len(self.order)

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.x = widened(self.x, n_columns, fill=np.nan)
        self.latest = widened(self.latest, n_classes, axis=0, fill=-1)

    def add(self, x: Floats, y: Ints, w: Floats, prints: Ints) -> None:
        """Add at most half the capacity in rows."""
        held, n_new = len(self), min(len(y), self.capacity - len(self))
        if n_new:
            columns = (_longer(a, held + n_new) for a in (self.x, self.y, self.w, self.prints))
            self.x, self.y, self.w, self.prints = columns
            self.order = np.concatenate([self.order, held + np.arange(n_new)])
        depth = min(REMEMBERED, self.capacity // (2 * len(self.latest)))
        self.latest[:, depth:] = -1
        slots = _make_room(self.order, self.y, self.latest[:, :depth].copy(), len(y) - n_new, n_new)
        self.x[slots], self.y[slots], self.w[slots] = x, y, w
        self.prints[slots] = prints
        _remember(self.latest, slots, y, depth)

    def relabel(self, fingerprint: int, old: int, new: int) -> bool:
        """Give the newest such row its `new` class. Return whether there was one."""
        found = self.order[((self.prints == fingerprint) & (self.y == old))[self.order]][-1:]
        self.y[found] = new
        for label in (old, new) if len(found) else ():
            newest = self.order[self.y[self.order] == label][::-1][:REMEMBERED]
            self.latest[label] = widened(newest, REMEMBERED, fill=-1)
        return bool(len(found))

    def recent(self, n_rows: int) -> Ints:
        """Return the slots of the last `n_rows`, oldest first."""
        return self.order[max(0, len(self) - n_rows) :]

    def with_rare(self, n_rows: int, quota: int) -> Ints:
        """Return `recent(n_rows)`, after remembered rows that bring each class up to `quota`."""
        slots = self.recent(n_rows)
        return np.concatenate([_top_up(self.latest, self.y, slots, quota, False)[::-1], slots])

    def bootstrap(self, span: int, n_rows: int, quota: int, seed: int) -> Ints:
        """Draw `n_rows` slots from the last `span`. Before them come up to 128 remembered ones,
        repeated if need be, that bring each class up to `quota`."""
        return _bootstrap(self.recent(span), self.latest, self.y, n_rows, quota, seed)

    def lesson(self, n_new: int, n_old: int, span: int, seed: int) -> Ints:
        """Return the last `n_new` slots in order, with `n_old` from the last `span` among them.

        Newer ones are likelier, and one in 5 is a remembered row of a class drawn at random.
        """
        return _lesson(self.recent(span), self.latest, n_new, n_old, seed)


def _longer(array: NDArray[Any], n_rows: int) -> NDArray[Any]:
    """Return a view with `n_rows`, on a buffer that has room to spare so that growing is cheap."""
    buffer = array.base if isinstance(array.base, np.ndarray) else array
    return (buffer if len(buffer) >= n_rows else widened(array, n_rows * 9 // 8, axis=0))[:n_rows]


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
    """Return remembered slots for the classes that have under `quota` rows among `slots`."""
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


@step
def _draw(seed: int, index: int) -> float:
    """Return the `index`th number in [0, 1) from `seed`."""
    return (scramble(scramble(np.uint64(seed)) + np.uint64(index)) >> np.uint64(11)) * 2.0**-53


@kernel
def _bootstrap(span: Ints, latest: Ints, y: Ints, n_rows: int, quota: int, seed: int) -> Ints:
    slots = np.empty(128 + n_rows, np.int64)
    # One row from each of `n_rows` equal stretches, dealt in random order.
    for i in range(n_rows):
        place = 128 + int(_draw(seed, -i) * (i + 1))
        slots[128 + i] = slots[place]
        slots[place] = span[int((i + _draw(seed, i + 1)) * len(span) / n_rows)]
    rare = _top_up(latest, y, slots[128:], quota, np.bool_(True))
    n_rare = min(128, len(rare))
    for i in range(n_rare):
        pick = i + int(_draw(seed, n_rows + i + 1) * (len(rare) - i))
        slots[127 - i], rare[pick] = rare[pick], rare[i]
    return slots[128 - n_rare :]


@kernel
def _lesson(span: Ints, latest: Ints, n_new: int, n_old: int, seed: int) -> Ints:
    slots, n_fresh = np.empty(n_new + n_old, np.int64), 0
    for i in range(len(slots)):
        draw = _draw(seed, i)
        if (i + 1) * n_new >= (n_fresh + 1) * len(slots):
            slots[i] = span[len(span) - n_new + n_fresh]
            n_fresh += 1
            continue
        slots[i] = span[len(span) - 1 - int(draw * draw * len(span))]
        if i % 5 == 0:
            kept, depth = latest[int(draw * len(latest))], int(_draw(seed, -i) * REMEMBERED)
            while depth and kept[depth] < 0:
                depth //= 2
            slots[i] = kept[depth] if kept[depth] >= 0 else slots[i]
    return slots
