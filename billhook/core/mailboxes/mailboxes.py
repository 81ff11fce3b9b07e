"""Each mailbox's counts, and sketches of its latest reports that disagreed with the site."""

import heapq
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Doubles, empty
from billhook.core.data.batch import Examples, Rows
from billhook.core.mailboxes import sketches
from billhook.core.mailboxes.sketches import N_KEYS, SKETCH_KEYS, Sketches, Weights
from billhook.core.members.text.svm import Svm
from billhook.core.report.types import MailboxReport
from billhook.core.storage.tags import check_that, stored

MAX_DISSENTS = 20
"""Sketches that one mailbox keeps."""

MAIN_REPORTS = 25
"""A mailbox is trusted in full once it has sent this many labels for each mailbox of the site."""

KNOWN_LABELS = 100
"""Until the site has this many labels of a class, it has no opinion to defend."""

REWEIGH_LABELS = 1_000

DOUBT = 1e-5
"""What is left of the site's probabilities, for mail of a kind that its mailbox has reported."""

_COUNTS = struct.Struct("<qq")
_DISSENT = np.dtype([("fingerprint", "<i8"), ("label", "u1"), ("sketch", "<u2", SKETCH_KEYS)])


class Mailbox(NamedTuple):
    n_reports: int
    n_disagreed: int
    dissents: NDArray[Any]
    """Oldest first."""


@stored("mailboxes")
@dataclass
class Mailboxes:
    """A mailbox is held as one string of bytes, so that many are cheap to copy and to save."""

    packed: dict[str, bytes] = field(default_factory=dict)
    weights: Weights = empty(np.uint8)
    """Each sketch key's weight. It is replaced, never changed."""
    weighed_at: int = 0
    """The labels that the model had learned by then."""

    def _read(self, name: str) -> Mailbox:
        packed = self.packed.get(name, bytes(_COUNTS.size))
        n_reports, n_disagreed = _COUNTS.unpack_from(packed)
        return Mailbox(n_reports, n_disagreed, np.frombuffer(packed, _DISSENT, offset=_COUNTS.size))

    def _write(self, name: str, mailbox: Mailbox) -> None:
        n_reports, n_disagreed, dissents = mailbox
        if n_reports > 0:
            counts = _COUNTS.pack(n_reports, min(n_disagreed, n_reports))
            self.packed[name] = counts + dissents[-MAX_DISSENTS:].tobytes()
        else:
            self.packed.pop(name, None)

    def hear(
        self, names: Sequence[str | None], reports: Examples, disagrees: Bools, svm: Svm | None
    ) -> Doubles:
        """Count the reports, and on text let them move their own mailboxes' verdicts. Return the
        share of its weight that the site should give to each."""
        trust = np.ones(len(names))
        for place, name in enumerate(names):
            if not name or reports.is_implied[place]:
                continue
            n_reports, n_disagreed, dissents = self._read(name)
            label, is_at_odds = int(reports.y[place]), bool(disagrees[place])
            keys = sketches.keys_of(reports.rows.tokens_of(place))
            while (is_kin := self._kind_of(keys, dissents, dissents["label"] != label)).any():
                dissents = dissents[~is_kin]  # The user has changed their mind.
            if is_at_odds and svm and svm.n_labels[label : label + 1].sum() >= KNOWN_LABELS:
                self._weigh_keys(svm)
                trust[place] = self._trust(keys, dissents[dissents["label"] == label], n_reports)
                new = reports.fingerprints[place], label, sketches.sketch(keys, self.weights)
                dissents = np.concatenate([dissents, np.array([new], _DISSENT)])
            self._write(name, Mailbox(n_reports + 1, n_disagreed + is_at_odds, dissents))
        return trust

    def _weigh_keys(self, svm: Svm) -> None:
        n_labels = int(svm.n_labels.sum())
        if n_labels >= self.weighed_at + min(self.weighed_at // 4, REWEIGH_LABELS):
            self.weights, self.weighed_at = sketches.weigh_keys(svm.memory.rows()), n_labels

    def _trust(self, keys: Sketches, earlier: NDArray[Any], n_reports: int) -> float:
        """Trust falls fast while one mailbox keeps disagreeing about like mail."""
        shared = sketches.shared_weights(keys, earlier["sketch"], self.weights).sum(axis=1)
        n_like = int(np.count_nonzero(shared >= sketches.LIKE_WEIGHT))
        standing = min(1, n_reports / (MAIN_REPORTS * max(1, len(self.packed))))
        return max(1 / (1 + n_like), standing) ** 2

    def _kind_of(self, keys: Sketches, dissents: NDArray[Any], among: Bools) -> Bools:
        is_kin = np.zeros(len(dissents), np.bool_)
        if among.any():
            is_kin[among] = sketches.kind_of(keys, dissents["sketch"][among], self.weights)
        return is_kin

    def forget(self, name: str, fingerprint: int, label: int, is_withdrawal: bool) -> None:
        """Take back a report. One that is only replaced still counts as sent."""
        n_reports, n_disagreed, dissents = self._read(name)
        found = np.flatnonzero(
            (dissents["fingerprint"] == fingerprint) & (dissents["label"] == label)
        )
        rest = np.delete(dissents, found[-1:])
        self._write(name, Mailbox(n_reports - is_withdrawal, n_disagreed - len(found[-1:]), rest))

    def personalise(self, p: Doubles, rows: Rows, names: Sequence[str | None]) -> None:
        """Change the site's answers `p` for the mail that is of a kind its mailbox has reported."""
        for place, name in enumerate(names):
            if name not in self.packed or not len(dissents := self._read(name).dissents):
                continue
            keys, labels = sketches.keys_of(rows.tokens_of(place)), dissents["label"]
            for label in dict.fromkeys(labels[::-1].tolist()):
                if self._kind_of(keys, dissents, labels == label).any():
                    p[place] *= DOUBT
                    p[place, label] += 1 - DOUBT
                    break

    def report_on(self, name: str) -> MailboxReport | None:
        return MailboxReport(name, *self._read(name)[:2]) if name in self.packed else None

    def most_at_odds(self, n: int) -> tuple[MailboxReport, ...]:
        """Return the mailboxes with most reports that disagreed, and then with most reports."""
        counts = ((_COUNTS.unpack_from(packed)[::-1], name) for name, packed in self.packed.items())
        return tuple(MailboxReport(name, *pair[::-1]) for pair, name in heapq.nlargest(n, counts))

    def copy(self) -> Mailboxes:
        return replace(self, packed=self.packed.copy())

    def check(self, n_classes: int) -> None:
        sizes = np.array([len(packed) - _COUNTS.size for packed in self.packed.values()], np.int64)
        check_that(((sizes >= 0) & (sizes % _DISSENT.itemsize == 0)).all())
        dissents = np.frombuffer(
            b"".join(e[_COUNTS.size :] for e in self.packed.values()), _DISSENT
        )
        check_that((dissents["label"] < n_classes).all())
        check_that(self.weights.shape == (N_KEYS,) or not (len(dissents) or self.weighed_at))
