"""Several players on one stream, taking short turns so that all meet the same machine."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from billhook.evaluation.protocol import WARM_UP

TURN_ROWS = 5_000


@dataclass
class Lane:
    """A player that predicts `batch` rows and then, if it `learns`, learns them."""

    player: Any
    batch: int
    learns: bool = True
    cpu_s: float = 0.0
    records: int = 0
    scored: int = 0
    wrong: int = 0

    @property
    def records_per_s(self) -> float:
        return self.records / self.cpu_s

    @property
    def error(self) -> float:
        """In per cent."""
        return 100 * self.wrong / self.scored

    def take_turn(self, table: pd.DataFrame) -> None:
        player, answers = self.player, []
        batches = player.prepare(table, self.batch)
        gc.freeze()  # Or a player would pay for collections that walk the others' objects.
        started = time.process_time()
        for x, y in batches:
            answers.append(player.predict(x))
            if self.learns:
                player.learn(x, y)
        self.cpu_s += time.process_time() - started
        said = np.array([label for batch in answers for label in batch], object)
        unscored = max(0, max(WARM_UP, self.batch) - self.records) if self.learns else 0
        wrong = (said != table["label"].to_numpy(object))[unscored:]
        self.records += len(table)
        self.scored += len(wrong)
        self.wrong += int(wrong.sum())


def race(lanes: Sequence[Lane], table: pd.DataFrame) -> None:
    for first in range(0, len(table), TURN_ROWS):
        for lane in lanes:
            lane.take_turn(table[first : first + TURN_ROWS])
    gc.unfreeze()
