"""The nets of a pool, and how each is taught a chunk."""

from typing import NamedTuple

import numpy as np

from billhook.core.net import Net
from billhook.core.window import Window


class Course(NamedTuple):
    kind: str
    n_hidden: int
    rate: float
    replays: float
    """Old rows gone over again for each new one."""
    span: int
    """How far back those come from. Recent ones are likelier."""
    forgets: bool
    """Whether it leaves out the rows from before the last drift."""


COURSES = (
    Course("linear", 0, 0.01, 0, 1, True),
    Course("net", 48, 0.03, 2, 1_500, True),
    Course("net", 64, 0.02, 1.5, 15_000, False),
)

YOUNG_REPLAYS = 12
DECAY = 3e-4
"""Each step shrinks the weights by this times the rate, which keeps an old net able to learn."""


def teach(
    net: Net,
    course: Course,
    window: Window,
    n_new: int,
    age_rows: int,
    concept_rows: int,
    seed: int,
) -> None:
    """Teach the window's last `n_new` rows in order, with old ones in between."""
    replays = course.replays and course.replays + YOUNG_REPLAYS * np.exp(-age_rows / 2_000)
    span = min(course.span, concept_rows) if course.forgets else course.span
    order = window.lesson(n_new, int(replays * n_new), max(span, n_new), seed)
    keep = np.float32(np.exp(-DECAY * net.rate * len(order)))
    net.inner *= keep
    net.outer *= keep
    net.rehearse(window.x, window.y, window.w, order)
