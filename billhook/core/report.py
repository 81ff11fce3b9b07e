"""What a model tells about itself, as plain values."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple


class Refusal(NamedTuple):
    """A record that was not learned: its place in the batch, and why."""

    position: int
    reason: str


class Point(NamedTuple):
    """The test-then-train error over the records since the previous point."""

    learned: int
    error: float


@dataclass(frozen=True)
class Member:
    id: int
    kind: str
    """What it is: "tree", or the name of an online member."""
    born: int
    """How many labels its ensemble had learned when it joined."""
    state: str
    """One of "voting", "waiting" and "dormant"."""
    weight: float
    """Its share of its ensemble's vote."""
    error: float
    """Its error rate over the error matrix."""
    specialist: int = 0


@dataclass(frozen=True)
class Specialist:
    rows: int
    """Rows in its window."""
    error: float | None


@dataclass(frozen=True)
class Report:
    learned: int
    scored: int
    """Records predicted before they were learned. The unfinished chunk is not among them yet."""
    wrong: int
    error: float | None
    """Test-then-train error over the recent records; None until a chunk has been scored."""
    history: tuple[Point, ...]
    """The whole stream in a bounded number of points."""
    drifts: int
    drifted_at: tuple[int, ...]
    """The value of `learned` at each of the latest drifts."""
    prunes: int
    gap: float | None
    """(objective - bound) / objective at the last prune; None if the policy gives no bound."""
    members: tuple[Member, ...]
    specialists: tuple[Specialist, ...]
    """Empty unless GDL is on."""
    rows_moved: int


class Observer:
    """Lets a caller with a clock time the model's work. It cannot change the model."""

    def pruning(self) -> AbstractContextManager[object]:
        """Return a context that is entered around each full prune."""
        return nullcontext()
