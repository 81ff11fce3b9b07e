"""Checkpoints: a shard's models together with the log position that they have reached.

Every blob's name ends with the SHA-256 of its bytes. A head is a JSON blob that names all the
others; writing it is the commit point. The two latest heads are kept, with the log since the
older, so a damaged checkpoint costs a replay.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson

from billhook.connectors.state.protocols import Blobs, Claim
from billhook.errors import Lost, NewerState

FORMAT = 2
HEAD = "head-"
NOTE = "note-"
"""A blob so named is no part of a checkpoint. It tells the next start about this one."""
WRITE_BYTES = 16 * 2**20
"""Blobs go out in writes of about this size, which bounds memory and transaction time."""

log = logging.getLogger("billhook")


class Lineage(NamedTuple):
    """Which of a tenant's numbered labels a model has learned."""

    end: int = 0
    """The number after the last that it was given."""
    undone: tuple[tuple[int, int], ...] = ()
    """Ranges of earlier ones that a rollback or an import took away."""

    @classmethod
    def from_json(cls, fields: list[Any]) -> Lineage:
        return cls(fields[0], tuple(map(tuple, fields[1])))

    def lacks(self, number: int) -> bool:
        return any(first <= number < stop for first, stop in self.undone)

    def resumed_at(self, end: int) -> Lineage:
        """Return the lineage of this model once it replaces one that had got to `end`."""
        return Lineage(end, (*self.undone, (self.end, end)))


BEFORE_ALL = -(2**62)
"""Below every label's number. Labels from format 1 are numbered this plus their time."""


class Version(NamedTuple):
    """A model that a tenant can be rolled back to."""

    version: int
    learned: int
    timestamp_ms: int
    blob: str
    error: float | None = None
    lineage: Lineage = Lineage()
    kept_for: tuple[str, ...] = ()
    """What came after it that makes it worth keeping."""


class Stored(NamedTuple):
    """Where a tenant's model is, and enough about it to list it without loading it."""

    blob: str
    learned: int
    version: int
    digest: str
    versions: tuple[Version, ...] = ()
    """Oldest first. The last is the model itself."""
    frozen: bool = False
    rolled_back_at: tuple[int, ...] = ()
    trends: Mapping[str, Any] = {}
    """How its labels and errors have been going, as the daemon notes it."""
    fault: str = ""
    """Why it is in quarantine, if it is."""
    challenger: Mapping[str, Any] = {}
    """Its second model, if it has one. The key "blob" says where that is, unless it has failed."""

    @classmethod
    def from_json(cls, fields: list[Any]) -> Stored:
        stored = cls(*fields)
        versions = tuple(
            Version._make([*head, Lineage.from_json(lineage), tuple(kept_for)])
            for *head, lineage, kept_for in fields[4]
        )
        return stored._replace(versions=versions, rolled_back_at=tuple(stored.rolled_back_at))


@dataclass(frozen=True)
class Checkpoint:
    sequence: int = 0
    position: int = 0
    log_id: str = ""
    tenants: dict[str, Stored] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)
    """The blobs that hold the rest of the shard's state, by what they hold."""
    late: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Each tenant's counts of kept records and labels, for the daemons that do not own it."""
    purge_at_ms: int = 0
    """When to checkpoint again even if idle, so that the older one and its log go; 0 for never."""
    head: str = ""

    def blob_names(self) -> set[str]:
        models = {stored.blob for stored in self.tenants.values()}
        versions = {each.blob for stored in self.tenants.values() for each in stored.versions}
        challengers = filter(None, (each.challenger.get("blob") for each in self.tenants.values()))
        return {self.head, *self.parts.values(), *models, *versions, *challengers}


def name_of(blob: bytes, prefix: str = "") -> str:
    return prefix + hashlib.sha256(blob).hexdigest()


def read_blob(blobs: Blobs, name: str, what: str) -> bytes:
    blob = blobs.get(name)
    if blob is None or not name.endswith(name_of(blob)):
        raise Lost(f"{what} is {'missing' if blob is None else 'damaged'}", which=name)
    return blob


def _upgrade_1(head: dict[str, Any]) -> None:
    for stored in head["tenants"].values():
        stored[3] = ""  # The digest was of the model's bytes in format 1.
        for version in stored[4]:
            version += None, [BEFORE_ALL + version[2], []], []


_MIGRATIONS = {1: _upgrade_1}
"""By the version that each starts from."""


def read_head(blobs: Blobs, name: str) -> Checkpoint:
    head = orjson.loads(read_blob(blobs, name, "the checkpoint"))
    if (version := head.pop("format")) > FORMAT:
        raise NewerState("the checkpoint")
    for older in range(version, FORMAT):
        _MIGRATIONS[older](head)
    head["tenants"] = {tenant: Stored.from_json(each) for tenant, each in head["tenants"].items()}
    return Checkpoint(**head, head=name)


def moved_head(blobs: Blobs, checkpoint: Checkpoint, log_id: str) -> tuple[str, bytes]:
    """Return the name and bytes of a checkpoint's head, for a copy of its log that has this id."""
    head = orjson.loads(read_blob(blobs, checkpoint.head, "the checkpoint"))
    blob = orjson.dumps(head | {"log_id": log_id})
    return name_of(blob, _head_prefix(checkpoint.sequence)), blob


def newest_head(blobs: Blobs) -> str:
    return max(blobs.names(HEAD), default="")


def restore(blobs: Blobs) -> Checkpoint:
    """Return the latest checkpoint that is whole, or raise `Lost`.

    Only the blobs that the older checkpoint could stand in for are read now. The others are
    checked when they are loaded.
    """
    heads = sorted(blobs.names(HEAD))
    if not heads:
        return Checkpoint()
    older = _older(blobs, heads)
    try:
        newest = read_head(blobs, heads[-1])
        if older:
            for name in newest.blob_names() - older.blob_names():
                read_blob(blobs, name, "part of the checkpoint")
    except Lost:
        if not older:
            raise
        log.warning("the latest checkpoint is damaged; replaying the log from the one before")
        return older
    return newest


def _older(blobs: Blobs, heads: list[str]) -> Checkpoint | None:
    if len(heads) == 1:
        return Checkpoint() if heads[0].startswith(_head_prefix(1)) else None
    try:
        return read_head(blobs, heads[-2])
    except Lost:
        return None


def _head_prefix(sequence: int) -> str:
    return f"{HEAD}{sequence:012d}-"


class CheckpointWriter:
    """Writes the checkpoint that follows `previous`. Until `commit`, its blobs are garbage."""

    def __init__(self, claim: Claim, blobs: Blobs, previous: Checkpoint) -> None:
        self._claim, self._blobs, self._previous = claim, blobs, previous
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0

    def put(self, blob: bytes) -> str:
        # A name that exists is written again: after a replay, the stored copy is the damaged one.
        name = name_of(blob)
        self._pending[name] = blob
        self._pending_bytes += len(blob)
        if self._pending_bytes >= WRITE_BYTES:
            self.flush()
        return name

    def flush(self) -> None:
        """Make what was put readable."""
        if self._pending:
            self._claim.write(self._pending)
        self._pending, self._pending_bytes = {}, 0

    def commit(
        self,
        position: int,
        tenants: dict[str, Stored],
        parts: dict[str, str],
        late: Mapping[str, Mapping[str, int]],
        purge_at_ms: int,
    ) -> Checkpoint:
        sequence, log_id = self._previous.sequence + 1, self._claim.log_id
        draft = Checkpoint(sequence, position, log_id, tenants, parts, late, purge_at_ms)
        head = {key: value for key, value in vars(draft).items() if key != "head"}
        blob = orjson.dumps({"format": FORMAT, **head}, default=tuple)
        name = name_of(blob, _head_prefix(sequence))
        written = replace(draft, head=name)
        garbage = set(self._blobs.names()) - written.blob_names() - self._previous.blob_names()
        garbage -= set(self._blobs.names(NOTE))
        self._claim.write({**self._pending, name: blob}, garbage)
        self._claim.trim(self._previous.position)
        return written
