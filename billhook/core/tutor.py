"""The nets of a pool, and how each is taught a chunk."""

import math
from random import Random
from typing import NamedTuple

from billhook.core.kernel import Ints
from billhook.core.nets import Nets
from billhook.core.window import Window


class Course(NamedTuple):
    kind: str
    rate: float
    replays: float
    """Old rows gone over again for each new one."""
    span: int
    """How far back those come from. Recent ones are likelier."""
    forgets: bool
    """Whether it leaves out the rows from before the last drift."""


COURSES = (
    Course("linear", 0.01, 0, 1, True),
    Course("net", 0.03, 2, 1_500, True),
    Course("net", 0.02, 1.5, 15_000, False),
)
"""For the first nets of a pool. Any later ones are dormant."""

YOUNG_REPLAYS = 12
"""Added to the `replays` of a course that has any, while the ensemble is young."""

DECAY = 3e-4
"""Each step shrinks the weights by this times the rate, which keeps an old net able to learn."""


def new_nets(seats: Ints) -> Nets:
    return Nets.new(
        seats, [each.rate for each in COURSES], [each.kind == "net" for each in COURSES]
    )


def teach(
    nets: Nets, window: Window, n_new: int, age_rows: int, concept_rows: int, dice: Random
) -> None:
    """Teach the window's last `n_new` rows in order, with old ones in between."""
    youth = YOUNG_REPLAYS * math.exp(-age_rows / 2_000)
    for place, course in enumerate(COURSES):
        n_old = int((course.replays + youth) * n_new) if course.replays else 0
        span = min(course.span, concept_rows) if course.forgets else course.span
        order = window.lesson(n_new, n_old, max(span, n_new), dice.getrandbits(62))
        nets.rehearse(place, place + 1, window.x, window.y, window.w, order, DECAY)
