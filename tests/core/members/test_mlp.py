"""Against a slow, plain version of the same thing."""

import numpy as np
import pytest

from billhook.core.data.batch import Rows
from billhook.core.features.scaler import Scaler
from billhook.core.members.mlp.backprop import HIDDEN
from billhook.core.members.mlp.nets import Nets
from tests.core.members.plain import answers_of, plain_softmax, plain_standard, table


@pytest.mark.parametrize("depth", [0, 1])
def test_a_net_takes_the_steps_of_plain_backpropagation(depth):
    x, y, w = table(60)
    net, n_hidden = Nets.new(np.arange(1), [0.05], [depth]), depth * HIDDEN
    scale, noise = Scaler().resized(5).toward(x, 1), np.array([0.02, 0.05, 0.03])
    net.resize(5, 3)
    net.refresh(None, scale, np.ones_like(scale.centre))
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
    net.follow(Rows.of(x), y, w)
    expected = [0.9 * forward(row)[3] + noise for row in x]
    np.testing.assert_allclose(answers_of(net, Rows.of(x))[0], expected, atol=1e-4)
