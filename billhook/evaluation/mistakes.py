"""Play mail as a filter meets it in use: after a first load, users report only its mistakes."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from random import Random
from typing import NamedTuple, Protocol

from billhook.connectors.records import Record
from billhook.core.classifier import Classifier
from billhook.core.data.chunk import Past
from billhook.core.data.labels import Label, label_key
from billhook.core.settings import ModelSettings, VerdictRule
from billhook.errors import BadRecord
from billhook.evaluation.protocol import check_room_for_tenant

FIRST_LOAD, DELAY = 1_000, 200


@dataclass(frozen=True)
class Users:
    """The share of each outcome that gets reported, and when."""

    missed: float = 0.8
    lost: float = 0.5
    caught: float = 0.0
    junked: float = 0.0
    """Good mail that was delivered, and is wrongly reported as `spam_label`."""
    first_load: int = FIRST_LOAD
    delay: int = DELAY
    good_label: str = "ham"
    spam_label: str = "spam"


class Outcome(NamedTuple):
    name: str
    """One of "delivered", "lost", "caught" and "missed"."""
    answer: Past
    is_reported: bool


class Filter(Protocol):
    def judge(self, records: Sequence[Record]) -> list[Past]:
        """Return each record's label, or None, and its probabilities."""

    def learn(self, records: Sequence[Record], answers: Sequence[Past | None]) -> None: ...


class Site:
    """A model for each tenant, which answers by a rule as the daemon does."""

    def __init__(self, settings: ModelSettings, rule: VerdictRule) -> None:
        self.settings, self.rule = settings, rule
        self.models: dict[str, Classifier] = {}

    def judge(self, records: Sequence[Record]) -> list[Past]:
        answers = {}
        for model, places in self._by_tenant(records):
            live, mine = model.lend(), [records[place] for place in places]
            found = live.verdicts([e.features for e in mine], self.rule, [e.mailbox for e in mine])
            for place, best, p in zip(places, *found[:2], strict=True):
                label = live.classes[best] if best >= 0 else None
                answers[place] = Past(label, dict(zip(live.classes, p.tolist(), strict=True)))
        return [answers[place] for place in range(len(records))]

    def learn(self, records: Sequence[Record], answers: Sequence[Past | None]) -> None:
        for model, places in self._by_tenant(records):
            mine = [records[place] for place in places]
            if refusals := model.learn_records(
                [each.features for each in mine],
                [each.label for each in mine],
                [each.weight for each in mine],
                pasts=[answers[place] for place in places],
                mailboxes=[each.mailbox for each in mine],
            ):
                raise BadRecord(refusals[0].reason)

    def _by_tenant(self, records: Sequence[Record]) -> Iterator[tuple[Classifier, list[int]]]:
        places = defaultdict(list)
        for place, record in enumerate(records):
            places[record.tenant].append(place)
        for tenant, mine in places.items():
            if tenant not in self.models:
                check_room_for_tenant(len(self.models))
                self.models[tenant] = Classifier(**asdict(self.settings))
            yield self.models[tenant], mine


def play(
    mail_filter: Filter, records: Iterable[Record], users: Users, seed: int = 0, batch: int = 100
) -> Iterator[Outcome]:
    """Teach the first load. Then judge `batch` records at a time, teach the reports that are due,
    and yield each outcome. A message that gets no label is delivered."""
    stream, dice = iter(records), Random(seed)
    first_load = islice(stream, users.first_load)
    while some := list(islice(first_load, batch)):
        mail_filter.learn(some, [None] * len(some))
    shares = {"delivered": users.junked, "lost": users.lost}
    shares |= {"caught": users.caught, "missed": users.missed}
    waiting: deque[tuple[Record, Past] | None] = deque()
    while some := list(islice(stream, batch)):
        for record, answer in zip(some, mail_filter.judge(some), strict=True):
            name = _outcome(record.label, answer.answer, users.good_label)
            is_reported = dice.random() < shares[name]
            report = record._replace(label=users.spam_label) if name == "delivered" else record
            waiting.append((report, answer) if is_reported else None)
            yield Outcome(name, answer, is_reported)
        due = [waiting.popleft() for _ in range(len(waiting) - users.delay)]
        if reports := list(filter(None, due)):
            mail_filter.learn(*map(list, zip(*reports, strict=True)))


def _outcome(truth: Label | None, answer: Label | None, good_label: str) -> str:
    good = label_key(good_label)
    is_flagged = answer is not None and label_key(answer) != good
    if truth is not None and label_key(truth) == good:
        return "lost" if is_flagged else "delivered"
    return "caught" if is_flagged else "missed"


def tally(outcomes: Iterable[Outcome]) -> dict[str, int | float | None]:
    """Return the counts and rates of good mail lost and spam missed."""
    n: Counter[str] = Counter()
    for name, answer, is_reported in outcomes:
        n.update({name: 1, "reported": is_reported, "withheld": answer.answer is None})
    n_good, n_spam = n["delivered"] + n["lost"], n["caught"] + n["missed"]
    return {
        "good": n_good,
        "good_lost": n["lost"],
        "good_lost_share": n["lost"] / n_good if n_good else None,
        "spam": n_spam,
        "spam_missed": n["missed"],
        "spam_missed_share": n["missed"] / n_spam if n_spam else None,
        "withheld": n["withheld"],
        "reported": n["reported"],
    }
