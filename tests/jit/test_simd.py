"""The short vectors against numpy, on this processor and on one that has none of its extras."""

import os
import subprocess
import sys

import numpy as np
from numba import njit

from billhook.jit import simd as v
from billhook.jit.maths import exp


@njit
def work(a, b, places, out):
    p, q = v.load(a, 0, 16), v.load(b, 0, 16)
    v.store(out[0], 0, v.muladd(p, q, 2) - p / (q + 9))
    v.store(out[1], 0, v.where((p < q) | (p != p), max(q, p), min(q, p) * 3))
    v.store(out[2], 0, v.load_first(b, 11, 5))
    v.store(out[3], 0, v.gather(b, v.load(places, 0, 16)))
    v.store(out[4], 0, v.to_floats(v.to_ints(v.root(q * q) * 9) << 2 & ~8 | v.count_up(16)))
    v.store(out[5], 0, exp(q * 12))
    return v.total(q), v.least(q), v.most(v.recast(q)), v.marks(p > 0)


def test_lanes_agree_with_numpy():
    rng = np.random.default_rng(0)
    p, q = rng.normal(size=(2, 16)).astype(np.float32)
    p[3], places, out = np.nan, rng.permutation(16).astype(np.int32), np.empty((6, 16), np.float32)
    folds = work(p, q, places, out)
    expected = [
        p * q + 2 - p / (q + 9),
        np.where((p < q) | np.isnan(p), np.fmax(q, p), np.fmin(q, p) * 3),
        np.pad(q[11:], (0, 11)),
        q[places],
        (abs(q) * 9).astype(int) << 2 & ~8 | np.arange(16),
        np.exp(q * 12),
    ]
    np.testing.assert_allclose(out, expected, rtol=3e-5)
    marks = (p > 0) @ 2 ** np.arange(16)
    np.testing.assert_allclose(folds, [q.sum(), q.min(), q.view(np.int32).max(), marks], rtol=1e-5)


def test_lanes_work_without_wide_registers(pytestconfig):
    program = "from tests.jit.test_simd import *; test_lanes_agree_with_numpy()"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run([sys.executable, "-c", program], env=plain, cwd=pytestconfig.rootpath)
    assert done.returncode == 0
