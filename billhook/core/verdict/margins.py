"""Cut-offs for a text model, from the margins that its SVM gives to remembered mail.

Each margin is what the message would get if it had not been learned, under the model as it is now.
So the cut-offs follow the model even while no label for good mail comes. They are in units of
margin, against the good label: a message that scores above one is given another label.
"""

import math

import numpy as np

from billhook.arrays import Doubles

LEAST_SAMPLE = 50
"""Good messages that a cut-off needs."""

TAIL = 0.1
"""Both cut-offs start from the mean score of this share of good mail, the most suspect."""

TAIL_PASSED, TAIL_SCALE = 0.037, 0.32
"""About this share of good mail scores above that mean, and it falls by e with each such step."""

LEAST_LOSSES = 3
"""A sample in which a budget allows this many losses can show that the tail is longer. The
cut-off then goes halfway to the sample's own, which rests on only those few messages."""

BAD_QUANTILE = 0.25
GOOD_WEIGHT, BAD_WEIGHT, OFFSET = 0.45, 0.6, -0.055
"""The cautious cut-off lies between the most suspect good mail and the mildest bad mail."""

YOUTH = 52.0
"""A few good messages show few of the kinds to come. So a cut-off rises by the square of this over
their variety, which `Memory.variety` describes."""

MOST_LOST = 0.25
"""No threshold may lose more than this share of the remembered good mail."""


def backstop(good: Doubles) -> float:
    """Return the least cut-off that keeps to `MOST_LOST`. It is 0 unless labels have been so
    one-sided that the likeliest class of much good mail is wrong."""
    if len(good) < LEAST_SAMPLE // 2 or np.count_nonzero(good < 0) <= MOST_LOST * len(good):
        return 0.0
    return -float(np.quantile(good, MOST_LOST))


def cautious_cutoff(good: Doubles, bad: Doubles, variety: float) -> float:
    """`good` and `bad` are margins in favour of each message's own label."""
    # A bad message that looks good may be a wrong report, which must not lower the cut-off.
    bad = bad[bad > 0]
    mildest = float(np.quantile(bad, BAD_QUANTILE)) if len(bad) else 0
    between = GOOD_WEIGHT * _tail_mean(good) + BAD_WEIGHT * mildest + OFFSET
    return max(0.0, between + (YOUTH / variety) ** 2)


def budget_cutoff(good: Doubles, share: float, variety: float) -> float:
    """Return the cut-off that this `share` of good mail is expected to pass."""
    cutoff = _tail_mean(good) + TAIL_SCALE * math.log(TAIL_PASSED / share)
    if share * len(good) >= LEAST_LOSSES:
        cutoff += max(0.0, -float(np.quantile(good, share)) - cutoff) / 2
    return cutoff + (YOUTH / variety) ** 2


def _tail_mean(good: Doubles) -> float:
    return -float(np.sort(good)[: math.ceil(TAIL * len(good))].mean())
