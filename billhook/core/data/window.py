"""The rows that members are grown on: the latest ones, and the last few of every class."""

from dataclasses import dataclass

import numpy as np

from billhook.arrays import Bools, Floats, Ints, empty, lengthened, widened
from billhook.core.data.batch import LEAST_WEIGHT
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.jit.compile import kernel, step
from billhook.jit.maths import scramble

REMEMBERED = 32
"""Rows of each class that outlive the window, so that a rare class is never forgotten."""

MAX_TOP_UP = 128
"""Remembered rows that one bootstrap may gain."""

_REMEMBERED_EVERY = 5
"""One replayed row in this many is a remembered one."""


@stored("window")
@dataclass
class Window:
    """Rows live in slots, which are reused once there are `capacity` of them."""

    capacity: int
    x: Floats = empty(np.float32, 0, 0)
    y: Ints = empty(np.int64)
    w: Floats = empty(np.float32)
    fingerprints: Ints = empty(np.int64)
    order: Ints = empty(np.int64)
    """Slots from oldest to newest."""
    latest: Ints = empty(np.int64, 0, REMEMBERED)
    """(classes, REMEMBERED): the newest slots of each class, newest first, then -1."""

    def __len__(self) -> int:
        return len(self.order)

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.x = widened(self.x, n_columns, fill=np.nan)
        self.latest = widened(self.latest, n_classes, axis=0, fill=-1)

    @property
    def n_classes(self) -> int:
        return len(self.latest)

    def blank(self, columns: Ints) -> None:
        """Forget the values in columns that have been given to other keys."""
        self.x[:, columns] = np.nan

    def add(self, x: Floats, y: Ints, w: Floats, fingerprints: Ints) -> None:
        """Add at most half the capacity in rows."""
        held = len(self.order)
        if n_new := min(len(y), self.capacity - held):
            columns = (self.x, self.y, self.w, self.fingerprints, self.order)
            self.x, self.y, self.w, self.fingerprints, self.order = [
                lengthened(a, held + n_new) for a in columns
            ]
        depth = min(REMEMBERED, self.capacity // (2 * len(self.latest)))
        slots = _make_room(self.order, self.y, self.latest, depth, y, n_new)
        self.x[slots], self.w[slots], self.fingerprints[slots] = x, w, fingerprints

    def release(self, classes: Bools | slice) -> None:
        """Stop remembering these classes' rows, so that no sample is topped up with them."""
        self.latest[classes] = -1

    def forget(self, fingerprint: int, label: int) -> bool:
        """Make the newest such row weightless. Return whether there was one."""
        found = self.order[((self.fingerprints == fingerprint) & (self.y == label))[self.order]][
            -1:
        ]
        self.w[found], self.fingerprints[found] = LEAST_WEIGHT, -1
        return bool(len(found))

    def rename_classes(self, names: Ints) -> None:
        self.y[:], self.latest[names] = names[self.y], self.latest.copy()

    def recent(self, n_rows: int) -> Ints:
        """Return the slots of the last `n_rows`, oldest first."""
        return self.order[-n_rows:] if n_rows else self.order[:0]

    def with_rare(self, n_rows: int, quota: int) -> Ints:
        """Return `recent(n_rows)`, after remembered rows that bring each class up to `quota`."""
        slots = self.recent(n_rows)
        return np.concatenate([_top_up(self.latest, self.y, slots, quota, False)[::-1], slots])

    def bootstrap(self, span: int, n_rows: int, quota: int, seed: int) -> Ints:
        """Draw `n_rows` slots from the last `span`. Before them come some remembered ones,
        repeated if need be, that bring each class up to `quota`."""
        return _bootstrap(self.recent(span), self.latest, self.y, n_rows, quota, seed)

    def replay_order(self, n_new: int, n_old: int, span: int, seed: int) -> Ints:
        """Return the last `n_new` slots in order, with `n_old` from the last `span` among them.

        Newer ones are likelier, and some are remembered rows of classes drawn at random.
        """
        return _replay_order(self.recent(span), self.latest, n_new, n_old, seed)

    def check(self, n_columns: int, n_classes: int) -> None:
        check_that(len(self) <= self.capacity)
        check_shape(self.x, len(self), n_columns)
        for array in (self.y, self.w, self.fingerprints):
            check_shape(array, len(self))
        check_range(self.y, n_classes)
        check_shape(self.latest, n_classes, REMEMBERED)
        check_range(self.latest, len(self), start=-1)
        check_that(np.array_equal(np.sort(self.order), np.arange(len(self))))


@kernel
def _make_room(order: Ints, labels: Ints, latest: Ints, depth: int, y: Ints, n_new: int) -> Ints:
    """Return slots for rows of the classes `y`, and note them: the `n_new` just added to `order`,
    then the oldest that are not among the `depth` latest of their class."""
    slots, n_found, n_kept = np.empty(len(y), np.int64), n_new, 0
    for i in range(n_new):
        slots[i] = len(order) - n_new + i
    # Take slots from the old end. Those that must stay are packed at the front as they are passed.
    for i in range(len(order) if n_new < len(y) else 0):
        slot, stays = order[i], False
        for j in range(depth):
            stays |= latest[labels[slot], j] == slot
        if stays:
            order[n_kept] = slot
            n_kept += 1
            continue
        slots[n_found] = slot
        n_found += 1
        if n_found == len(y):
            break
    # Close the gap, which leaves room at the new end.
    for i in range(n_kept, len(order) - len(y) if n_new < len(y) else 0):
        order[np.uint64(i)] = order[np.uint64(i + len(y) - n_new)]
    for c in range(len(latest)):
        for j in range(depth, REMEMBERED):
            latest[c, j] = -1
    # Each new row goes last in `order`, and first among its class's latest.
    for i in range(len(y)):
        order[len(order) - len(y) + i], labels[slots[i]] = slots[i], y[i]
        for j in range(depth - 1, -1, -1):
            latest[y[i], j] = latest[y[i], j - 1] if j else slots[i]
    return slots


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
    slots = np.empty(MAX_TOP_UP + n_rows, np.int64)
    # One row from each of `n_rows` equal stretches, dealt in random order.
    for i in range(n_rows):
        place = MAX_TOP_UP + int(_draw(seed, -i) * (i + 1))
        slots[MAX_TOP_UP + i] = slots[place]
        slots[place] = span[int((i + _draw(seed, i + 1)) * len(span) / n_rows)]
    rare = _top_up(latest, y, slots[MAX_TOP_UP:], quota, np.bool_(True))
    n_rare = min(MAX_TOP_UP, len(rare))
    for i in range(n_rare):
        pick = i + int(_draw(seed, n_rows + i + 1) * (len(rare) - i))
        slots[MAX_TOP_UP - 1 - i], rare[pick] = rare[pick], rare[i]
    return slots[MAX_TOP_UP - n_rare :]


@kernel
def _replay_order(span: Ints, latest: Ints, n_new: int, n_old: int, seed: int) -> Ints:
    slots, n_fresh = np.empty(n_new + n_old, np.int64), 0
    for i in range(len(slots)):
        draw = _draw(seed, i)
        if (i + 1) * n_new >= (n_fresh + 1) * len(slots):
            slots[i] = span[len(span) - n_new + n_fresh]
            n_fresh += 1
            continue
        slots[i] = span[len(span) - 1 - int(draw * draw * len(span))]
        if i % _REMEMBERED_EVERY == 0:
            kept, depth = latest[int(draw * len(latest))], int(_draw(seed, -i) * REMEMBERED)
            while depth and kept[depth] < 0:
                depth //= 2
            slots[i] = kept[depth] if kept[depth] >= 0 else slots[i]
    return slots
