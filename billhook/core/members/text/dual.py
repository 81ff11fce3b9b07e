"""The SVM's arithmetic: dual coordinate descent, one remembered message at a time.

The weights are a sum over messages, each times its multiplier. A *visit* scores a message as if it
had never been learned, and sets its multiplier to what brings it up to the margin, within a cap.
With more than two classes that is Crammer and Singer's SVM.
"""

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.members.text.memory import BORN, CLASS, COUNT, FIRST_MARGIN, MARGIN, NORM, WEIGHT
from billhook.core.members.text.scoring import (
    BASE,
    BAYES_BIAS,
    LINEAR_BIAS,
    MASS,
    Scratch,
    claim_slots,
    score,
    scratch_for,
)
from billhook.core.members.text.token_table import find
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.maths import scramble, softmax

CAP, OLD_CAP, AGE_LABELS = 1.0, 0.5, 1_200
"""The largest multiplier, for a label of the usual weight. It falls toward `OLD_CAP`, by e for so
many later labels of its own class, so that old mail gives way to a new campaign."""
DISSENT = 0.75
"""A label that the other messages outvote by this margin is trusted half as much, and less still
beyond it. A wrong label stays outvoted, while labels that agree with each other regain trust."""

VISITS, REPAIR_VISITS, DISSENT_VISITS = 2.0, 50.0, 60.0
"""Each label pays for some visits, and for many more by the square of its multiplier and by the
margin that outvotes it. They repair what it did to the words that it shares with other messages."""
EASY_TURNS = np.uint64(4)
"""A message beyond the margin is visited on one turn of this many."""

BAYES_SHARE = 0.08
"""The Bayes sum is part of each score, times this."""
BIAS = 0.1
"""The square of a constant feature."""
RIDGE = 0.1
COUNT_SCALE = 2.0
"""What a trusted label adds to its tokens' counts."""
COUNTED_FROM, COUNTED_UNTIL = 1.0, 1.3
"""A message counts once its margin falls short of the first, and until it passes the second. So a
flood of one report counts only as often as it takes to learn it."""
SLOPE = 5.0
"""Log-odds for each unit of score."""
_LEAST_CHANGE, _LEAST_RECOUNT = 0.005, 0.2
"""Smaller changes to a score, and to a count as a share of it, are not worth writing."""

_GOLDEN = (5**0.5 - 1) / 2

TURN, CREDIT = range(2)
"""`progress`: the turns that messages have had, and the visits that are paid for."""


@step
def _add_biases(classes: Doubles, scratch: Scratch) -> None:
    for c in range(len(scratch.linear)):
        scratch.linear[c] += classes[LINEAR_BIAS, c] + BAYES_SHARE * scratch.bayes[c]


@step
def _answer(classes: Doubles, sharpness: Doubles, scratch: Scratch, out: Floats, r: int) -> None:
    for c in range(len(scratch.linear)):
        out[0, r, c] = SLOPE * scratch.linear[c]
        out[1, r, c] = scratch.bayes[c] * sharpness[0] + classes[BAYES_BIAS, c]
    softmax(out[0, r])
    softmax(out[1, r])


@kernel
def predict(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    sharpness: Doubles,
    starts: Ints,
    tokens: Keys,
    out: Floats,
) -> None:
    scratch = scratch_for(starts, classes.shape[1])
    for r in range(len(starts) - 1):
        score(keys, cells, classes, tokens[starts[r] : starts[r + 1]], 0, 0.0, True, scratch)
        _add_biases(classes, scratch)
        _answer(classes, sharpness, scratch, out, r)


@step
def _margin(scores: Floats, label: int) -> Scalar:
    """Return how far the label's class is ahead of the best other one; 0 if there is none."""
    rival = scores[1 if label == 0 and len(scores) > 1 else 0]
    for c in range(len(scores)):
        rival = max(rival, scores[c]) if c != label else rival
    return scores[label] - rival


@step
def _solve(scores: Floats, label: int, cap: float, shifts: Floats) -> Scalar:
    """Put in `shifts` how far the message should move each class's score, and return its
    multiplier. Its rivals come down to one level, and its own class goes up by their sum."""
    stiffness, level, n_above = 1 + BIAS + RIDGE, -1e30, len(scores)
    while n_above:
        n_before, n_above, total = n_above, 0, 0.0
        for c in range(len(scores)):
            if c != label and scores[c] > level:
                n_above, total = n_above + 1, total + scores[c]
        if n_above in (0, n_before):
            break
        at_margin = (total + scores[label] - 1) / (n_above + 1)
        level = max(level, at_margin, (total - stiffness * cap / 2) / n_above)
    lift = 0.0
    for c in range(len(scores)):
        shifts[c] = min(level - scores[c], 0) / stiffness if c != label else 0
        lift -= shifts[c]
    shifts[label] = lift
    return 2 * lift


@step
def _add(cell: Floats, label: int, count: float, push: Floats) -> None:
    cell[np.uint64(label)] = max(cell[np.uint64(label)] + np.float32(count), 0)
    for c in range(1, len(push)):
        cell[np.uint64(len(push) + c)] += push[np.uint64(c)] - push[0]


@step
def _recount(note: Doubles, weight: float) -> Scalar:
    """Return what to add to the counts of a message's tokens, now that it has this weight."""
    is_counted = note[MARGIN] < (COUNTED_UNTIL if note[COUNT] else COUNTED_FROM)
    wanted = is_counted * COUNT_SCALE * weight
    return wanted - note[COUNT] if abs(wanted - note[COUNT]) >= _LEAST_RECOUNT * wanted else 0.0


@step
def _set_multiplier(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    row: Keys,
    note: Doubles,
    push: Floats,
    norm: float,
    age: float,
    scratch: Scratch,
) -> Scalar:
    """Set and return the multiplier of a message whose scores without it are in `scratch`."""
    label, shifts, change = int(note[CLASS]), scratch.own, 0.0
    note[MARGIN] = _margin(scratch.linear, label)
    weight = note[WEIGHT] / (1 + (min(note[MARGIN], 0) / DISSENT) ** 2)
    cap = weight * (OLD_CAP + (CAP - OLD_CAP) * np.exp(-age / AGE_LABELS))
    multiplier = _solve(scratch.linear, label, cap, shifts)
    for c in range(len(push)):
        change = max(change, abs(shifts[c] - push[c] * norm))
    count = _recount(note, weight) if len(push) > 1 else 0.0
    if not count and change < _LEAST_CHANGE and not (multiplier == 0 and change):
        return multiplier
    for c in range(len(push)):
        classes[LINEAR_BIAS, c] += BIAS * (shifts[c] - push[c] * note[NORM])
        push[c], shifts[c] = shifts[c] / norm, shifts[c] / norm - push[c]
    note[NORM], note[COUNT] = norm, note[COUNT] + count
    classes[MASS, label] = max(classes[MASS, label] + count * len(row), 0)
    if count > 0:
        claim_slots(keys, cells, row, scratch)
    for slot in scratch.slots[: len(row)]:
        if slot >= 0:
            _add(cells[np.uint32(slot)], label, count, shifts)
    return multiplier


@step
def _next_due(notes: Doubles, n_held: int, progress: Doubles) -> int:
    """Spread the visits evenly over old and new messages, passing over most of the easy ones.
    Taken in their order, old and new would pull the weights back and forth."""
    while True:
        progress[TURN] += 1
        place = min(int(progress[TURN] * _GOLDEN % 1 * n_held), n_held - 1)
        if notes[place, MARGIN] < 1 or scramble(np.uint64(progress[TURN])) % EASY_TURNS == 0:
            return place


@kernel
def refit(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    sharpness: Doubles,
    starts: Ints,
    settled: Keys,
    recent: Keys,
    notes: Doubles,
    pushes: Floats,
    n_labels: Doubles,
    progress: Doubles,
    out: Floats,
) -> None:
    """Learn the last messages of the memory in turn, and make the visits that each pays for.
    `out` has a row for each, which gets its answers from just before it was learned."""
    scratch = scratch_for(starts, classes.shape[1])
    n_held = n_old = len(notes) - out.shape[1]
    while True:
        progress[CREDIT] = min(progress[CREDIT], 2 * n_held)
        is_new = not progress[CREDIT] >= 1
        if is_new and n_held == len(notes):
            return
        place = n_held if is_new else _next_due(notes, n_held, progress)
        first, stop, note, push = starts[place], starts[place + 1], notes[place], pushes[place]
        if stop <= len(settled):
            row = settled[first:stop]
        else:
            row = recent[first - len(settled) : stop - len(settled)]
        label = int(note[CLASS])
        norm, n_unknown = score(keys, cells, classes, row, label, note[COUNT], True, scratch)
        _add_biases(classes, scratch)
        if is_new:
            _answer(classes, sharpness, scratch, out, place - n_old)
            n_labels[label] += min(note[WEIGHT], 1)
            note[BORN] = n_labels[label]
        own_part = norm - n_unknown * BASE * BASE / norm + BIAS * note[NORM]
        for c in range(len(push)):
            scratch.linear[c] -= push[c] * own_part
        norm, age = max(norm, BASE), n_labels[label] - note[BORN]
        multiplier = _set_multiplier(keys, cells, classes, row, note, push, norm, age, scratch)
        if is_new:
            note[FIRST_MARGIN], n_held = note[MARGIN], n_held + 1
            repairs = REPAIR_VISITS * multiplier**2 - DISSENT_VISITS * min(note[MARGIN], 0)
            progress[CREDIT] += VISITS + repairs
        else:
            progress[CREDIT] -= 1


@kernel
def undo(
    keys: Keys, cells: Floats, classes: Doubles, row: Keys, label: int, count: float, push: Floats
) -> None:
    """Take a message's counts and weights out of the table."""
    classes[MASS, label] = max(classes[MASS, label] - count * len(row), 0)
    back = np.empty(len(push), np.float32)
    for c in range(len(push)):
        back[c] = -push[c]
    for token in row:
        slot = find(keys, token)  # numba cannot inline a step in an assignment expression.
        if slot >= 0:
            _add(cells[slot], label, -count, back)
