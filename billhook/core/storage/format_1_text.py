"""From format 1's logistic scorer to format 2's SVM. The constants are those of format 2."""

from typing import Any

import numpy as np

from billhook.arrays import Doubles, widened

_NUMBER, _VALUE, _WORD, _WORDS_PER_VALUE = 0, 1, 2, 1.5
_BASE, _SLOPE, _BAYES_SHARE = 0.3, 5.0, 0.08
_MASTERED_LABELS = 100


def is_text(schema: dict[str, Any], ensembles: list[dict[str, Any]]) -> bool:
    """Three words in a record made it text then, even if they only spelled a table's categories."""
    messages = [each for ensemble in ensembles for each in ensemble["rehearsal"]["messages"]]
    if not messages:
        return False
    kinds, x = np.concatenate(messages) & 3, np.concatenate([e["window"]["x"] for e in ensembles])
    is_number = schema["keys"] & 3 == _NUMBER
    is_number[ensembles[0]["score_columns"]] = False
    numbers = np.isfinite(x[:, is_number]).sum() / len(x)
    n_values = np.count_nonzero(kinds == _VALUE) + numbers * len(messages)
    return bool(np.count_nonzero(kinds == _WORD) >= _WORDS_PER_VALUE * n_values)


def start_svm(ensemble: dict[str, Any], n_labels: Doubles) -> None:
    """The SVM takes over the logistic scorer's weights, and the messages kept for rehearsal."""
    scorers, kept = ensemble["pool"]["scorers"], ensemble["rehearsal"]
    n_classes, y = scorers["classes"].shape[1], kept["y"]
    n_labels, notes = widened(n_labels, n_classes), np.zeros((len(y), 9))
    notes[:, 0], notes[:, 1], notes[:, 2] = y, 1, n_labels[y]  # Class, weight and age.
    _rescale_weights(scorers)
    scorers |= {"tag": "svm", "n_labels": n_labels, "is_mastered": n_labels >= _MASTERED_LABELS}
    scorers["progress"] = np.array([0.0, 2 * len(y)])
    scorers["memory"] = {
        "tag": "memory",
        "starts": np.cumsum([0, *map(len, kept["messages"])], dtype=np.int64),
        "settled": np.concatenate([np.zeros(0, np.uint32), *kept["messages"]]),
        "recent": np.zeros(0, np.uint32),
        "notes": notes,
        "pushes": np.zeros((len(y), n_classes), np.float32),
        "fingerprints": kept["fingerprints"],
        "n_dropped": (n_labels - np.bincount(y, minlength=n_classes)).clip(0).astype(np.int64),
    }
    ensemble["pool"]["roster"]["kinds"][scorers["indices"][0]] = "svm"


def _rescale_weights(scorers: dict[str, Any]) -> None:
    """Make the SVM's score equal the logistic one. It multiplies each weight by its token's value
    once more, adds a share of the Bayes sum, and has a slope."""
    (counts, weights), mass = np.hsplit(scorers["cells"], 2), scorers["classes"][0] + 1
    fractions, exponents = np.frexp(counts * (mass.sum() / mass) + 1)
    lifts = (exponents + 2 * fractions - 2) * np.log(2)  # The kernels' rough logarithm.
    values = _BASE + np.ptp(lifts, axis=1, keepdims=True)
    duals = (weights * values / _SLOPE - _BAYES_SHARE * (lifts - lifts[:, :1])) / values**2
    duals[:, 0] = 0
    scorers["cells"] = np.hstack([counts, duals], dtype=np.float32)
    scorers["classes"][1] /= _SLOPE
