"""Joins labels to records, whichever comes first, so that each record is taught one label.

Everything here depends on the log alone. Times are those of its entries.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from billhook.connectors.state.checkpoints import Lineage
from billhook.core.data.chunk import Past
from billhook.core.data.labels import Label, label_key
from billhook.daemon.feedback.fields import Reading, repeats
from billhook.daemon.feedback.kept import (
    GIVEN,
    MAX_LABELS,
    REAL,
    SERVED,
    Kept,
    Noted,
    is_content_id,
    is_same_voice,
    mailbox_name,
)
from billhook.daemon.feedback.ledger import Ledger, Ledgers
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.log.rows import (
    CONTENT_ID,
    EXAMPLE,
    FEATURES,
    FIRST_MS,
    ID,
    KIND,
    LABEL,
    LABEL_ONLY,
    MAILBOX,
    NULL_LABELLED,
    OWN_SOURCE,
    READ_ONLY,
    SERVED_AS,
    SOURCE,
    TENANT,
    Lesson,
    Row,
    label_row,
    to_store,
    with_features,
)
from billhook.daemon.settings import Settings

PROFILED_ROWS = 25
"""Of an entry's rows that have no id, this many show what a tenant's records look like."""

UNCLEAR = (
    "this may be a record, or a label with fields of its own; "
    "send labels to POST /v1/label or --label-topic, or records like this one with no id"
)


class Models(Protocol):
    """What the joiner needs to know of a tenant's model."""

    def is_frozen(self, name: str) -> bool: ...

    def lineage(self, name: str) -> Lineage: ...

    def has_room_for(self, name: str) -> bool:
        """Whether the tenant has a model or may have one, for which a place is then kept."""

    def objection_to(self, name: str, label: Label) -> str:
        """Why the model would refuse this label after the lessons so far, or nothing."""


class Joiner:
    """It gathers `lessons` for the models, and rows to set aside, until its caller takes them."""

    def __init__(self, ledgers: Ledgers, models: Models, settings: Settings) -> None:
        self.lessons: list[Row] = []
        self._refused: list[tuple[Row, str]] = []
        self._ledgers, self._journals = ledgers, ledgers.journals
        self._models, self._settings = models, settings
        self._n_rows = 0
        """In the entry that is being joined."""

    def take(self) -> tuple[list[Row], list[tuple[Row, str]]]:
        taken, self.lessons, self._refused = (self.lessons, self._refused), [], []
        return taken

    def join(self, rows: Sequence[Row], timestamp_ms: int) -> Iterator[Outcome | None]:
        """Yield what became of each row that is a label."""
        self._ledgers.look_up(rows)
        self._n_rows = len(rows)
        routes = {EXAMPLE: self._example, LABEL_ONLY: self._label}
        return (
            routes.get(row[KIND], self._prediction)(self._ledgers[row[TENANT]], row, timestamp_ms)
            for row in rows
        )

    def pass_on(self, rows: Sequence[Row]) -> None:
        """As `join`, but quickly, for labelled records with no id or mailbox, and not frozen."""
        for row in rows[:PROFILED_ROWS]:
            self._ledgers[row[TENANT]].profile.observe(row[FEATURES])
        self.lessons += rows

    def _prediction(self, ledger: Ledger, row: Row, at_ms: int) -> None:
        name = row[CONTENT_ID] or row[ID]
        old = self._ledgers.find(ledger, name)
        if row[KIND] == NULL_LABELLED and self._reading(ledger, row, old) is Reading.LABEL:
            self._label(ledger, row, at_ms)  # It is a withdrawal, with fields of its own.
            return
        early = self._undo_misreading(ledger, old, row, at_ms) if old else []
        ledger.profile.observe(row[FEATURES], is_predicted=True)
        early += self._take_waiting(ledger, row)
        self._keep_predicted(ledger, old, row, at_ms)
        for label in early:
            self._label(ledger, label, at_ms)

    def _take_waiting(self, ledger: Ledger, row: Row) -> list[Row]:
        """Return the labels that have waited for this record, which is about to be kept."""
        labels = []
        for name in dict.fromkeys((row[CONTENT_ID], row[ID])) if len(ledger.waiting) else ():
            if name and not self._ledgers.has_known(ledger, name):
                mine = [label for _, label in self._journals.named(ledger.waiting, name)]
                ledger.counts["waiting"] -= bool(mine)
                labels += mine
        return labels

    def _keep_predicted(self, ledger: Ledger, old: Kept | None, row: Row, at_ms: int) -> None:
        may_imply, served = row[KIND] != READ_ONLY, row[SERVED_AS]
        if not (old and _is_same(row, old)):
            kept = self._new(ledger, old, row, at_ms)._replace(served=served, may_imply=may_imply)
            ledger.counts["kept"] += 1
        elif (
            not old.labels and may_imply >= old.may_imply
        ):  # The latest answer is the one to judge.
            kept = _renewed(ledger, old, row, at_ms)._replace(served=served, may_imply=may_imply)
            ledger.counts["kept"] += old.served is None
        elif row[ID] != old.id:
            kept = old if old.labels else _renewed(ledger, old, None, at_ms)
        else:
            return
        self._ledgers.keep(ledger, kept, at_ms, row[ID], _mailbox_name(row))

    def _new(self, ledger: Ledger, old: Kept | None, row: Row, at_ms: int) -> Kept:
        name, number = row[CONTENT_ID] or row[ID], ledger.records.end
        if old and old.id == name and old.awaits_label:
            ledger.counts["kept"] -= 1
        reused_ms = at_ms if old or self._ledgers.has_known(ledger, name) else 0
        features = row[FEATURES], number, at_ms
        return Kept(name, number, *features, reused_ms, row[MAILBOX], None, False, [])

    def _undo_misreading(self, ledger: Ledger, old: Kept, row: Row, at_ms: int) -> list[Row]:
        """Before a tenant's first records, nothing shows that a label is not one. Its record does.

        Withdraw what was learned, and return the labels, to be given to that record.
        """
        if old.served is not None or not ledger.profile.was_a_label(old.features, row[FEATURES]):
            return []
        labels = []
        for noted in old.in_force(self._models.lineage(row[TENANT])):
            labels.append(label_row(row[TENANT], old.id, noted.label, noted.mailbox))
            self._label(ledger, label_row(row[TENANT], old.id, None, noted.mailbox), at_ms)
        return labels

    def _example(self, ledger: Ledger, row: Row, at_ms: int) -> Outcome:
        """A labelled row from a route that takes both records and labels."""
        if row[ID] is None:
            return self._teach_unnamed(ledger, row, at_ms)
        if not row[FEATURES]:
            return self._label(ledger, row, at_ms)
        old = self._ledgers.find(ledger, row[CONTENT_ID] or row[ID])
        if old and row[FIRST_MS] and row[FIRST_MS] < old.reused_ms:
            old = old if _is_same(row, old) else None  # It was held up, and the id has moved on.
        reading = self._reading(ledger, row, old)
        is_same = old is not None and (reading is Reading.LABEL or _is_same(row, old))
        if row[LABEL] is None and not (old and is_same and old.labels):
            return self._refuse(row, self._settings.no_label)
        if old and is_same:
            ledger.profile.observe_label(row[FEATURES])
            is_aging = at_ms - old.features_ms > self._settings.retention_ms // 2
            if reading is Reading.RECORD and (is_aging or _may_be_forged(old)):
                old = self._renew(ledger, old, row, at_ms)
            return self._teach(ledger, _without_refused(old, row), row, at_ms)
        if reading is Reading.LABEL:
            return self._label(ledger, row, at_ms)
        if reading is Reading.UNCLEAR:
            return self._refuse(row, UNCLEAR)
        ledger.profile.observe(row[FEATURES])
        early, kept = self._take_waiting(ledger, row), self._new(ledger, old, row, at_ms)
        if early:  # They came first, so the row's own label is the last word.
            self._ledgers.keep(ledger, kept, at_ms, row[ID], _mailbox_name(row))
            for label in early:
                self._label(ledger, label, at_ms)
            kept = self._ledgers.find(ledger, kept.id) or kept
        return self._teach(ledger, kept, row, at_ms)

    def _reading(self, ledger: Ledger, row: Row, old: Kept | None) -> Reading:
        if row[CONTENT_ID] or is_content_id(row[ID]) or (old and _is_same(row, old)):
            return Reading.RECORD
        if old:
            return ledger.profile.read_beside(row[FEATURES], old.features, old.served is not None)
        return ledger.profile.read(row[FEATURES], self._n_rows)

    def _renew(self, ledger: Ledger, old: Kept, row: Row, at_ms: int) -> Kept:
        """Keep a record that was sent again for longer, so that it stays a repeat."""
        kept = _renewed(ledger, old, row if _may_be_forged(old) else None, at_ms)
        self._ledgers.keep(ledger, kept, at_ms, kept.mailbox and mailbox_name(kept.mailbox))
        return kept

    def _label(self, ledger: Ledger, row: Row, at_ms: int) -> Outcome:
        """A label, of which only the reserved fields count."""
        kept = self._ledgers.find(ledger, name := row[CONTENT_ID] or row[ID])
        if not kept and (held := self._ledgers.held_for(ledger, name)) and (copy := held[-1][2]):
            kept = self._ledgers.put_back(ledger, copy, at_ms)
        if kept and kept.reused_ms <= (row[FIRST_MS] or kept.reused_ms):
            return self._teach(ledger, kept, row, at_ms)
        if self._ledgers.has_known(ledger, name):
            self._ledgers.count(ledger, "unmatched")
            return Outcome.TOO_LATE
        last = self._journals.read(ledger.waiting, self._journals.latest(ledger.waiting, name))
        if last and _says_the_same(last, row):
            self._ledgers.count(ledger, "duplicate")
        else:
            ledger.counts["waiting"] += last is None
            names = filter(None, (name, _mailbox_name(row)))
            self._journals.append(ledger.waiting, to_store(row, at_ms, {}), names, at_ms)
        return Outcome.WAITING

    def _teach_unnamed(self, ledger: Ledger, row: Row, at_ms: int) -> Outcome:
        if row[MAILBOX]:  # It is kept, so that the mailbox's reports can be listed and withdrawn.
            ledger.profile.observe(row[FEATURES])
            named = [*row[:ID], f"report:{ledger.records.end}:{at_ms}", *row[ID + 1 :]]
            return self._teach(ledger, self._new(ledger, None, named, at_ms), named, at_ms)
        if self._models.is_frozen(row[TENANT]):
            return self._hold(ledger, None, row, at_ms)
        self.pass_on([row])
        return Outcome.LEARNED

    def _teach(self, ledger: Ledger, kept: Kept, row: Row, at_ms: int) -> Outcome:
        if self._models.is_frozen(row[TENANT]):
            return self._hold(ledger, kept, row, at_ms)
        if len(ledger.held) and not row[FIRST_MS]:  # It has the last word over those still held.
            held = self._ledgers.held_for(ledger, kept.id)
            mine = [at for at, other, copy in held if _overrules(row, kept, other, copy)]
            self._ledgers.drop_held(ledger, mine)
        return self.relabel(ledger, kept, row, at_ms)

    def relabel(
        self, ledger: Ledger, kept: Kept, row: Row, at_ms: int, origin: str = REAL
    ) -> Outcome:
        """Make the row's label the record's own: learn it, replace one with it, or pass it over."""
        tenant, label, mailbox = row[TENANT], row[LABEL], row[MAILBOX]
        earlier, is_scored = None, True
        if kept.labels:
            earlier = kept.label_of(mailbox, lineage := self._models.lineage(tenant))
            is_scored = all(each.origin == SERVED for each in kept.taught(lineage))
        if _changes_nothing(kept, earlier, row):
            self._ledgers.count(ledger, "duplicate")
            if mailbox not in (None, kept.mailbox, *(each.mailbox for each in kept.labels)):
                self._ledgers.keep(ledger, kept, at_ms, _mailbox_name(row))  # For an erasure.
            return Outcome.REPEATED
        reporter = (mailbox or kept.mailbox) if origin == REAL else None
        lesson = Lesson(with_features(row, kept.features, reporter))
        lesson.row, lesson.served = row, kept.served
        # Were it noted, the next label would replace it and not the one that the model holds.
        if label is not None and (reason := self._models.objection_to(tenant, label)):
            return self._refuse(lesson, reason)
        if not self._models.has_room_for(tenant):
            return self._refuse(lesson, self._settings.too_many_tenants)
        lesson.number, replaces = ledger.records.end, earlier.label if earlier else None
        if kept.served or earlier or not is_scored:
            answer, probabilities, *_ = kept.served or (None, {})
            is_implied = origin == SERVED
            lesson.past = Past(answer, probabilities, replaces, is_scored > is_implied, is_implied)
        if kept.served and earlier and earlier.origin == GIVEN and label is not None:
            lesson.overturns = earlier.label
        self.lessons.append(lesson)
        replaced = earlier.number if earlier else None
        noted = Noted(lesson.number, label, mailbox, row[FIRST_MS] or at_ms, origin, replaced)
        labels = [*kept.labels[1 - MAX_LABELS :], noted]
        self._ledgers.keep(ledger, kept._replace(labels=labels), at_ms, row[ID], _mailbox_name(row))
        return self._tally(ledger, kept, label, earlier, origin)

    def _tally(
        self, ledger: Ledger, kept: Kept, label: Label | None, earlier: Noted | None, origin: str
    ) -> Outcome:
        ledger.counts["kept"] -= kept.awaits_label
        if label is None:
            self._ledgers.count(ledger, "withdrawn")
            return Outcome.WITHDRAWN
        if origin != REAL:
            self._ledgers.count(ledger, "implied")
        elif kept.served or earlier:
            self._ledgers.count(ledger, "matched")
        if earlier is None or _key_of(label) == _key_of(earlier.label):
            return Outcome.LEARNED
        self._ledgers.count(ledger, "corrected")
        return Outcome.CORRECTED

    def hold_back(self, lesson: Row, at_ms: int) -> None:
        """Hold a lesson that could not be learned, unless its label was only implied."""
        row, ledger = getattr(lesson, "row", lesson), self._ledgers[lesson[TENANT]]
        if row[SOURCE] != OWN_SOURCE or row[LABEL] is None:
            kept = self._ledgers.find(ledger, row[CONTENT_ID] or row[ID]) if row[ID] else None
            self._hold(ledger, kept, row, at_ms)

    def _hold(self, ledger: Ledger, kept: Kept | None, row: Row, at_ms: int) -> Outcome:
        """Keep a frozen tenant's label with a copy of its record, which may go meanwhile."""
        if kept and kept.born == ledger.records.end:
            self._ledgers.keep(ledger, kept, at_ms, row[ID], _mailbox_name(row))
        last = kept and self._journals.read(
            ledger.held, self._journals.latest(ledger.held, kept.id)
        )
        if kept and last and Kept.from_json(last[1]) == kept and _says_the_same(last[0], row):
            self._ledgers.count(ledger, "duplicate")
            return Outcome.HELD
        held = to_store(row, at_ms, {} if kept else row[FEATURES])
        names = {row[ID], kept and kept.id, _mailbox_name(row)}
        names.add(kept and kept.mailbox and mailbox_name(kept.mailbox))
        self._journals.append(ledger.held, [held, kept], filter(None, names), at_ms)
        self._ledgers.count(ledger, "held")
        return Outcome.HELD

    def _refuse(self, row: Row, reason: str) -> Outcome:
        self._refused.append((row, reason))
        return Outcome.SET_ASIDE


def _is_same(row: Row, kept: Kept) -> bool:
    if is_content_id(name := row[CONTENT_ID] or row[ID]):
        return kept.id == name
    return repeats(row[FEATURES], kept.features)


def _without_refused(kept: Kept, row: Row) -> Kept:
    """A label that the model refused was noted all the same, and may come again as a dead
    letter."""
    refused = row[FIRST_MS], _key_of(row[LABEL])
    return kept._replace(
        labels=[e for e in kept.labels if (e.timestamp_ms, _key_of(e.label)) != refused]
    )


def _may_be_forged(kept: Kept) -> bool:
    """Any caller may name a content id. Whoever may teach has the last word on its features."""
    return is_content_id(kept.id) and not (kept.may_imply or kept.labels)


def _renewed(ledger: Ledger, kept: Kept, row: Row | None, at_ms: int) -> Kept:
    """Return the record with its features, or else the row's, in the entry that comes next."""
    features = row[FEATURES] if row else kept.features
    return kept._replace(features=features, features_at=ledger.records.end, features_ms=at_ms)


def _mailbox_name(row: Row) -> str | None:
    return row[MAILBOX] and mailbox_name(row[MAILBOX])


def _key_of(label: Label | None) -> str | None:
    return None if label is None else label_key(label)


def _says_the_same(one: Row, other: Row) -> bool:
    return _key_of(one[LABEL]) == _key_of(other[LABEL]) and one[MAILBOX] == other[MAILBOX]


def _overrules(row: Row, kept: Kept, held: Row, copy: Kept | None) -> bool:
    is_same_record = copy is not None and copy.born == kept.born
    return is_same_record and (row[MAILBOX] is None or held[MAILBOX] in (None, row[MAILBOX]))


def _changes_nothing(kept: Kept, earlier: Noted | None, row: Row) -> bool:
    if (first_ms := row[FIRST_MS]) and any(
        each.timestamp_ms > first_ms and each.origin == REAL and is_same_voice(each, row[MAILBOX])
        for each in kept.labels
    ):
        return True  # It was held up, and a later label has come since.
    if earlier is None:
        return row[LABEL] is None
    if row[LABEL] is None and (kept.labels[-1].label, kept.labels[-1].mailbox) == (
        None,
        row[MAILBOX],
    ):
        return kept.labels[-1].replaces != earlier.number  # It must not take a second mailbox's.
    # A real label is worth more than a served answer, even one that it agrees with.
    return _key_of(earlier.label) == _key_of(row[LABEL]) and earlier.origin != SERVED
