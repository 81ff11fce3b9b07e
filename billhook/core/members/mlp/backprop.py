"""The nets' arithmetic: answer a row, and take a step on it. `Nets` describes the arrays."""

import numpy as np

from billhook.arrays import Floats, Ints
from billhook.core.features.scaler import standard
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.maths import softmax
from billhook.jit.numba_internals import trailing_zeros
from billhook.jit.simd import (
    WIDTH,
    load,
    load_first,
    marks,
    muladd,
    spread,
    store,
    total,
    where,
)

HIDDEN = 64
_LEAK = 0.05
"""The slope of a hidden unit below zero."""
_SURE = 0.999
"""A row whose label already has this probability is not learned."""
_MIN_NOISE, _MAX_NOISE = 1e-3, 0.3
_NOISE_PRIOR_ROWS = 100
"""The last estimate of the noise counts as this many rows."""


@step
def _forward(
    depth: int,
    inner: Floats,
    outer: Floats,
    scale: Floats,
    classes: Floats,
    row: Floats,
    inputs: Floats,
    active: Ints,
    p: Floats,
) -> tuple[Scalar, int, Scalar]:
    """Fill `inputs`, the list of `active` ones, which are not 0, and the probabilities `p`.
    Return the hidden units, how many inputs are active, and their sum of squares."""
    n_active, squares, hidden = 0, spread(0.0, WIDTH), spread(0.0, HIDDEN)
    for first in range(0, len(inputs), WIDTH):
        values = load_first(row, first, len(row) - first)
        values = standard(values, load(scale, first, WIDTH), load(scale[1], first, WIDTH))
        store(inputs, first, values)
        squares, found = muladd(values, values, squares), marks(values != 0) if depth else 0
        while found:
            active[np.uint64(n_active)] = first + trailing_zeros(found)
            n_active, found = n_active + 1, found & (found - 1)
    if depth:
        hidden = load(inner, 0, HIDDEN)
        for i in range(n_active):
            weights = load(inner, (1 + active[i]) * HIDDEN, HIDDEN)
            hidden = muladd(weights, inputs[np.uint64(active[i])], hidden)
        hidden = max(hidden, _LEAK * hidden)
    for c in range(len(p)):
        direct = spread(0.0, WIDTH)
        for first in range(0, len(inputs), WIDTH):
            weights = load(outer[c], HIDDEN + first, WIDTH)
            direct = muladd(weights, load(inputs, first, WIDTH), direct)
        p[c] = classes[0, c] + total(direct)
        if depth:
            p[c] += total(hidden * load(outer[c], 0, HIDDEN))
    softmax(p)
    return hidden, n_active, squares


@step
def _clean(classes: Floats) -> Scalar:
    share = np.float32(1)
    for c in range(classes.shape[1]):
        share -= classes[1, c]
    return share


@kernel
def predict(
    depths: Ints,
    inner: Floats,
    outer: Floats,
    scales: Floats,
    classes: Floats,
    x: Floats,
    out: Floats,
) -> None:
    inputs, active = np.empty(scales.shape[2], np.float32), np.empty(x.shape[1], np.int64)
    for n in range(len(depths)):
        clean = _clean(classes[n])
        for r in range(len(x)):
            p = out[n, r]
            _forward(depths[n], inner[n], outer[n], scales[n], classes[n], x[r], inputs, active, p)
            for c in range(len(p)):
                p[c] = clean * p[c] + classes[n, 1, c]


@step
def _shrink(weights: Floats, share: Scalar) -> None:
    for i in range(0, weights.size, WIDTH):
        store(weights, i, load(weights, i, WIDTH) * share)


@kernel
def descend(
    rates: Floats,
    depths: Ints,
    all_inner: Floats,
    all_outer: Floats,
    scales: Floats,
    all_classes: Floats,
    first_net: int,
    stop_net: int,
    x: Floats,
    y: Ints,
    w: Floats,
    order: Ints,
    decay: float,
) -> None:
    """Have the nets `first_net:stop_net` take a gradient step on each of the rows `order`."""
    inputs, active = np.empty(scales.shape[2], np.float32), np.empty(x.shape[1], np.int64)
    p = np.empty(all_outer.shape[1], np.float32)
    for n in range(first_net, stop_net):
        inner, outer, classes, depth = all_inner[n], all_outer[n], all_classes[n], depths[n]
        clean = _clean(classes)
        if decay:
            kept = np.exp(-decay * rates[n] * len(order))
            _shrink(inner, kept)
            _shrink(outer, kept)
        for i in range(len(order) if rates[n] else 0):
            r = np.uint64(order[i])
            label = np.uint64(y[r])
            hidden, n_active, squares = _forward(
                depth, inner, outer, scales[n], classes, x[r], inputs, active, p
            )
            # A label pulls only as far as it is likelier to be genuine than noise.
            genuine = clean * p[label]
            pull = rates[n] * w[r] * genuine / (genuine + classes[1, label])
            # Dividing by the energy keeps a step from overshooting, however wide or heavy the row.
            energy = np.float32(1) + total(squares) + total(hidden * hidden)
            stride = pull / (np.float32(1) + np.float32(0.5) * pull * energy)
            if p[label] > _SURE:
                continue
            # Step on the output weights, gathering each hidden unit's blame; then on its inputs.
            blame = spread(0.0, HIDDEN)
            for c in range(len(p)):
                push, weights = stride * (np.float32(c == y[r]) - p[c]), outer[c]
                classes[0, c] += push
                if depth:
                    blame = muladd(load(weights, 0, HIDDEN), push, blame)
                    store(weights, 0, muladd(hidden, push, load(weights, 0, HIDDEN)))
                for first in range(0, len(inputs), WIDTH):
                    before = load(weights, HIDDEN + first, WIDTH)
                    store(weights, HIDDEN + first, muladd(load(inputs, first, WIDTH), push, before))
            blame = where(hidden > 0, blame, _LEAK * blame)
            store(inner, 0, load(inner, 0, HIDDEN) + blame)
            for j in range(n_active):
                at, value = (1 + active[j]) * HIDDEN, inputs[np.uint64(active[j])]
                store(inner, at, muladd(blame, value, load(inner, at, HIDDEN)))


@kernel
def weigh_noise(
    indices: Ints, rates: Floats, classes: Floats, misses: Floats, truth: Ints, n_rows: int
) -> None:
    """One damped step of expectation-maximisation on each net's total."""
    counts = np.empty(classes.shape[2], np.int64)
    for c in range(len(counts)):
        counts[c] = 0
    for label in truth:
        counts[np.uint64(label)] += 1
    for net in range(len(indices)):
        if rates[net]:
            blamed = 0.0
            for c in range(len(counts)):
                blamed += _NOISE_PRIOR_ROWS * classes[net, 1, c]
            for r in range(len(truth) - n_rows, len(truth)):
                blamed += classes[net, 1, truth[r]] / (1 + 1e-7 - misses[indices[net], r])
            total = min(max(blamed / (_NOISE_PRIOR_ROWS + n_rows), _MIN_NOISE), _MAX_NOISE)
            for c in range(len(counts)):
                classes[net, 1, c] = total * counts[c] / len(truth)
