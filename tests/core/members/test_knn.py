"""Against a slow, plain version of the same thing."""

import numpy as np
import pandas as pd

from billhook.core.data.batch import Rows
from billhook.core.data.window import Window
from billhook.core.features.scaler import Scaler
from billhook.core.members.knn.kernels import BLOCK, NEAREST, REACHES
from billhook.core.members.knn.neighbours import Neighbours
from tests.core.members.plain import answers_of, plain_standard, table


def test_neighbours_vote_as_a_full_sort_does():
    x, y, w = table(900)
    window, scale = Window(2_000), Scaler().resized(5).toward(x, 1)
    window.resize(5, 3)
    window.add(x[:850], y[:850], w[:850], y[:850])
    near = Neighbours(np.arange(len(REACHES)))
    near.refresh(window, scale, np.array([4, 1, 1, 2, 3], np.float32))
    near.follow(Rows.of(x[850:]), y[850:], w[850:])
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
