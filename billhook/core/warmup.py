"""Compile the kernels before a user is waiting on them."""

import numpy as np
import pandas as pd

from billhook.core.classifier import Classifier
from billhook.core.data.batch import Rows
from billhook.policies.search import optimum


def compile_kernels() -> None:
    """Compile, or load from disk, every kernel that a model with default settings runs."""
    records = [{"n": i % 7, "text": f"word{i % 3} and {(i + 9) ** 20:x}"} for i in range(250)]
    model = Classifier(chunk_size=50, prune_interval=2, k=9)
    model.learn_records(records, [i % 3 for i in range(250)])
    model.probabilities(records)
    model.predict_many(pd.DataFrame({"n": [1e9]}))
    events = Classifier()
    events.learn_records([{"n": i % 7} for i in range(400)], [i % 9 == 0 for i in range(400)])
    events.correct({"n": 1}, False, True)
    Rows.of(np.zeros((1, 0), np.float32)).take(np.zeros(1, np.int64))
    optimum(np.eye(3), 2)  # The SDP falls back on this only now and then.
