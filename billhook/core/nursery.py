"""Which trees to grow, and on which rows."""

from itertools import product
from typing import NamedTuple

import numpy as np

from billhook.core.forest import Forest
from billhook.core.grow import grow
from billhook.core.kernel import Doubles, Floats, Ints
from billhook.core.window import Window


class Recipe(NamedTuple):
    span: int
    """The tree sees a sample of this many of the latest rows."""
    rate: float
    """How far a label moves a leaf."""


RECIPES = [Recipe(*parts) for parts in product((200, 800, 3_000, 15_000), (0.25, 0.04))]
SAMPLE_ROWS = 2_000
CHANCE = 0.25
TRIES = 1.5
MIN_ROWS = 4
SMOOTH = 2.0
TREES = 2
YOUNG = 4000
QUOTA = 16


def how_many(n_rows: int, age_rows: int) -> int:
    """Trees to grow on a chunk of `n_rows`. More while young, when they are cheap and dated soon."""
    return round(min(12, max(TREES * max(1, n_rows / 100) ** 0.5, YOUNG / (age_rows + 200))))


def draw_recipes(n_trees: int, recipes: Ints, weights: Doubles, rng: np.random.Generator) -> Ints:
    """Draw recipes by their share of the vote, leaving some of the choice to chance."""
    shares = np.bincount(recipes + 1, weights, len(RECIPES) + 1)[1:]
    odds = (1 - CHANCE) * shares / (shares.sum() or 1) + CHANCE / len(RECIPES)
    edges = odds.cumsum()
    return edges[:-1].searchsorted(rng.random(n_trees) * edges[-1])


def grow_tree(
    member: int, recipe: Recipe, window: Window, gains: Floats, rng: np.random.Generator
) -> Forest:
    """Grow a randomised tree on a bootstrap, in which every class ever seen has a few rows."""
    # The longest recipe means the whole window, however large the user has made that.
    span = window.recent(recipe.span if recipe.span < RECIPES[-1].span else len(window))
    slots = span[rng.integers(len(span), size=min(len(span), SAMPLE_ROWS))]
    n_classes, n_columns = len(window.latest), window.x.shape[1]
    rare = window.top_up(slots, min(QUOTA, 1 + len(slots) // (16 * n_classes)), repeat=True)
    slots = np.concatenate([rng.permutation(rare)[:128], slots])
    tries = int(np.ceil(TRIES * np.sqrt(n_columns)))
    seed = int(rng.integers(2**62))
    tree = grow(
        window.x, window.y, window.w, slots, n_classes, tries, MIN_ROWS, SMOOTH, seed, gains
    )
    return Forest.of(member, recipe.rate, *tree)


def grow_chunk_tree(
    member: int, n_rows: int, window: Window, gains: Floats, rng: np.random.Generator
) -> Forest:
    """Grow the paper's kind of tree: on one chunk, trying every column, and fixed for good."""
    slots, seed = rng.permutation(window.recent(n_rows)), int(rng.integers(2**62))
    n_classes, n_columns = len(window.latest), window.x.shape[1]
    tree = grow(window.x, window.y, window.w, slots, n_classes, n_columns, 4, 0.1, seed, gains)
    return Forest.of(member, 0, *tree)
