"""Against a slow, plain version of the same thing."""

import numpy as np
import pytest

from billhook.core.data.batch import Rows
from billhook.core.members.trees.builder import SPLIT_ROWS, grow
from billhook.core.members.trees.forest import Forest
from billhook.core.members.trees.recipes import Tree
from tests.core.members.plain import answers_of, table


def tree_on(x, y, w, tries=2, smoothing=2.0, seed=0):
    gains = np.zeros(x.shape[1], np.float32)
    return grow(x, y, w, np.arange(len(y)), 3, tries, 2, smoothing, seed, gains)


def path(nodes, row):
    visited = [0]
    while (node := nodes[visited[-1]])["column"] >= 0:
        is_above = node["sign"] * row[node["column"]] > node["threshold"]
        visited.append(visited[-1] + node["child"] + int(is_above))
    return visited


@pytest.mark.parametrize("seed", range(3))
def test_a_leaf_holds_its_rows_smoothed_toward_its_parent(seed):
    x, y, w = table(SPLIT_ROWS, seed)
    nodes, leaves = tree_on(x, y, w, seed=seed)
    counts = np.zeros((len(nodes), 3))
    for row, label, weight in zip(x, y, w, strict=True):
        counts[path(nodes, row), label] += weight
    assert counts.sum(axis=1).min() > 0
    for row in x:
        estimate = np.full(3, 1 / 3)
        for at in path(nodes, row):
            estimate = (counts[at] + 2 * estimate) / (counts[at].sum() + 2)
        np.testing.assert_allclose(leaves[nodes[at]["child"]], estimate, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_root_is_the_purest_split_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    x, w = rng.integers(2, size=(150, 8)).astype(np.float32), rng.random(150).astype(np.float32)
    y = (x @ rng.random(8) + rng.normal(size=150)).astype(np.int64) % 3

    def purity(side):
        return (np.bincount(y[side], w[side]) ** 2).sum() / w[side].sum()

    best = max(range(8), key=lambda f: purity(x[:, f] == 0) + purity(x[:, f] == 1))
    root = tree_on(x, y, w, tries=8, seed=seed)[0][0]
    assert (root["column"], root["threshold"] * root["sign"]) == (best, 0.5)


@pytest.mark.parametrize("n_rows", [20, 100, 200])  # Trees go three, two and one at a time.
def test_trees_answer_and_follow_labels_as_a_plain_walk_does(n_rows):
    x, y, w = table(400)
    trees, rates, forest = [tree_on(x, y, w, seed=n) for n in range(6)], [0.25, 0] * 3, Forest()
    forest.resize(5, 3)
    for member, tree in enumerate(trees):
        forest.plant(member, Tree(*tree, rates[member]))
    forest = forest.view(np.array([0, 3, 4])).copy()
    x, y, w = table(n_rows, seed=1)
    forest.follow(Rows.of(x), y, w)
    for member, got in zip(forest.indices, answers_of(forest, Rows.of(x)), strict=True):
        (nodes, leaves), rate = trees[member], rates[member]
        reached = [nodes[path(nodes, row)[-1]]["child"] for row in x]
        for leaf, label, pull in zip(reached, y, rate * w, strict=True):
            leaves[leaf] = ((1 - rate) * leaves[leaf] + pull * np.eye(3)[label]) / (1 - rate + pull)
        np.testing.assert_allclose(got, leaves[reached], atol=1e-5)
