"""Which trees to grow, and on which rows."""

import math
from bisect import bisect
from itertools import accumulate, product
from random import Random
from typing import NamedTuple

from billhook.arrays import Floats
from billhook.core.data.window import Window
from billhook.core.members.trees.builder import Nodes, grow


class Tree(NamedTuple):
    nodes: Nodes
    leaves: Floats
    rate: float


class Recipe(NamedTuple):
    span: int
    """The tree sees a sample of this many of the latest rows."""
    rate: float
    """How far a label moves a leaf."""


WHOLE = 2**31
RECIPES = [Recipe(*parts) for parts in product((400, 2_000, WHOLE), (0.55, 0.01))]
"""A tree's variant is its place here. Saved models hold that, so add new recipes at the end."""

CHANCE = 0.25
"""The share of recipes drawn with no regard to the vote."""

SAMPLE_ROWS = 3_500
SHARE = 0.7
"""A tree's sample is this share of the rows in its span, up to `SAMPLE_ROWS`."""

EFFORT = 9
"""Rows of bootstrap that each label pays for. Growing trees is most of the model's time."""

IDLE_EFFORT, VOTE_EFFORT = 0.3, 1.2
"""The share of `EFFORT` that trees get with none of the vote, and how fast it rises with it."""

YOUTH = 4.0
YOUNG_ROWS = 2_000
"""A new concept earns `YOUTH` times the effort on top, which fades by e over this many rows."""

MAX_TREES = 10
"""Paid for at one time."""

FRESH_TREES, FRESH_ROWS = 3, 600
"""For this many rows after a rise in error, each chunk gets this many trees of the shortest span.
The vote, which picks the others, is still with trees whose span is mostly the old concept."""

TRIES = 1.5
"""A node tries this many times the square root of the number of columns."""

MIN_ROWS = 4
SMOOTHING = 2.0
QUOTA = 32
"""The most rows that a rare class is brought up to in a sample."""


def earned(n_rows: int, age_rows: int, share: float) -> float:
    """Return the effort that a chunk pays for. It is more while a concept is young, when trees
    are soon outdated, and less while trees have a small `share` of the vote."""
    youth = 1 + YOUTH * math.exp(-age_rows / YOUNG_ROWS)
    return EFFORT * n_rows * youth * min(1, IDLE_EFFORT + VOTE_EFFORT * share)


def cost(recipe: int, window: Window) -> int:
    return min(1 + int(SHARE * min(RECIPES[recipe].span, len(window))), SAMPLE_ROWS)


def plan(
    effort: float, window: Window, shares: list[float], dice: Random, fresh: bool
) -> list[int]:
    """Draw recipes by their `shares` of the vote until `effort` is spent. Short trees are cheap, so
    one is grown even in debt, and several if the concept is `fresh`."""
    whole = sum(shares) or 1
    edges = list(accumulate((1 - CHANCE) * s / whole + CHANCE / len(RECIPES) for s in shares))
    chosen: list[int] = []
    while effort > 0 and len(chosen) < MAX_TREES:
        chosen.append(bisect(edges[:-1], dice.random() * edges[-1]))
        effort -= cost(chosen[-1], window)
    n_drawn = sum(RECIPES[recipe].span == RECIPES[0].span for recipe in chosen)
    n_short = FRESH_TREES - n_drawn if fresh else int(not chosen)
    return [int(dice.random() * edges[1] > edges[0]) for _ in range(n_short)] + chosen


def grow_tree(recipe: int, window: Window, gains: Floats, dice: Random) -> Tree:
    """Grow a randomised tree on a bootstrap, in which every class ever seen has a few rows."""
    n_rows, n_classes = cost(recipe, window), len(window.latest)
    quota, seed = min(QUOTA, 1 + n_rows // (8 * n_classes)), dice.getrandbits(62)
    slots = window.bootstrap(RECIPES[recipe].span, n_rows, quota, seed)
    tries = math.ceil(TRIES * math.sqrt(window.x.shape[1]))
    rows = (window.x, window.y, window.w, slots)
    nodes, leaves = grow(*rows, n_classes, tries, MIN_ROWS, SMOOTHING, seed, gains)
    return Tree(nodes, leaves, RECIPES[recipe].rate)
