"""What the daemon needs from wherever its state lives. SQLite and Kafka both provide it.

The state is cut into shards. Each has a log, which any daemon may append to, and a set of named
blobs and pages, which only the holder of its claim may write.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from kafka import TopicPartition

from billhook.connectors.kafka.positions import Output, Positions, Share
from billhook.connectors.state.backlog import Backlog
from billhook.connectors.state.log import Entry, Stretch
from billhook.connectors.state.pages import Pages
from billhook.connectors.state.receipts import Receipt, Receipts


class Advance(NamedTuple):
    share: Share
    positions: Positions
    outputs: Sequence[Output] = ()
    """Messages to send in the same transaction. Only state on Kafka can."""


class Blobs(Protocol):
    def names(self, prefix: str = "") -> list[str]: ...

    def get(self, name: str) -> bytes | None: ...


class Claim(Protocol):
    """The sole right to learn a shard. A later claim makes this one's writes fail."""

    log_id: str
    """Tells the log from a later one in the same place."""

    pages: Pages

    def continues(self, log_id: str) -> bool:
        """Whether this is the log that once had that id."""

    def first_position(self) -> int:
        """Where the log now starts."""

    def read(self, position: int) -> Stretch:
        """Return what follows, waiting a moment if nothing does. `position` never goes back."""

    def write(self, put: Mapping[str, bytes], drop: Collection[str] = ()) -> None:
        """Change the shard's blobs, all or none. Readers see `put` in its order."""

    def announce(self, receipts: Sequence[Receipt]) -> None:
        """Pass receipts on to the other daemons, if there can be any."""

    def trim(self, position: int) -> None:
        """Forget the entries before `position`."""

    def wipe(self) -> None:
        """Overwrite what was dropped or trimmed, where the storage leaves that to its user."""

    def close(self) -> None: ...


class State(Protocol):
    backlog: Backlog
    receipts: Receipts

    def start(self) -> None: ...

    def problems(self) -> list[str]: ...

    def shard_count(self) -> int:
        """Zero until it is known."""

    def owned(self) -> frozenset[int]:
        """The shards that this daemon should claim."""

    def claim(self, shard: int) -> Claim: ...

    def blobs(self, shard: int) -> Blobs: ...

    def share(self, partitions: Collection[TopicPartition]) -> Share: ...

    def holds(self, share: Share) -> bool: ...

    def append(
        self, entries: Sequence[tuple[int, Entry]], advance: Advance | None = None
    ) -> list[int]:
        """Add entries to their shards' logs and advance the input, durably and all or none.

        Return each entry's position.
        """

    def close(self) -> None: ...
