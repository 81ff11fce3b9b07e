"""Each kernel against a slow, plain version of the same thing."""

import math
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from billhook.core import lexicon
from billhook.core.backprop import HIDDEN
from billhook.core.batch import WORD, Rows
from billhook.core.calibration import UNCALIBRATED, Calibration, restated
from billhook.core.features import encode
from billhook.core.forest import Forest, Sapling
from billhook.core.grow import SPLIT_ROWS, grow
from billhook.core.matrix import ErrorMatrix
from billhook.core.neighbours import BLOCK, NEAREST, REACHES, Neighbours
from billhook.core.nets import Nets
from billhook.core.scale import Scale
from billhook.core.schema import Schema
from billhook.core.scorers import Scorers
from billhook.core.scoring import Lesson
from billhook.core.vote import combine, voter_weights
from billhook.core.window import REMEMBERED, Window
from billhook.policies.objectives import residual_matrix
from tests.core.streams import untidy


def table(n_rows, seed=0, gaps=0.1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 5)).astype(np.float32)
    y = (x[:, 0] > 0) + (x[:, 1] + rng.normal(size=n_rows) > 1).astype(np.int64)
    x[rng.random(x.shape) < gaps] = np.nan
    return x, y, rng.uniform(0.5, 2, n_rows).astype(np.float32)


def answers_of(group, rows, n_classes=3):
    out = np.empty((len(group.seats), len(rows), n_classes), np.float32)
    group.predict(rows, out)
    return out


def tree_on(x, y, w, tries=2, smoothing=2.0, seed=0):
    gains = np.zeros(x.shape[1], np.float32)
    return grow(x, y, w, np.arange(len(y)), 3, tries, 2, smoothing, seed, gains)


def path(nodes, row):
    visited = [0]
    while (node := nodes[visited[-1]])["column"] >= 0:
        is_above = node["sign"] * row[node["column"]] > node["threshold"]
        visited.append(visited[-1] + node["child"] + int(is_above))
    return visited


def plain_standard(x, scale):
    z = np.clip((x - scale.centre) * scale.factor, -40, 40)
    return np.nan_to_num(z / np.sqrt(1 + abs(z) / 2))


def plain_softmax(scores):
    odds = np.exp(np.maximum(scores - scores.max(), -20))
    return odds / odds.sum()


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
        forest.plant(member, Sapling(*tree, 0, rates[member]))
    forest = forest.view(np.array([0, 3, 4])).copy()
    x, y, w = table(n_rows, seed=1)
    forest.learn(Rows.of(x), y, w)
    for member, got in zip(forest.seats, answers_of(forest, Rows.of(x)), strict=True):
        (nodes, leaves), rate = trees[member], rates[member]
        reached = [nodes[path(nodes, row)[-1]]["child"] for row in x]
        for leaf, label, pull in zip(reached, y, rate * w, strict=True):
            leaves[leaf] = ((1 - rate) * leaves[leaf] + pull * np.eye(3)[label]) / (1 - rate + pull)
        np.testing.assert_allclose(got, leaves[reached], atol=1e-5)


@pytest.mark.parametrize("depth", [0, 1])
def test_a_net_takes_the_steps_of_plain_backpropagation(depth):
    x, y, w = table(60)
    net, n_hidden = Nets.new(np.arange(1), [0.05], [depth]), depth * HIDDEN
    scale, noise = Scale().resized(5).toward(x, 1), np.array([0.02, 0.05, 0.03])
    net.resize(5, 3)
    net.rescale(scale)
    net.classes[0, 1] = noise
    inner, outer = net.inner[0, :, :n_hidden].astype(float), np.zeros((3, n_hidden + 6))

    def forward(row):
        inputs = np.append(1, plain_standard(row, scale))
        slopes = np.where(inputs @ inner > 0, 1, 0.05)
        units = np.append(inputs @ inner * slopes, inputs)
        return inputs, slopes, units, plain_softmax(outer @ units)

    for row, label, weight in zip(x, y, w, strict=True):
        inputs, slopes, units, p = forward(row)
        pull = 0.05 * weight * 0.9 * p[label] / (0.9 * p[label] + noise[label])
        push = pull / (1 + pull * units @ units / 2) * (np.eye(3)[label] - p)
        inner += np.outer(inputs, push @ outer[:, :n_hidden] * slopes)
        outer += np.outer(push, units)
    net.learn(Rows.of(x), y, w)
    expected = [0.9 * forward(row)[3] + noise for row in x]
    np.testing.assert_allclose(answers_of(net, Rows.of(x))[0], expected, atol=1e-4)


def test_neighbours_vote_as_a_full_sort_does():
    x, y, w = table(900)
    window, scale = Window(2_000), Scale().resized(5).toward(x, 1)
    window.resize(5, 3)
    window.add(x[:850], y[:850], w[:850], y[:850])
    near = Neighbours(np.arange(len(REACHES)))
    near.refill(window, scale, np.array([4, 1, 1, 2, 3], np.float32))
    near.learn(Rows.of(x[850:]), y[850:], w[850:])
    queries = table(30, seed=1)[0]
    misses = []
    for query, got in zip(queries, answers_of(near, Rows.of(queries)).swapaxes(0, 1), strict=True):
        gaps = (plain_standard(x, scale) - plain_standard(query, scale)) * near.metric[2, :5]
        distances = (gaps**2).sum(axis=1) + 1e-4
        for reach, p in zip(REACHES, got, strict=True):
            # The shortlist: of the rows whose ages are alike modulo BLOCK, the two nearest.
            ranked = np.argsort(distances[-reach:]) + max(0, 900 - reach)
            listed = ranked[pd.Series(ranked).groupby(ranked % BLOCK).cumcount() < 2]
            who = listed[:NEAREST]
            misses.append(set(who) != set(ranked[:NEAREST]))
            votes = np.bincount(y[who], w[who] * (distances[who[0]] / distances[who]) ** 2, 3)
            np.testing.assert_allclose(p, votes / votes.sum(), atol=1e-3)
    assert np.mean(misses) < 0.15


def test_texts_share_exactly_the_tokens_that_plain_splitting_says():
    def pieces(text):
        words = re.findall(r"[a-z0-9]+|\S", text.lower())
        spaced = "\0\0 " + re.sub(r"\s+", " ", text)
        found = {(kind, word) for word in words for kind in ("word", "in field")}
        found |= {("pair", *pair) for pair in zip(["", *words], words, strict=False)}
        found |= {("run", spaced[i : i + 4]) for i in range(len(spaced) - 3)}
        return found | {("whole", text.lower())}

    texts = ["Win a FREE prize, now!", "win  a free\tprize now", "Lunch at 12, or now?", "a a a a"]
    batch = encode([{"text": text} for text in texts])
    tokens = np.split(batch.tokens, batch.token_starts[1:-1])
    for text, mine in zip(texts, tokens, strict=True):
        assert (mine & 3 == WORD).sum() == len(set(re.findall("[a-z]+", text.lower())))
        for other, theirs in zip(texts, tokens, strict=True):
            assert np.isin(mine, theirs).sum() == len(pieces(text) & pieces(other))


def test_a_batch_is_laid_out_as_dictionary_lookups_would():
    batch = encode(untidy(300)[0])
    keys = np.concatenate(
        [np.unique(batch.fields)[:2], np.unique(batch.tokens[batch.tokens & 3 == WORD])[:9]]
    )
    rows = Schema(keys).lay_out(batch)
    for r in range(300):
        one = batch.slice(r, r + 1)
        values = dict(zip(one.fields, one.numbers, strict=True)) | dict.fromkeys(one.tokens, 1)
        expected = [values.get(key, 0 if key & 3 else np.nan) for key in keys]
        np.testing.assert_array_equal(rows.x[r], np.float32(expected))
        strays = sum(key not in keys and values[key] != 0 for key in one.fields)
        assert np.diff(rows.token_starts)[r] == len(one.tokens) + strays


def test_the_logistic_scorer_matches_adagrad_over_a_dictionary():
    records, labels = untidy(520)
    batch, y = encode(records[400:]), np.array(["abc".index(label) for label in labels[400:]])
    scorers = Scorers(np.arange(2))
    scorers.resize(0, 3)
    scorers.make_room(10_000, 200_000)
    rows = Rows(np.zeros((120, 0), np.float32), batch.token_starts, batch.tokens)
    got = scorers.follow(Lesson.of(rows, y, np.ones(120, np.float32)))[0][0]

    counts, weights = defaultdict(lambda: np.zeros(3)), defaultdict(lambda: np.zeros(3))
    squares, mass, bias = defaultdict(float), np.zeros(3), np.zeros(3)
    for r, tokens in enumerate(np.split(batch.tokens | 3, batch.token_starts[1:-1])):
        fraction, power = np.frexp([1 + counts[t] * (mass + 1).sum() / (mass + 1) for t in tokens])
        values = 0.3 + np.ptp((power + 2 * fraction - 2) * math.log(2), axis=1)
        values /= np.linalg.norm(values)
        p = plain_softmax(values @ [weights[token] for token in tokens] + bias)
        np.testing.assert_allclose(got[r], p, atol=2e-3)
        if p[y[r]] > 0.99 and np.mean([counts[token][y[r]] < 8 for token in tokens]) < 0.2:
            continue
        miss = np.eye(3)[y[r]] - p
        bias, mass[y[r]] = bias + 0.03 * miss, mass[y[r]] * 0.9999 + len(tokens)
        for token, value in zip(tokens, values, strict=True):
            counts[token][y[r]] = counts[token][y[r]] * 0.999 + 1
            squares[token] = squares[token] * 0.999 + miss @ miss / 2 * value**2
            weights[token] += 0.25 * miss * value / math.sqrt(squares[token] + 1e-6)


def test_a_crowded_lexicon_keeps_its_common_tokens_and_mixes_none_up():
    tokens = np.random.default_rng(0).integers(2**32, size=1_000).astype(np.uint32) | 3
    keys, cells = np.zeros(2**14, np.uint32), np.zeros((2**14, 4), np.float32)
    for number, token in enumerate(tokens):
        slot = int(token) & (len(keys) - lexicon.WAYS)
        slot = next(s for s in range(slot, slot + lexicon.WAYS) if not keys[s])
        keys[slot], cells[slot] = token, (1_000 if number < 20 else 1, 0, 0, number)
    roomy, keys, cells = (keys, cells), np.zeros(256, np.uint32), np.zeros((256, 4), np.float32)
    lexicon.rehash(*roomy, keys, cells)
    assert (tokens[cells[:, 3].astype(int)] == keys)[keys > 0].all()
    assert np.isin(tokens[:20], keys).all()


def test_the_window_is_the_latest_rows_and_the_last_of_every_class():
    y = np.random.default_rng(0).integers(2, size=3_000)
    y[5:505:10] = 2
    window = Window(1_000)
    window.resize(1, 3)
    for part in np.array_split(np.arange(3_000), 41):
        window.add(part[:, None].astype(np.float32), y[part], np.ones(len(part), np.float32), part)
    expected = [*np.flatnonzero(y == 2)[-REMEMBERED:], *range(2_000 + REMEMBERED, 3_000)]
    assert window.x[window.order, 0].tolist() == expected
    assert (window.y[window.bootstrap(200, 300, 10, seed=1)] == 2).sum() == 10
    lesson = window.x[window.lesson(10, 0, 500, seed=1), 0]
    assert lesson.tolist() == list(range(2_990, 3_000))


def test_the_matrix_slides_and_its_objective_is_the_residual_matrix():
    rng = np.random.default_rng(0)
    answers, y = rng.dirichlet(np.ones(3), (5, 90)).astype(np.float32), rng.integers(3, size=90)
    matrix, places = ErrorMatrix(50), np.array([2, 0, 4, 3, 1])
    for place in range(5):
        matrix.copy_record(-1, place)
    for part in np.split(np.arange(90), 3):
        matrix.slide(answers[:, part].copy(), places, y[part], np.ones(30, np.float32))
    misses = 1 - answers[np.argsort(places)][:, np.arange(90), y][:, -50:]
    np.testing.assert_array_equal(matrix.votes[places], answers.argmax(axis=2)[:, -50:])
    expected = residual_matrix(misses.T, np.exp(np.arange(50) * 2 / 50))
    np.testing.assert_allclose(matrix.objective("residual"), expected, rtol=1e-5)


def test_voter_weights_match_a_convex_solver():
    import cvxpy

    products = residual_matrix(np.random.default_rng(0).random((40, 9)) ** np.arange(1, 10))
    voters, ridges = np.array([0, 2, 3, 7, 8]), np.array([0.1, 0.1, 1, 2, 0.5])
    matrix = products[np.ix_(voters, voters)]
    matrix = matrix + np.diag(ridges * (matrix.diagonal().min() + 0.005))
    w = cvxpy.Variable(5, nonneg=True)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.quad_form(w, matrix)), [cvxpy.sum(w) == 1]).solve()
    np.testing.assert_allclose(voter_weights(products, voters, ridges), w.value, atol=1e-3)


def test_calibration_finds_the_power_and_noise_that_the_labels_were_drawn_with():
    rng, calibration, one = np.random.default_rng(0), Calibration(), np.ones(1)
    for _ in range(30):
        answers = rng.dirichlet(np.ones(3), (1, 500)).astype(np.float32)
        sharp = answers[0] ** 1.25**4
        truth = 0.9 * sharp / sharp.sum(axis=1, keepdims=True) + 0.1 / 3
        y = (rng.random((500, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)
        calibration.follow(
            combine(answers, one, UNCALIBRATED, False)[0], y, np.ones(500, np.float32)
        )
    np.testing.assert_allclose(
        combine(answers, one, calibration.best(), False)[0], truth, atol=1e-3
    )
    pairs = rng.dirichlet(np.ones(2), (1, 50)).astype(np.float32)
    old, new = np.array([0.8, 0.04]), np.array([2.0, 0.1])
    before, after = (combine(pairs, one, each, False)[0][:, 0] for each in (old, new))
    np.testing.assert_allclose(restated(before, old, new, 2), after, atol=1e-6)
    votes = combine(answers, one, UNCALIBRATED, True)[0]
    np.testing.assert_allclose(votes, np.eye(3)[truth.argmax(axis=1)], atol=1e-3)
