"""The contract between an ensemble and its members.

Members that share arrays form a *group*, which answers for all of them in one kernel call. A group
is a stored dataclass that extends `Members`. `registry` lists the groups.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints
from billhook.core.data.batch import Examples, Rows
from billhook.core.data.window import Window
from billhook.core.features.scaler import Scaler
from billhook.core.settings import ModelSettings

Enrol = Callable[[Sequence[str]], Ints]
"""Adds members of these kinds to the pool for good, and returns their indices."""


class Kind(NamedTuple):
    name: str
    """As reports, the dashboard and saved models have it."""
    ridge: float
    """How firmly a voter of this kind is held to a small weight."""
    archived: bool = False
    """Whether the pool keeps dormant copies of its best member. Its group then has `archive`."""


class PoolAccess(Protocol):
    """What a group may ask of its pool."""

    def admit(self, kind: str, variant: int, born: int) -> int:
        """Make room for a member that may later be retired, and return its index."""

    def vote_by_variant(self, kind: str, n_variants: int) -> Doubles:
        """Return the share of the vote that each variant of a kind has."""

    def recent_misses(self) -> tuple[Floats, Ints]:
        """Return the error matrix: (members, rows) of misses, and each row's class."""

    def rescore(self, index: int, answers: Floats, n_after: int) -> None:
        """Give a member its own record on the rows just before the matrix's last `n_after`."""


class Context(NamedTuple):
    """A chunk that is being learned, and the ensemble around it."""

    examples: Examples
    window: Window
    """It already holds the chunk."""
    pool: PoolAccess
    settings: ModelSettings
    has_tokens: bool
    learned: int
    """Rows that the ensemble has had, with this chunk."""
    concept_rows: int
    """Rows since the error last rose; all of them, if it never has."""
    rows_since_election: int
    dice: Random
    """The only source of chance."""
    judges: Sequence[Members] = ()
    """When a class is rare, older copies of the groups. They have answered in place of `score`."""
    sizes: Doubles = np.zeros(0)
    """With judges, how much there is to learn from each row."""


@dataclass
class Members(ABC):
    """For each chunk the ensemble calls `score`, `learn`, `grow`, `refresh` and `replay`, in that
    order. A settled ensemble skips `grow` for some chunks, and `refresh` for most."""

    kinds: ClassVar[tuple[Kind, ...]]
    cost: ClassVar[int]
    """Cheaper groups are asked first, and a dearer one only if it could change the label."""
    is_stacked: ClassVar[bool] = False
    """Whether it is a first stage, whose answers the other groups read as columns."""
    reads_tokens: ClassVar[bool] = False
    """Whether it needs a row's tokens, although it is no first stage."""
    is_scaled: ClassVar[bool] = False
    """Whether it needs the columns' scales in `refresh`."""

    indices: Ints
    """Its members' places in the pool, in the order in which it answers."""

    @classmethod
    @abstractmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        """Return a new group if such a model should have one. It is asked again when text comes."""

    @abstractmethod
    def resize(self, n_columns: int, n_classes: int) -> None:
        """Make room for new columns and classes."""

    @abstractmethod
    def predict(self, rows: Rows, out: Floats) -> None:
        """Write probabilities into `out`, which is (members, rows, classes)."""

    @abstractmethod
    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats | None:
        """Learn labels one by one, so that two calls do the same as one with all their rows.

        This is how a copy keeps up with the unfinished chunk. A first stage returns the answers
        that each row got just before it was learned.
        """

    @abstractmethod
    def copy(self) -> Self:
        """Return a group that answers alike, and that `follow` on either side leaves alone."""

    @abstractmethod
    def check(self, n_columns: int, n_classes: int) -> None:
        """Raise `ValueError` unless its kernels can run safely on what was loaded."""

    def score(self, rows: Rows, y: Ints, w: Floats, out: Floats, gains: Floats) -> None:
        """Answer a chunk as `predict` would. A group that is quicker learning in the same pass may
        do so. It then writes in `gains`, which is (members, rows), how far the rows before each one
        had raised the probability of its label."""
        self.predict(rows, out)

    def learn(self, context: Context) -> None:
        """Learn the chunk."""
        self.follow(*context.examples[:3])

    def grow(self, context: Context, importance: Floats) -> None:
        """Add members through `context.pool`, and add to `importance` what each column gained."""

    def refresh(self, window: Window, scaler: Scaler, importance: Floats) -> None:
        """Take up the columns' latest scales and importance, and any change to the window."""

    def replay(self, context: Context) -> None:
        """Go over rows of the window again."""

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        """Take back one row's label, so far as the group can. The window forgets its own row."""

    def rename_classes(self, names: Ints) -> None:
        """Take what was learned of each class `c` to be of `names[c]`, if the group can. The window
        has been renamed already, and `refresh` follows."""

    def voters(self, has_say: Bools) -> Self | None:
        """Return a group with at least the members that are marked, or None if none is. It may
        share its arrays with this one."""
        return self if any(has_say.tolist()) else None

    def archive(self, original: int, index: int) -> None:
        """Put a copy of the member `original`, which no longer learns, at `index`."""
        raise NotImplementedError

    def drop(self, index: int) -> None:
        """Let go of a member that `grow` added, whose index has gone to another group."""
        raise NotImplementedError
