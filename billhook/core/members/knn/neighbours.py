"""Nearest neighbours among recent rows. One scan, new to old, serves a member at each reach."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from billhook.arrays import Floats, Ints, empty, widened
from billhook.core.data.batch import Rows, in_order
from billhook.core.data.window import Window
from billhook.core.features.scaler import Scaler
from billhook.core.members.base import Enrol, Kind, Members
from billhook.core.members.knn import kernels
from billhook.core.members.knn.kernels import BLOCK, MAX_COLUMNS, NEAREST, REACHES
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_shape, check_that, stored

_STRESS_POWER = 1.4
"""Above 1, because trees gain a little even from a column of noise."""
_MIN_STRESS = 1e-3
"""A column that the trees never use still has this share of the best one's squared weight."""


@stored("neighbours")
@dataclass
class Neighbours(Members):
    kinds = (Kind("neighbours", ridge=0.7),)
    cost = 3
    is_scaled = True

    columns: Ints = empty(np.int64)
    metric: Floats = empty(np.float32, 3, MAX_COLUMNS)
    """For each of `columns`: its centre, its factor, and its weight in the distance."""
    points: Floats = empty(np.float32, 0, 1, BLOCK)
    """(blocks, columns + 1, rows of a block); the last line is squared norms. The first `held`
    rows are in use, oldest first."""
    y: Ints = empty(np.int64)
    w: Floats = empty(np.float32)
    held: int = 0

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        return cls(enrol(["neighbours"] * len(REACHES))) if settings.members == "mixed" else None

    def refresh(self, window: Window, scaler: Scaler, importance: Floats) -> None:
        """Start again from the window, weighing columns by what the trees found them worth."""
        self.columns = columns = np.sort(np.argsort(-importance, kind="stable")[:MAX_COLUMNS])
        shares = importance[columns] / (importance.max(initial=0) + 1e-9)
        stress = np.sqrt(shares**_STRESS_POWER + _MIN_STRESS)
        self.metric = np.zeros((3, MAX_COLUMNS), np.float32)
        self.metric[:, : len(columns)] = scaler.centre[columns], scaler.factor[columns], stress
        self.points = np.zeros((0, len(columns) + 1, BLOCK), np.float32)
        self.y, self.w, self.held = self.y[:0], self.w[:0], 0
        self._add(window.x, window.y, window.w, window.with_rare(REACHES[-1], NEAREST))

    def resize(self, n_columns: int, n_classes: int) -> None:
        """New columns wait for the next refresh."""

    def predict(self, rows: Rows, out: Floats) -> None:
        kernels.predict(*self._arrays(), self.held, rows.x, out)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        self._add(rows.x, y, w, in_order(len(y)))

    def _add(self, x: Floats, y: Ints, w: Floats, rows: Ints) -> None:
        first, self.held = self.held, self.held + len(rows)
        if self.held > len(self.y):
            n_blocks = self.held * 5 // 4 // BLOCK + 2
            self.points = widened(self.points, n_blocks, axis=0)
            self.y, self.w = widened(self.y, n_blocks * BLOCK), widened(self.w, n_blocks * BLOCK)
        kernels.place(*self._arrays(), first, x, y, w, rows)

    def _arrays(self) -> tuple[Ints, Floats, Floats, Ints, Floats]:
        return self.columns, self.metric, self.points, self.y, self.w

    def copy(self) -> Neighbours:
        rows = (self.points.copy(), self.y.copy(), self.w.copy())
        return Neighbours(self.indices, self.columns, self.metric, *rows, self.held)

    def check(self, n_columns: int, n_classes: int) -> None:
        check_shape(self.indices, len(REACHES))
        check_range(self.columns, n_columns)
        check_range(self.y, n_classes)
        check_shape(self.metric, 3, MAX_COLUMNS)
        check_shape(self.points, len(self.y) // BLOCK, len(self.columns) + 1, BLOCK)
        check_that(len(self.columns) <= MAX_COLUMNS and len(self.y) % BLOCK == 0)
        check_that(0 <= self.held <= len(self.y) == len(self.w))
