"""What the pool asks of its members. Members of one kind share a group, and so one kernel call."""

from typing import Protocol, Self

from billhook.core.batch import Rows
from billhook.core.kernel import Floats, Ints


class Members(Protocol):
    """One such group: the forest, the nets, the neighbours or the scorers."""

    seats: Ints
    """Its members' places in the pool, in the order in which it answers."""

    def resize(self, n_columns: int, n_classes: int) -> None:
        """Make room for new columns and classes."""

    def predict(self, rows: Rows, out: Floats) -> None:
        """Write probabilities into `out`, which is (members, rows, classes)."""

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        """Follow these labels, one by one: two calls do the same as one with both their rows."""

    def copy(self) -> Self:
        """Return a group that later learning on either side leaves alone."""
