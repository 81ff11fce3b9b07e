"""Predict a batch, then learn every label that is old enough."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Ints
from billhook.core.data.labels import Label
from billhook.errors import BillhookError
from billhook.evaluation.blocks import Block
from billhook.evaluation.scores import Scores, likeliest

WARM_UP = 100
"""Scoring starts after this many records, plus the delay."""

MAX_TENANTS = 10_000
_ROWS_WORTH_A_FRAME = 20


class Answers(NamedTuple):
    classes: tuple[Label, ...]
    probabilities: NDArray[np.float64]
    """(rows, classes). A row of zeros is no answer."""
    places: Ints | None = None
    """Of each row's answer in `classes`, or -1 for none. By default it is the likeliest."""

    def chosen(self) -> Ints:
        return likeliest(self.probabilities) if self.places is None else self.places


class Answered(NamedTuple):
    """One tenant's part of a batch."""

    tenant: str
    positions: Ints
    block: Block
    answers: Answers


class Learner(Protocol):
    """One tenant's model. `predict` must not look at the block's labels."""

    def predict(self, block: Block) -> Answers: ...

    def learn(self, block: Block) -> None: ...


@dataclass
class Run:
    scores: Scores
    learners: dict[str, Learner] = field(default_factory=dict)
    """By tenant."""
    records: int = 0
    cpu_s: float = 0.0
    """Spent in `predict` and `learn`, not in reading or scoring."""

    @property
    def records_per_s(self) -> float:
        return self.records / max(self.cpu_s, 1e-9)


def measure(
    new_learner: Callable[[], Learner],
    blocks: Iterable[Block],
    *,
    batch: int = 100,
    delay: int = 0,
    on_learned: Callable[[Learner, int], None] | None = None,
    on_answered: Callable[[list[Answered]], None] | None = None,
) -> Run:
    """Predict `batch` records, learn all that are at least `delay` records old, and repeat.

    Each tenant gets a `new_learner()`. How the stream is cut into blocks changes nothing.
    `on_learned(learner, n)` follows each `learn`, once the stream's first n records are taught.

    >>> from billhook.evaluation.peers import LastLabel
    >>> stream = Block([{}] * 200, ["ham"] * 150 + ["spam"] * 50)
    >>> measure(LastLabel, [stream], batch=1, delay=4).scores.wrong
    5
    """
    run = Run(Scores(first=WARM_UP + delay))
    waiting: deque[Block] = deque()
    taught = 0
    for block in blocks:
        if batch < _ROWS_WORTH_A_FRAME:
            block = replace(block, features=block.dicts())
        start = 0
        while start < len(block):
            piece = block[start : start + batch - run.records % batch]
            answered = _predict(run, piece, new_learner)
            if on_answered:
                on_answered(answered)
            waiting.append(piece)
            start += len(piece)
            while run.records % batch == 0 and (due := run.records - delay - taught) > 0:
                lesson = _take(waiting, due)
                taught += len(lesson)
                for learner in _learn(run, lesson):
                    if on_learned:
                        on_learned(learner, taught)
    return run


def check_room_for_tenant(n_tenants: int) -> None:
    if n_tenants == MAX_TENANTS:
        raise BillhookError(
            f"there are more than {MAX_TENANTS:,} tenants; for one model, give --tenant ''"
        )


def _take(waiting: deque[Block], most: int) -> Block:
    block = waiting.popleft()
    if len(block) <= most:
        return block
    waiting.appendleft(block[most:])
    return block[:most]


def _predict(run: Run, block: Block, new_learner: Callable[[], Learner]) -> list[Answered]:
    positions, answered = np.arange(run.records, run.records + len(block)), []
    for tenant, places, rows in block.by_tenant():
        if tenant not in run.learners:
            check_room_for_tenant(len(run.learners))
            run.learners[tenant] = new_learner()
        started = time.process_time()
        answers = run.learners[tenant].predict(rows)
        run.cpu_s += time.process_time() - started
        run.scores.add(positions[places], rows.labels, *answers, weights=rows.weights)
        answered.append(Answered(tenant, positions[places], rows, answers))
    run.records += len(block)
    return answered


def _learn(run: Run, block: Block) -> list[Learner]:
    taught = []
    for tenant, _, rows in block.by_tenant():
        started = time.process_time()
        run.learners[tenant].learn(rows)
        run.cpu_s += time.process_time() - started
        taught.append(run.learners[tenant])
    return taught
