"""Start a model with other settings from what an older one remembers.

The new model takes over whatever the settings do not shape, such as classes, columns and mailboxes.
Its members are grown afresh on the rows that the old model still holds. Those keep their
fingerprints, so a label from before the start can still be taken back.
"""

import math
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from billhook.arrays import Bools, Doubles, Floats, Ints, Keys, widened
from billhook.core.data.batch import (
    NO_TOKENS,
    NUMBER,
    VALUE,
    WORD,
    Batch,
    Examples,
    Rows,
    starts_of,
)
from billhook.core.data.chunk import NONE, ORIGIN
from billhook.core.ensemble.ensemble import Ensemble
from billhook.core.features.clocks import age_columns, keys_with_parts
from billhook.core.features.derived import AGE
from billhook.core.features.keys import IGNORED, field_key
from billhook.core.features.schema import SCORE, Schema
from billhook.core.features.selection import with_scores
from billhook.core.gdl.mixture import Mixture
from billhook.core.members.base import Context
from billhook.core.members.text.memory import IS_IMPLIED, WEIGHT, Memory
from billhook.core.members.text.scorers import Scorers
from billhook.core.model import Model
from billhook.core.report.types import Observer
from billhook.core.settings import ModelSettings
from billhook.core.verdict.scored_answers import ScoredAnswers, sampled_classes

MAX_CHUNKS = 150
"""Remembered rows are learned in chunks large enough to make no more than this many."""


def warm_start(old: Model, settings: ModelSettings) -> Model:
    """Return a model with these settings. It is made from the parts of `old`, which is spent."""
    new = replace(
        old,
        settings=settings,
        mixture=Mixture.new(settings),
        answers=ScoredAnswers(),
        unfinished=[],
    )
    if new.loans and settings.matrix_rows != old.settings.matrix_rows:
        new.loans = None
    if old.closed_rows:
        lost = _lost_keys(old, new)
        # A table's scorers and event members may rest on a field that is now gone.
        is_tainted = len(lost) > 0 and not old.text_detector.is_text
        examples = _fit_columns(new, _without(lost, _remembered(old), new.schema))
        _relearn(new, examples, None if is_tainted else _first_stage(old))
        if not (is_tainted or settings.specialists or old.settings.specialists):
            new.mixture.largest().take_over_events(old.mixture.largest())
    if _origin_settings(settings) != _origin_settings(old.settings):
        new.origins = []
        for chunk in old.unfinished:
            chunk.notes[:, ORIGIN] = NONE
    for chunk in old.unfinished:
        new.learn(chunk, None, Observer(), has_pasts=False)
    return new


def _origin_settings(settings: ModelSettings) -> tuple[int, str]:
    return settings.specialists, settings.specialist_field


def _first_stage(old: Model) -> Scorers | None:
    """Return the scorers that can be carried over whole. They know far more than any rows show."""
    first = old.mixture.largest().pool.groups[0]
    is_split_text = old.settings.specialists and old.text_detector.is_text
    return first if isinstance(first, Scorers) and not is_split_text else None


def _remembered(old: Model) -> Examples:
    """Return the rows of every specialist, each once, and oldest first so far as is known."""
    parts, places = [], []
    for ensemble in old.mixture.ensembles:
        svm = ensemble.pool.svm
        part = _messages(svm.memory, ensemble, old.schema) if svm else _rows(ensemble, old.schema)
        # A specialist with a small share of the stream holds rows from further back.
        age = np.arange(len(part.y), 0, -1) / max(1, ensemble.learned)
        mine = pd.DataFrame({"fingerprint": part.fingerprints, "y": part.y, "age": age})
        mine["repeat"] = mine.groupby(["fingerprint", "y"]).cumcount(ascending=False)
        parts.append(part)
        places.append(mine)
    distinct = pd.concat(places, ignore_index=True).drop_duplicates(["fingerprint", "y", "repeat"])
    order = distinct.sort_values("age", ascending=False, kind="stable").index.to_numpy(copy=True)
    return _joined(parts).take(order)


def _rows(ensemble: Ensemble, schema: Schema) -> Examples:
    """The window has no tokens, but those that have a column can be read back from it."""
    window = ensemble.window
    slots = window.order[window.fingerprints[window.order] >= 0]
    x = window.x[slots]
    has_token = (x == 1) & np.isin(schema.keys & 3, (VALUE, WORD))
    rows = Rows(x, starts_of(has_token.sum(axis=1)), schema.keys[has_token.nonzero()[1]])
    is_implied = np.zeros(len(slots), np.bool_)
    labels = window.y[slots], window.w[slots], window.fingerprints[slots]
    return Examples(rows, *labels, is_implied, is_implied, _has_numbers(x, schema))


def _messages(memory: Memory, ensemble: Ensemble, schema: Schema) -> Examples:
    """The SVM has a message's tokens. Its numbers are in the window, if that still holds it."""
    held, window = memory.rows(), ensemble.window
    no_numbers = np.zeros(len(memory) + 1, np.int64), NO_TOKENS, np.zeros(0, np.float32)
    no_owners = np.zeros_like(held.tokens)
    rows = schema.lay_out(Batch(*no_numbers, held.token_starts, held.tokens, no_owners))
    slot_of = dict(zip(window.fingerprints.tolist(), range(len(window)), strict=True))
    slots = np.array([slot_of.get(each, -1) for each in memory.fingerprints.tolist()], np.int64)
    rows.x[slots >= 0] = window.x[slots[slots >= 0]]
    labels = memory.classes(), memory.notes[:, WEIGHT].astype(np.float32), memory.fingerprints
    flags = memory.notes[:, IS_IMPLIED] > 0, np.zeros(len(memory), np.bool_)
    return Examples(rows, *labels, *flags, _has_numbers(rows.x, schema))


def _has_numbers(x: Floats, schema: Schema) -> Bools:
    return np.isfinite(x[:, schema.keys & 3 == NUMBER]).sum(axis=1) > 0


def _joined(parts: list[Examples]) -> Examples:
    rows = Rows(
        np.concatenate([part.rows.x for part in parts]),
        starts_of(np.concatenate([np.diff(part.rows.token_starts) for part in parts])),
        np.concatenate([part.rows.tokens for part in parts]),
    )
    columns: list[Any] = [np.concatenate(e) for e in zip(*(p[1:] for p in parts), strict=True)]
    return Examples(rows, *columns)


def _lost_keys(old: Model, new: Model) -> Keys:
    """Return the keys that records will no longer bring, as fields are ignored or categories."""
    fields = {key for key, mark in new.roles.marks.items() if old.roles.marks.get(key) != mark}
    fields |= {field_key(e) for e in old.names.paths if new.roles.key(e) != old.roles.key(e)}
    times = (old.schema.keys[age_columns(old.schema.keys)] - np.uint32(AGE)).tolist()
    numbers = np.array([each for key in fields for each in keys_with_parts(key, times)], np.uint32)
    ignored = [field_key(path) for path in old.names.paths if new.roles.key(path) >= IGNORED]
    batches = [piece.batch for piece in old.samples.pieces()]
    return np.concatenate([numbers, *(e.tokens[np.isin(e.owners, ignored)] for e in batches)])


def _without(lost: Keys, examples: Examples, schema: Schema) -> Examples:
    rows, columns = examples.rows, np.isin(schema.keys, lost)
    rows.x[:, columns] = np.where(schema.keys[columns] & 3 == NUMBER, np.nan, 0)
    kept = np.flatnonzero(~np.isin(rows.tokens, lost))
    rows = Rows(rows.x, kept.searchsorted(rows.token_starts), rows.tokens[kept])
    return examples._replace(rows=rows)


def _fit_columns(new: Model, examples: Examples) -> Examples:
    """Give the model columns for its scorers' answers if it has scorers, and else none."""
    schema, x = new.schema, examples.rows.x
    if not new.settings.has_scorers:
        is_kept = schema.keys & 3 != SCORE
        new.schema, x = replace(schema, keys=schema.keys[is_kept]), x.compress(is_kept, axis=1)
        new.selector.worth = widened(new.selector.worth, len(is_kept))[is_kept]
    elif len(examples.rows.tokens):
        new.schema = with_scores(schema, new.closed_classes)
        x = widened(x, len(new.schema))
    return examples._replace(rows=replace(examples.rows, x=x))


def _relearn(new: Model, examples: Examples, first_stage: Scorers | None) -> None:
    mixture, is_text = new.mixture, new.text_detector.is_text
    mixture.prepare(new.schema, new.closed_classes, np.zeros(0, np.int64), is_text)
    # Each specialist in text needs an SVM of its own messages.
    if (
        first_stage is None
        or not new.settings.has_scorers
        or (is_text and new.settings.specialists)
    ):
        return _learn_in_chunks(new, examples)
    stages = [ensemble.pool.groups for ensemble in mixture.ensembles]
    for groups in () if is_text else stages:
        groups[0] = _Recalled(groups[0].indices, new.schema.score_columns)
    _learn_in_chunks(new, examples)
    for groups in stages:
        groups[0] = replace(first_stage.copy(), indices=groups[0].indices)


def _learn_in_chunks(new: Model, examples: Examples) -> None:
    mixture, settings, n_rows = new.mixture, new.settings, len(examples.y)
    size = min(max(settings.chunk_size, math.ceil(n_rows / MAX_CHUNKS)), settings.window_rows // 2)
    for first in range(0, n_rows, size):
        chunk = examples.take(np.arange(first, min(first + size, n_rows)))
        dice, calibration = Random(settings.seed << 64 | first), mixture.calibration()
        p, _, _, is_sample = mixture.learn(chunk, np.full(len(chunk.y), NONE), dice, Observer())
        if is_sample and 2 * first >= n_rows:  # A budget's cut-off goes by mature answers.
            new.answers = new.answers.plus(_facts(chunk.y, p, new.closed_rows - n_rows + first))
        if (revised := mixture.calibration()) is not calibration:
            new.answers = new.answers.recalibrated(calibration, revised, new.closed_classes)


def _facts(y: Ints, p: Doubles, learned: int) -> Doubles:
    """Return what `ScoredAnswers` keeps of these answers, none of which was served."""
    is_wrong, zeros = p.argmax(axis=1) != y, np.zeros(len(y))
    facts: Doubles = np.column_stack([y, p[np.arange(len(y)), y], is_wrong, zeros, zeros + learned])
    return facts[sampled_classes(y, is_wrong, p.shape[1])[y]]


class _Recalled(Scorers):
    """Stands in for a table's scorers, and answers each remembered row as they did before they
    had learned it. The scorers themselves would now know its label."""

    def __init__(self, indices: Ints, score_columns: Ints) -> None:
        super().__init__(indices)
        self._columns = score_columns

    def predict(self, rows: Rows, out: Floats) -> None:
        n_scorers, _, n_classes = out.shape
        for scorer, answers in enumerate(out):
            log_odds = rows.x[:, self._columns[scorer::n_scorers][: n_classes - 1]]
            known = np.nan_to_num(expit(log_odds), nan=1 / n_classes)
            rest = np.maximum(1 - known.sum(axis=1, keepdims=True), 1e-8)
            answers[:] = rest / (n_classes - known.shape[1])
            answers[:, 1 : 1 + known.shape[1]] = known
            answers /= answers.sum(axis=1, keepdims=True)

    def learn(self, context: Context) -> None:
        """The scorers have learned these rows already."""
