"""Nearest neighbours among recent rows. One scan, new to old, serves a member at each reach."""

from dataclasses import dataclass, field, replace

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from billhook.core.batch import Rows
from billhook.core.kernel import Floats, Ints, exact_kernel, kernel, step, widened
from billhook.core.scale import Scale, standard
from billhook.core.window import Window

REACHES = np.array([150, 600, 2_000])
"""Rows that each member looks back. The last also sees the rows remembered for rare classes."""

NEAREST = 8
MAX_COLUMNS = 48
_BLUR = np.float32(1e-4)
"""Added to every squared distance. It is above the rounding error of sums of products."""


def _no_floats() -> Floats:
    return np.zeros(0, np.float32)


@dataclass
class Neighbours:
    ids: Ints
    columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    metric: Floats = field(default_factory=lambda: np.zeros((3, 0), np.float32))
    """For each of `columns`: its centre, its factor, and its weight in the distance."""
    points: Floats = field(default_factory=lambda: np.zeros((1, 0), np.float32))
    """A line for each column, padded to a multiple of 4, then one of squared norms. The first
    `held` places are rows, oldest first."""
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
        self.points = np.zeros((-(-len(columns) // 4) * 4 + 1, len(slots)), np.float32)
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


@exact_kernel
def _place(
    x: Floats, rows: Ints, columns: Ints, metric: Floats, points: Floats, first: int
) -> None:
    norms = points[-1, first : first + len(rows)]
    for f in range(len(columns)):
        line = points[f, first : first + len(rows)]
        for i in range(len(rows)):
            line[i] = x[rows[i], columns[f]]
        centre, factor, stress = metric[0, f], metric[1, f], metric[2, f]
        for i in range(len(rows)):
            line[i] = standard(line[i], centre, factor) * stress
        for i in range(len(rows)):
            norms[i] += line[i] * line[i]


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
    queries, distances = np.zeros((2, len(points)), np.float32), np.empty((2, held), np.float32)
    nearest, who = np.empty(NEAREST, np.float32), np.empty(NEAREST, np.int64)
    for r in range(len(x)):
        if r % 2 == 0:
            for f in range(len(columns)):
                for i in range(2):
                    value = x[min(r + i, len(x) - 1), columns[f]]
                    queries[i, f] = standard(value, metric[0, f], metric[1, f]) * metric[2, f]
            _measure(points, queries[0], queries[1], distances[0], distances[1])
        for k in range(NEAREST):
            nearest[k], who[k] = np.inf, -1
        stop = held
        for member in range(len(reaches)):
            start = max(0, held - reaches[member]) if member + 1 < len(reaches) else 0
            _scan(distances[r % 2], start, stop, nearest, who)
            stop = start
            _vote(nearest, who, y, w, out[member, r])


@step
def _measure(points: Floats, p: Floats, q: Floats, to_p: Floats, to_q: Floats) -> None:
    """Square distances from two queries, over four columns a pass, or memory would set the pace."""
    size_p, size_q, norms = _BLUR, _BLUR, points[-1]
    for f in range(len(p)):
        size_p, size_q = size_p + p[f] * p[f], size_q + q[f] * q[f]
    for i in range(len(to_p)):
        to_p[i], to_q[i] = norms[i] + size_p, norms[i] + size_q
    for f in range(0, len(points) - 1, 4):
        a, b, c, d = points[f], points[f + 1], points[f + 2], points[f + 3]
        pa, pb, pc, pd = p[f] + p[f], p[f + 1] + p[f + 1], p[f + 2] + p[f + 2], p[f + 3] + p[f + 3]
        qa, qb, qc, qd = q[f] + q[f], q[f + 1] + q[f + 1], q[f + 2] + q[f + 2], q[f + 3] + q[f + 3]
        for i in range(len(to_p)):
            ai, bi, ci, di = a[i], b[i], c[i], d[i]
            to_p[i] = to_p[i] - pa * ai - pb * bi - pc * ci - pd * di
            to_q[i] = to_q[i] - qa * ai - qb * bi - qc * ci - qd * di


@step
def _scan(distances: Floats, start: int, stop: int, nearest: Floats, who: Ints) -> None:
    """Merge rows `start:stop` into the sorted list of the nearest. The newer wins a tie."""
    while stop > start:
        # Mark a block's nearer rows in one word, with vector compares, and visit only those.
        first, marks, worst = max(start, stop - 64), np.uint64(0), nearest[NEAREST - 1]
        block = distances[first:stop]
        for i in range(len(block)):
            marks |= np.uint64(block[i] < worst) << np.uint64(i)
        while marks:
            i = 63 - int(np.int64(leading_zeros(marks)))  # type: ignore[call-arg]
            marks ^= np.uint64(1) << np.uint64(i)
            distance, k = max(block[i], _BLUR), NEAREST - 1
            if distance < nearest[k]:
                while k and nearest[k - 1] > distance:
                    nearest[k], who[k] = nearest[k - 1], who[k - 1]
                    k -= 1
                nearest[k], who[k] = distance, first + i
        stop = first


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
