"""Nearest neighbours among recent rows. One scan, new to old, serves a member at each reach."""

from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.batch import Rows
from billhook.core.kernel import Floats, Ints, kernel, step, widened
from billhook.core.scale import Scale, standard
from billhook.core.window import Window

REACHES = np.array([150, 600, 2_000])
"""Rows that each member looks back. The last also sees the rows remembered for rare classes."""

NEAREST = 8
MAX_COLUMNS = 48


def _no_floats() -> Floats:
    return np.zeros(0, np.float32)


@dataclass
class Neighbours:
    ids: Ints
    columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    metric: Floats = field(default_factory=lambda: np.zeros((3, 0), np.float32))
    """For each of `columns`: its centre, its factor, and its weight in the distance."""
    points: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """(columns rounded up to a multiple of 4, room): the first `held` are rows, oldest first."""
    y: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    w: Floats = field(default_factory=_no_floats)
    held: int = 0

    def refill(self, window: Window, scale: Scale, importance: Floats) -> None:
        """Start again from the window, weighing columns by what the trees found them worth."""
        columns = np.sort(np.argsort(-importance, kind="stable")[:MAX_COLUMNS])
        stress = np.sqrt(importance[columns] / (importance.max(initial=0) + 1e-9) + 1e-3)
        self.columns = columns
        self.metric = np.stack([scale.centre[columns], scale.factor[columns], stress])
        slots = window.with_rare(int(REACHES[-1]), NEAREST)
        self.points = np.zeros((-(-len(columns) // 4) * 4, len(slots)), np.float32)
        self.y, self.w, self.held = window.y[slots], window.w[slots], len(slots)
        _place(window.x, slots, columns, self.metric, self.points, 0)

    def resize(self, n_columns: int, n_classes: int) -> None:
        """New columns wait for the next refill."""

    def predict(self, rows: Rows, out: Floats) -> None:
        _predict(
            rows.x,
            self.columns,
            self.metric,
            self.points,
            self.y,
            self.w,
            self.held,
            REACHES,
            out,
        )

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        first, self.held = self.held, self.held + len(y)
        if self.held > len(self.y):
            room = self.held + 128
            self.points, self.y, self.w = (widened(a, room) for a in (self.points, self.y, self.w))
        self.y[first : self.held], self.w[first : self.held] = y, w
        _place(rows.x, np.arange(len(y)), self.columns, self.metric, self.points, first)

    def copy(self) -> "Neighbours":
        return replace(self, points=self.points.copy(), y=self.y.copy(), w=self.w.copy())


@kernel
def _place(
    x: Floats, rows: Ints, columns: Ints, metric: Floats, points: Floats, first: int
) -> None:
    for f in range(len(columns)):
        line = points[f, first : first + len(rows)]
        for i in range(len(rows)):
            line[i] = x[rows[i], columns[f]]
        centre, factor, stress = metric[0, f], metric[1, f], metric[2, f]
        for i in range(len(rows)):
            line[i] = standard(line[i], centre, factor) * stress


@kernel
def _predict(
    x: Floats,
    columns: Ints,
    metric: Floats,
    points: Floats,
    y: Ints,
    w: Floats,
    held: int,
    reaches: Ints,
    out: Floats,
) -> None:
    distances, found = np.empty(held, np.float32), np.empty(held + 1, np.int64)
    query, known = np.zeros(len(points), np.float32), np.zeros(len(points), np.float32)
    nearest, who = np.empty(NEAREST, np.float32), np.empty(NEAREST, np.int64)
    for r in range(len(x)):
        for f in range(len(columns)):
            value = x[r, columns[f]]
            query[f] = standard(value, metric[0, f], metric[1, f]) * metric[2, f]
            known[f] = value == value
        _measure(points, query, known, distances)
        for k in range(NEAREST):
            nearest[k], who[k] = np.inf, -1
        stop = held
        for member in range(len(reaches)):
            start = max(0, held - reaches[member]) if member + 1 < len(reaches) else 0
            _scan(distances, start, stop, nearest, who, found)
            stop = start
            _vote(nearest, who, y, w, out[member, r])


@step
def _measure(points: Floats, query: Floats, known: Floats, distances: Floats) -> None:
    """Square distances over the known columns. Four a pass, or memory would set the pace."""
    for i in range(len(distances)):
        distances[i] = 1e-6
    for f in range(0, len(points), 4):
        a, b, c, d = query[f], query[f + 1], query[f + 2], query[f + 3]
        ka, kb, kc, kd = known[f], known[f + 1], known[f + 2], known[f + 3]
        pa, pb, pc, pd = points[f], points[f + 1], points[f + 2], points[f + 3]
        for i in range(len(distances)):
            da, db, dc, dd = pa[i] - a, pb[i] - b, pc[i] - c, pd[i] - d
            distances[i] += ka * da * da + kb * db * db + kc * dc * dc + kd * dd * dd


@step
def _scan(
    distances: Floats, start: int, stop: int, nearest: Floats, who: Ints, found: Ints
) -> None:
    """Merge rows `start:stop` into the sorted list of the nearest. The newer wins a tie."""
    while stop > start:
        # Sift a block with no branches, then insert the few rows that are left.
        first, n_found, worst = max(start, stop - 8 - (len(distances) - stop)), 0, nearest[-1]
        for i in range(stop - 1, first - 1, -1):
            found[np.uint64(n_found)] = i
            n_found += distances[np.uint64(i)] < worst
        stop = first
        for i in found[:n_found]:
            k = NEAREST - 1
            if distances[i] < nearest[k]:
                while k and nearest[k - 1] > distances[i]:
                    nearest[k], who[k] = nearest[k - 1], who[k - 1]
                    k -= 1
                nearest[k], who[k] = distances[i], i


@step
def _vote(nearest: Floats, who: Ints, y: Ints, w: Floats, p: Floats) -> None:
    total = np.float32(1e-6)
    for c in range(len(p)):
        p[c] = total / len(p)
    for k in range(NEAREST):
        if who[k] >= 0:
            say = w[who[k]] * (nearest[0] / nearest[k]) ** 2
            p[y[who[k]]] += say
            total += say
    for c in range(len(p)):
        p[c] /= total
