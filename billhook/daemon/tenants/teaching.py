"""Hand rows of the log to a model, and keep mistyped labels out of a spam filter."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from billhook.config import split
from billhook.core.classifier import Classifier
from billhook.core.data.labels import Classes, Label, label_key
from billhook.core.report.types import Observer, Refusal
from billhook.core.snapshot import Snapshot
from billhook.daemon.log.rows import FEATURES, LABEL, MAILBOX, WEIGHT, Lesson, Row
from billhook.daemon.settings import Settings
from billhook.errors import BadRecord

SPAM_LABEL = "spam"
SETTLED_LABELS = 100
"""From then on, a spam filter takes a new class only if `extra_labels` names it."""

Lenders = Callable[[], dict[str, Snapshot]]


def teach(
    model: Classifier,
    rows: Sequence[Row],
    settings: Settings,
    lenders: Lenders | None = None,
    observer: Observer | None = None,
) -> list[Refusal]:
    """Learn the rows in order, and return those that were refused."""
    refusals, first = [], 0
    model.borrow_from(lenders)
    # A new label is judged by the model as it stands just before it, however rows are batched.
    for place in _new_labels(model, rows, settings):
        refusals += _learn(model, rows, first, place, observer)
        first = place
        if _is_settled_filter(model, settings):
            refusals.append(Refusal(place, _not_a_class(model)))
            first += 1
    refusals += _learn(model, rows, first, len(rows), observer)
    model.borrow_from(None)
    return refusals


def objection(model: Classifier, label: Label, settings: Settings) -> str:
    """Return why the model would refuse this label as a new class, or nothing."""
    try:
        Classes(list(model.classes)).find(label)
    except BadRecord as error:
        return str(error)
    is_new = label_key(label) not in _allowed(model, settings)
    return _not_a_class(model) if is_new and _is_settled_filter(model, settings) else ""


def _allowed(model: Classifier, settings: Settings) -> set[str]:
    return set(map(label_key, (*model.classes, *split(settings.extra_labels))))


def _new_labels(model: Classifier, rows: Sequence[Row], settings: Settings) -> Iterator[int]:
    """Yield the places of the labels that would be new classes. The model may learn meanwhile."""
    labels = list(map(itemgetter(LABEL), rows))
    known = _allowed(model, settings)
    keys = {label: label_key(label) for label in set(labels) if label is not None}
    if known.issuperset(keys.values()):
        return
    for place, label in enumerate(labels):
        if label is not None and keys[label] not in known:
            yield place
            if not _is_settled_filter(model, settings):
                known.add(keys[label])


def _is_settled_filter(model: Classifier, settings: Settings) -> bool:
    wanted = {SPAM_LABEL, label_key(settings.verdicts.good_label)}
    is_settled = model.is_text and model.learned >= SETTLED_LABELS
    return is_settled and wanted.issubset(map(label_key, model.classes))


def _not_a_class(model: Classifier) -> str:
    return (
        f"the label is not one of this spam filter's classes ({', '.join(map(str, model.classes))})"
        "; if it is meant as a new one, name it in --extra-labels"
    )


def _learn(
    model: Classifier, rows: Sequence[Row], first: int, stop: int, observer: Observer | None
) -> list[Refusal]:
    rows = rows[first:stop]
    features, labels, weights, mailboxes = (
        list(map(itemgetter(at), rows)) for at in (FEATURES, LABEL, WEIGHT, MAILBOX)
    )
    pasts = [getattr(row, "past", None) for row in rows] if Lesson in map(type, rows) else []
    refusals = model.learn_records(
        features,
        labels,
        None if weights.count(1.0) == len(weights) else weights,
        observer,
        pasts if any(pasts) else None,
        mailboxes if any(mailboxes) else None,
    )
    return [Refusal(first + place, reason) for place, reason in refusals]
