"""Compile the kernels before a user is waiting on them."""

from pathlib import Path

import numpy as np
import pandas as pd

from billhook.core.batch import Rows
from billhook.core.classifier import Classifier
from billhook.core.grow import grow
from billhook.policies.search import optimum


def kernels_cached() -> bool:
    """Tell whether compiled kernels are on disk, so that `compile_kernels` will be quick."""
    source = Path(grow.py_func.__code__.co_filename)
    indexes = Path(grow.stats.cache_path).glob("grow.grow-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indexes)


def compile_kernels() -> None:
    """Compile, or load from disk, every kernel that a model with default settings runs."""
    records = [{"n": i % 7, "text": f"word{i % 3} and word{i % 5}"} for i in range(45)]
    model = Classifier(chunk_size=10, prune_interval=2)
    model.learn_records(records, [i % 3 for i in range(45)])
    model.probabilities(records)
    model.predict_many(pd.DataFrame({"n": [0.0]}))
    Rows.of(np.zeros((1, 0), np.float32)).take(np.zeros(1, np.int64))
    optimum(np.eye(3), 2)  # The SDP falls back on this only now and then.
