"""Keeps the pages on disk in step with the checkpoints.

Either of the last two checkpoints may be restored, so a page is deleted or overwritten only when
the older of them no longer needs it.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from billhook.daemon.feedback.journals import Journal
from billhook.daemon.feedback.ledger import Ledgers
from billhook.errors import Lost

PAGES_AT_ONCE = 200

Marks = dict[int, Journal]
"""The journals as one checkpoint has them, by number."""


def marks_of(ledgers: Ledgers) -> Marks:
    journals = (journal for ledger in ledgers.values() for journal in ledger.journals)
    return {each.number: replace(each, erased=set(each.erased)) for each in journals if each.end}


class Cleaner:
    def __init__(self, ledgers: Ledgers) -> None:
        self._ledgers, self._pages = ledgers, ledgers.journals.pages
        self._newest = marks_of(ledgers)
        self._cleaned: Marks = {}
        self._work: Iterator[bool] = iter(())

    def cut_back(self, on_loss: Callable[[Lost], None]) -> None:
        """Delete what was written after the checkpoint, and check that all before it is there."""
        ends = {number: journal.end for number, journal in self._live().items()}
        on_disk = self._pages.ends()
        self._ledgers.journals.on_disk.update(on_disk)
        for number, end in on_disk.items():
            # A journal that was deleted may still be in the older checkpoint.
            was_deleted = number not in ends and number < self._ledgers.next_journal
            if not was_deleted and end > ends.get(number, 0):
                deque(self._delete(number, ends.get(number, 0)), maxlen=0)
        for ledger in self._ledgers.values():
            for journal, count in zip(ledger.journals, ("kept", "waiting", "held"), strict=True):
                if len(journal) and on_disk.get(journal.number, 0) < journal.end:
                    on_loss(Lost("kept records or held labels are missing", which=ends))
                    journal.start, journal.size, ledger.counts[count] = journal.end, 0, 0

    def _live(self) -> Marks:
        return {each.number: each for ledger in self._ledgers.values() for each in ledger.journals}

    def checkpointed(self) -> None:
        """Note that the ledgers as they stand are the newest checkpoint."""
        older, self._newest = self._newest, marks_of(self._ledgers)
        self._work = self._clean(older)

    def work(self) -> bool:
        """Do a little of the cleaning. Return whether there was any to do."""
        return next(self._work, False)

    def _clean(self, older: Marks) -> Iterator[bool]:
        live, on_disk = self._live(), self._ledgers.journals.on_disk
        for number in on_disk - older.keys() - self._newest.keys() - live.keys():
            yield from self._delete(number, 0)
            on_disk.remove(number)
            self._cleaned.pop(number, None)
        for number, journal in older.items():
            done = self._cleaned.get(number) or Journal(number)
            if journal.known_from > done.known_from:
                yield from self._delete(number, 0, journal.known_from)
            if journal.start > max(done.start, journal.known_from):
                yield from self._strip(journal)
            if erased := sorted(journal.erased - done.erased):
                self._ledgers.journals.overwrite(journal, erased)
                yield True
            if number in live:
                live[number].erased -= journal.erased
            self._cleaned[number] = journal

    def _delete(self, journal: int, first: int, stop: int = 2**62) -> Iterator[bool]:
        while pages := self._pages.between(journal, first, stop, PAGES_AT_ONCE):
            self._pages.delete(pages)
            yield True

    def _strip(self, journal: Journal) -> Iterator[bool]:
        """Leave only the keys of the pages that have gone."""
        first = self._pages.first_with_body(journal.number, journal.start)
        while pages := self._pages.between(journal.number, first, journal.start, PAGES_AT_ONCE):
            self._pages.put([page._replace(body=b"") for page in pages])
            first = pages[-1].last + 1
            yield True
