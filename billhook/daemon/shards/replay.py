"""Replays the log after a crash so that no entry can make the daemon crash for ever.

Before each stretch of old entries, a note says which they are. A start that finds a note knows
that a process died there. That may have been chance, so it takes one more step each time: it tries
the models' work in another process, then takes the entries singly, and at last sets one aside.
"""

from typing import NamedTuple

import orjson

from billhook.connectors.state.checkpoints import NOTE
from billhook.connectors.state.log import Stretch, now_ms, timestamp_of
from billhook.connectors.state.protocols import Blobs, Claim
from billhook.connectors.state.receipts import Receipt
from billhook.daemon.shards.applier import Applier
from billhook.daemon.shards.shard import Shard

APPLYING = f"{NOTE}applying"
MAX_DEATHS = 2


class Note(NamedTuple):
    first: int
    last: int
    """The positions of the entries."""
    deaths: int


class Replay:
    def __init__(self, shard: Shard, applier: Applier, claim: Claim, blobs: Blobs) -> None:
        self.is_over = False
        self._shard, self._applier, self._claim = shard, applier, claim
        self._began_ms = now_ms()
        self._fatal = _read(blobs.get(APPLYING))

    def apply(self, stretch: Stretch) -> list[Receipt]:
        """As `Applier.apply`."""
        if self.is_over:
            return self._applier.apply(stretch)
        fatal, receipts = self._fatal, []
        before = [each for each in stretch.entries if fatal and each[0] < fatal.first]
        after = [each for each in stretch.entries if not fatal or each[0] > fatal.last]
        receipts += self._apply(before)  # Without a note, which would overwrite the fatal one.
        if fatal and (suspect := stretch.entries[len(before) : len(stretch.entries) - len(after)]):
            receipts += self._apply_suspect(suspect, fatal)
        if after and timestamp_of(after[0][1]) <= self._began_ms:
            receipts += self._apply(after, Note(after[0][0], after[-1][0], 0))
        else:
            self.is_over = bool(after) or not (stretch.entries or stretch.is_cut_short)
            receipts += self._apply(after)
        self._shard.advance(stretch)
        return receipts

    def _apply_suspect(self, entries: list[tuple[int, bytes]], fatal: Note) -> list[Receipt]:
        if fatal.deaths < MAX_DEATHS:
            self._shard.tenants.are_all_suspect = True
            receipts = self._apply(entries, fatal)
            self._shard.tenants.are_all_suspect = False
        elif fatal.first < fatal.last:
            receipts = [r for e in entries for r in self._apply([e], Note(e[0], e[0], 0))]
        else:
            receipts = []
            self._applier.set_aside(*entries[0])
        self._shard.hasten(purge=False)
        return receipts

    def _apply(self, entries: list[tuple[int, bytes]], note: Note | None = None) -> list[Receipt]:
        if note is None:
            return self._applier.apply(Stretch(entries, self._shard.position))
        self._claim.write({APPLYING: orjson.dumps(list(note))})
        try:
            return self._apply(entries)
        finally:  # Only a death leaves the note behind.
            self._claim.write({}, [APPLYING])


def _read(blob: bytes | None) -> Note | None:
    """Return the note with the death that left it counted. A damaged one says nothing."""
    try:
        first, last, deaths = orjson.loads(blob or b"")
    except TypeError, ValueError:
        return None
    return Note(first, last, deaths + 1)
