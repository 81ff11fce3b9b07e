"""A kept record, with the labels that it has been given."""

from typing import Any, NamedTuple

from billhook.connectors.mail.identity import CONTENT_ID_PREFIX
from billhook.connectors.state.checkpoints import Lineage
from billhook.core.data.labels import Label

MAX_LABELS = 1_000
"""One record's labels that are remembered, over all its mailboxes."""

REAL, GIVEN, SERVED = "real", "given", "served"
"""Where a label came from: a user; or silence, taken as `implied_label` or as the served answer."""


class Noted(NamedTuple):
    """A label that a model was taught."""

    number: int
    """That of its entry in the journal, by which a `Lineage` knows it."""
    label: Label | None
    """None for a withdrawal."""
    mailbox: str | None
    timestamp_ms: int
    origin: str
    replaces: int | None


class Kept(NamedTuple):
    """An entry of a tenant's records. The latest with an id says all there is about that id."""

    id: str
    born: int
    """The number of the record's first entry. It tells the record from a later one with its id."""
    features: dict[str, Any]
    features_at: int
    """The entry that holds the features. Any other holds none, to save room."""
    features_ms: int
    reused_ms: int
    """When it took its id over from another record; 0 if it is the first."""
    mailbox: str | None
    served: Any
    """As a row's `SERVED_AS`; None if it was never predicted."""
    may_imply: bool
    labels: list[Noted]
    """Oldest first, with those that were replaced or rolled back."""

    @classmethod
    def from_json(cls, fields: list[Any]) -> Kept:
        return cls._make([*fields[:-1], list(map(Noted._make, fields[-1]))])

    @property
    def awaits_label(self) -> bool:
        return self.served is not None and not self.labels

    def taught(self, lineage: Lineage) -> list[Noted]:
        return [each for each in self.labels if not lineage.lacks(each.number)]

    def in_force(self, lineage: Lineage) -> list[Noted]:
        """Return the labels that a model of this lineage holds: at most one for each mailbox."""
        taught = self.taught(lineage)
        replaced = {each.replaces for each in taught}
        return [each for each in taught if each.label is not None and each.number not in replaced]

    def label_of(self, mailbox: str | None, lineage: Lineage) -> Noted | None:
        """Return the label that a new one from this mailbox would repeat or replace."""
        mine = [each for each in self.in_force(lineage) if is_same_voice(each, mailbox)]
        return max(mine, key=lambda each: (each.mailbox == mailbox, each.number), default=None)

    def reported_by(self, mailbox: str, lineage: Lineage) -> Noted | None:
        real = (each for each in self.in_force(lineage) if each.origin == REAL)
        return next((each for each in real if (each.mailbox or self.mailbox) == mailbox), None)


def is_same_voice(noted: Noted, mailbox: str | None) -> bool:
    """Two mailboxes may each report a message. A label with no mailbox speaks for any."""
    return mailbox is None or noted.mailbox in (mailbox, None) or noted.origin != REAL


def is_content_id(record_id: str) -> bool:
    return record_id.startswith(CONTENT_ID_PREFIX)


def mailbox_name(mailbox: str) -> str:
    """Return the name of a mailbox's entries in a journal."""
    return f"\0mailbox\0{mailbox}"


def spare_name(record_id: str) -> str:
    """Return the name of the records that were kept again after this id had gone to another."""
    return f"\0spare\0{record_id}"
