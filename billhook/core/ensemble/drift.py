"""Tell when the error has risen, with River's ADWIN."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from river.drift import ADWIN

from billhook.arrays import Bools, empty
from billhook.core.storage.tags import stored

BLOCK = 8
"""ADWIN is told the errors of this many rows at a time. Its test on their sums is the same."""

MAX_INPUTS = 8_192
_RECENT_ROWS = 1_000
QUIET_ROWS = 1_000
"""A rise this soon after the last one is the same drift, still unfolding."""


@stored("drift-detector")
@dataclass
class DriftDetector:
    """ADWIN has no public state, so its inputs are kept and played to a new one on load."""

    inputs: Bools = empty(np.bool_)
    since_rise: int = QUIET_ROWS

    def __post_init__(self) -> None:
        self._adwin, self._told = ADWIN(clock=32 // BLOCK, min_window_length=1, grace_period=2), 0
        self._tell()

    def update(self, wrong: Bools) -> tuple[int, bool]:
        """Take a chunk's errors. Return how many rows ago error rose (0 if it did not), and
        whether that rise is a new drift."""
        self.inputs = np.concatenate([self.inputs, wrong])
        self.since_rise += len(wrong)
        if self._tell():
            return self._changed()
        if len(self.inputs) > MAX_INPUTS:
            self._restart(self.inputs[-MAX_INPUTS // 2 :])
        return 0, False

    def recent_error(self) -> float | None:
        return float(self.inputs[-_RECENT_ROWS:].mean()) if len(self.inputs) else None

    def _tell(self) -> bool:
        """Give ADWIN the whole blocks that it has not had. Return whether it found a change."""
        first, self._told = self._told, len(self.inputs) // BLOCK * BLOCK
        sums = self.inputs[first : self._told].reshape(-1, BLOCK).sum(axis=1).tolist()
        expected = self._adwin.width + len(sums)
        deque(map(self._adwin.update, sums), maxlen=0)
        # ADWIN drops inputs only when it finds a change.
        return self._adwin.width < expected

    def _changed(self) -> tuple[int, bool]:
        # ADWIN drops old rows only until the rest agree, so find the likeliest point of change.
        inputs = self.inputs
        lead = np.cumsum(inputs - inputs.mean())[:-1]
        sizes = np.arange(1, len(inputs))
        spreads = np.sqrt(sizes * (len(inputs) - sizes) + 16 * len(inputs))
        cut = int(np.argmax(np.abs(lead) / spreads)) + 1
        rose = inputs[cut:].mean() > inputs[:cut].mean()
        self._restart(inputs[cut:])
        if not rose:
            return 0, False
        is_new, self.since_rise = self.since_rise - len(self.inputs) >= QUIET_ROWS, 0
        return len(self.inputs), is_new

    def _restart(self, inputs: Bools) -> None:
        self.inputs = inputs.copy()
        self.__post_init__()
