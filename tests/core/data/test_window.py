"""Against a slow, plain version of the same thing."""

import numpy as np

from billhook.core.data.window import REMEMBERED, Window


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
    lesson = window.x[window.replay_order(10, 0, 500, seed=1), 0]
    assert lesson.tolist() == list(range(2_990, 3_000))
