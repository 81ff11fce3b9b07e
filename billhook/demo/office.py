"""A spam filter as real users treat it: they report its mistakes, late, and nothing else.

One of them is careless, and reports wanted mail as spam. The mail is generated, so the demo knows
the true error, which the daemon cannot.
"""

from collections import deque
from collections.abc import Callable, Sequence
from random import Random

from billhook.connectors.records import Record
from billhook.core.data.labels import Label

MAILBOXES = tuple(f"user{number}@example.com" for number in range(1, 12))
CARELESS = "careless@example.com"
CARELESS_SHARE = 0.3
"""Of the good mail that reaches this user's inbox, so much is reported as spam."""
FIRST_LABELS = 600
"""The filter starts from this many labelled messages, as if from the users' folders."""
DELAY_MESSAGES = 200
"""A report comes this many messages after the one that it is about."""
JUDGED = 1_000

Ask = Callable[[Sequence[Record]], Sequence[Label | None]]
"""Has records predicted and kept, and returns the answers."""


class Office:
    def __init__(self, seed: int = 0, careless_share: float = CARELESS_SHARE) -> None:
        self._rng, self._careless_share = Random(f"office {seed}"), careless_share
        self._messages = 0
        self._reports = deque[tuple[int, Record]]()
        self._mistakes = deque[bool](maxlen=JUDGED)

    @property
    def error(self) -> float | None:
        """The true recent error, on the mail of everyone but the careless user."""
        mistakes = self._mistakes.copy()  # The playing thread adds to it.
        return sum(mistakes) / len(mistakes) if len(mistakes) >= JUDGED // 5 else None

    def receive(self, mail: Sequence[Record], ask: Ask) -> list[Record]:
        """Deliver mail whose labels are the truth. Return the labels that the daemon now gets."""
        n_first = max(0, FIRST_LABELS - self._messages)
        labels, rest = list(mail[:n_first]), mail[n_first:]
        self._messages += len(labels)
        asked = [
            each._replace(
                label=None, id=str(number), mailbox=self._rng.choice((*MAILBOXES, CARELESS))
            )
            for number, each in enumerate(rest, self._messages)
        ]
        for truth, message, answer in zip(rest, asked, ask(asked), strict=True):
            self._read(message, truth.label, answer or "ham")  # Mail with no verdict is delivered.
        while self._reports and self._reports[0][0] <= self._messages:
            labels.append(self._reports.popleft()[1])
        return labels

    def _read(self, message: Record, truth: Label | None, answer: Label) -> None:
        self._messages += 1
        if message.mailbox != CARELESS:
            self._mistakes.append(answer != truth)
        elif self._rng.random() < self._careless_share:
            truth = "spam"
        if answer != truth:
            report = message._replace(features={}, label=truth)
            self._reports.append((self._messages + DELAY_MESSAGES, report))
