"""Moves the kept records and labels of a checkpoint in format 1 into ledgers.

They were parts of the checkpoint: lines of records and of labels, and segments of held rows. A
frozen tenant's first labels were dead letters.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import orjson

from billhook.connectors.formats.decoder import Decoder
from billhook.connectors.records import Layout
from billhook.connectors.state.checkpoints import BEFORE_ALL, Lineage
from billhook.connectors.state.dead_letters import Letters
from billhook.core.data.labels import Label
from billhook.daemon.feedback.joiner import Joiner
from billhook.daemon.feedback.kept import REAL, Kept, Noted
from billhook.daemon.feedback.ledger import Ledgers
from billhook.daemon.log.rows import (
    EXAMPLE,
    FIRST_MS,
    LABEL,
    Row,
    first_seen,
    letter_for,
    row_of,
    to_store,
    upgraded_row,
)
from billhook.daemon.settings import Settings

PARTS = ("records/", "labels/", "held/")
_FROZEN = "the tenant is frozen; resume it, then send the record again"

Read = Callable[[str], Any]


def _items(parts: Iterable[str], prefix: str, read: Read) -> Iterator[tuple[str, str, int, Any]]:
    mine = sorted(int(part.removeprefix(prefix)) for part in parts if part.startswith(prefix))
    for number in mine:
        for line in read(f"{prefix}{number}").split(b"\n"):
            (tenant, record_id, timestamp_ms), value = map(orjson.loads, line.split(b"\t", 1))
            yield tenant, record_id, timestamp_ms, value


class _AllFrozen:
    """Whatever is joined for these tenants is held."""

    def is_frozen(self, name: str) -> bool:
        return True

    def lineage(self, name: str) -> Lineage:
        return Lineage()

    def has_room_for(self, name: str) -> bool:
        return True

    def objection_to(self, name: str, label: Label) -> str:
        return ""


def upgrade(
    parts: Iterable[str],
    read: Read,
    counts: Mapping[str, Mapping[str, int]],
    letters: Letters,
    ledgers: Ledgers,
    settings: Settings,
) -> None:
    _move_kept(parts, read, counts, ledgers)
    joiner = Joiner(ledgers, _AllFrozen(), settings)
    for rows in _take_held(parts, read, letters, settings.layout):
        list(joiner.join(rows, rows[0][FIRST_MS]))
    letters.add(
        letter_for(*each, settings.layout)._replace(id=f"held-{n}")
        for n, each in enumerate(joiner.take()[1])
    )
    ledgers.journals.write()


def _move_kept(
    parts: Iterable[str], read: Read, counts: Mapping[str, Mapping[str, int]], ledgers: Ledgers
) -> None:
    """A label had been learned if its record was there, and otherwise it was waiting."""
    for tenant, mine in counts.items():
        ledgers[tenant].counts.update({**mine, "kept": 0, "waiting": 0})
    labels = {(t, i): (ms, upgraded_row(row)) for t, i, ms, row in _items(parts, "labels/", read)}
    for tenant, record_id, at_ms, (features, *rest) in _items(parts, "records/", read):
        ledger, noted = ledgers[tenant], []
        if found := labels.pop((tenant, record_id), None):
            _, row = found
            noted = [
                Noted(BEFORE_ALL + row[FIRST_MS] - 1, row[LABEL], None, row[FIRST_MS], REAL, None)
            ]
        number, (answer, probabilities, reused_ms) = ledger.records.end, [*rest, 0][:3]
        # Nothing says which token asked, so silence teaches nothing about these.
        state = reused_ms, None, [answer, probabilities], False, noted
        ledgers.keep(ledger, Kept(record_id, number, features, number, at_ms, *state), at_ms)
        ledger.counts["kept"] += not noted
        ledger.profile.observe(features, is_predicted=True)
    for (tenant, record_id), (at_ms, row) in labels.items():
        ledgers.journals.append(
            ledgers[tenant].waiting, to_store(row, at_ms, {}), [record_id], at_ms
        )
        ledgers[tenant].counts["waiting"] += 1


def _take_held(
    parts: Iterable[str], read: Read, letters: Letters, layout: Layout
) -> Iterator[list[Row]]:
    """Yield the rows that were set aside in a freeze, oldest first, and forget their letters."""
    decoder = Decoder(layout)
    for letter in [each for each in letters.all() if each.reason == _FROZEN]:
        place = letter.source, letter.offset, letter.item
        decoded = decoder.decode(letter.payload, decoder.envelope(letter.headers))
        records = [
            e._replace(tenant=letter.tenant) for _, e in decoded.records if e.label is not None
        ]
        if records:
            yield [
                first_seen(row_of(each, place, EXAMPLE), letter.timestamp_ms) for each in records
            ]
            letters.forget([letter.id])
    mine = [part for part in parts if part.startswith("held/")]
    for part in sorted(mine, key=lambda part: orjson.loads(part.removeprefix("held/"))):
        yield [upgraded_row(orjson.loads(line)) for line in read(part).split(b"\n")]
