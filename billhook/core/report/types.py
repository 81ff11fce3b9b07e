"""What a model tells about itself. "Recent" is the last 1,000 that were scored."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from billhook.core.data.labels import Label


class Refusal(NamedTuple):
    """A record that was not learned: its place in the batch, and why."""

    position: int
    reason: str


class Point(NamedTuple):
    """Test-then-train errors over the records since the previous point."""

    learned: int
    error: float
    last_label_error: float
    whole_pool_error: float


@dataclass(frozen=True)
class Member:
    id: int
    kind: str
    """What it is: "tree", or the name of an online member."""
    born: int
    """How many labels its ensemble had learned when it joined."""
    state: str
    """One of "voting", "waiting" and "dormant"."""
    weight: float
    """Its share of its ensemble's vote."""
    error: float
    """Its error rate over the error matrix."""
    specialist: int = 0


@dataclass(frozen=True)
class Specialist:
    rows: int
    """Rows in its window."""
    error: float | None
    learned: int
    """Rows that it has had in all."""


@dataclass(frozen=True)
class ClassScore:
    """Over the recent records. A rate is None if nothing recent bears on it."""

    label: Label
    share: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class BudgetReport:
    good_label: str
    max_false_positives: float
    cutoff: float
    """A record gets another label only if its probability of being good is below this."""
    rate: float | None
    """The share of good records that got another label; None if there are too few to tell, or if
    the latest labels are not a fair sample, as when only mistakes are reported."""
    good_labels: int
    """Good records among the last 10,000 labels."""
    problem: str = ""
    """Why the budget has no effect; empty if it has one."""


@dataclass(frozen=True)
class MailboxReport:
    name: str
    reports: int
    """Labels that it has sent, less those that it has withdrawn."""
    disagreed: int
    """Those that named another class than the site's likeliest."""


@dataclass(frozen=True)
class Loan:
    lender: str
    members: tuple[str, ...]
    """Which of the lender's offers have a say."""
    weight: float


@dataclass(frozen=True)
class Report:
    learned: int
    scored: int
    """Records predicted before they were learned. The unfinished chunk is not among them yet."""
    wrong: int
    error: float | None
    """Test-then-train error over the recent records; None until a chunk has been scored."""
    last_label_error: float | None
    """The same, for repeating the last label."""
    whole_pool_error: float | None
    """The same, for an even vote of the unpruned pool."""
    auc: float | None
    """Over the last 10,000 scored records; None unless there are two classes, fairly sampled."""
    pr_auc: float | None
    """The average precision for the class that is not the good one, or else for the rarer."""
    history: tuple[Point, ...]
    """The whole stream in a bounded number of points."""
    classes: tuple[ClassScore, ...]
    budget: BudgetReport | None
    cutoff: float | None
    """A record gets another label than the good one only if its probability of being good is below
    this. None if the good label is not a class."""
    withheld: str
    """Why the model gives no label yet; empty if it gives one."""
    one_sided: bool
    """Whether a text model's latest labels are mostly of one class or mostly mistakes, so that only
    its SVM learns from them."""
    drifts: int
    drifted_at: tuple[int, ...]
    """The value of `learned` at each of the latest drifts."""
    prunes: int
    gap: float | None
    """(objective - bound) / objective at the last prune; None if the policy gives no bound."""
    members: tuple[Member, ...]
    specialists: tuple[Specialist, ...]
    """Empty unless GDL is on."""
    rows_moved: int
    loans: tuple[Loan, ...]
    """Empty unless the model is in a group."""
    n_mailboxes: int
    mailboxes: tuple[MailboxReport, ...]
    """The few whose reports disagreed most often."""


@dataclass(frozen=True)
class FieldSummary:
    """A figure is None if the field is ignored, or if too few records bear on it."""

    name: str
    read_as: str
    """One of "number", "code", "category", "tags", "text", "timestamp", "partly timestamp",
    "missing" and "ignored"."""
    missing: float | None = None
    """Its share of the latest labelled records."""
    missing_when_asked: float | None = None
    """The same, of the latest records that this process has predicted."""
    importance: float | None = None
    """How far answers move when the field is shuffled, as a share of the total for all fields."""
    auc_alone: float | None = None
    shift: float | None = None
    """From 0 to 1: the total variation distance between its latest values and earlier ones."""
    drifted: bool = False


@dataclass(frozen=True)
class FieldWarning:
    kind: str
    """One of "leak", "missing", "dates" and "unknown"."""
    field: str
    message: str


@dataclass(frozen=True)
class MovedField:
    name: str
    what: str
    """Either its "values" moved, or only their "relation" to the label."""
    shift: float


@dataclass(frozen=True)
class MovedWord:
    word: str
    before: float
    """The share of records that had it."""
    after: float
    label: Label | None = None
    """If the word has come to mean a label, that one. The shares are then of the records with the
    word that had this label."""


@dataclass(frozen=True)
class DriftReport:
    """What moved at the latest drift, most first."""

    learned: int
    fields: tuple[MovedField, ...]
    words: tuple[MovedWord, ...]
    """Spellings are not stored, so after a restart a word is named only once it has come again."""


@dataclass(frozen=True)
class FieldReport:
    learned: int
    sampled: int
    """How many of the latest labelled records it rests on."""
    asked: int
    """How many of the latest predicted records it rests on."""
    fields: tuple[FieldSummary, ...]
    """The most important first."""
    warnings: tuple[FieldWarning, ...]
    drift: DriftReport | None


class Phase(NamedTuple):
    start: int
    stop: int
    state: str
    """One of "waiting", "voting", "dormant" and "recalled", which is dormant and voting."""


@dataclass(frozen=True)
class Life:
    id: int
    kind: str
    stretches: tuple[Phase, ...]
    retired: bool


class Prune(NamedTuple):
    learned: int
    gap: float | None


@dataclass(frozen=True)
class Anatomy:
    """One ensemble's pool. Times count the labels that this ensemble had learned."""

    learned: int
    lives: tuple[Life, ...]
    """Sampled every 500 labels, and more often at first, so it can miss a short life."""
    prunes: tuple[Prune, ...]
    ids: tuple[int, ...]
    voters: tuple[int, ...]
    gap: float | None
    """The certified gap of these voters on today's error matrix; None if there is no bound."""
    shared_errors: tuple[tuple[float, ...], ...]
    """For each pair of `ids`, the share of the error matrix that both get wrong."""


class Observer:
    """Lets a caller with a clock time the model's work. It cannot change the model."""

    def pruning(self) -> AbstractContextManager[object]:
        """Return a context that is entered around each full prune."""
        return nullcontext()
