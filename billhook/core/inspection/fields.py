"""Read a `FieldReport` off a model's samples of the records that it has learned."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from billhook.arrays import Bools, Doubles, Ints, Keys
from billhook.core.data.batch import WORD, row_of_each
from billhook.core.features.clocks import keys_with_parts
from billhook.core.features.encode import encode
from billhook.core.features.keys import IGNORED, field_key
from billhook.core.inspection.columns import SURE_DEVIATIONS, Column, swapped
from billhook.core.model import Model
from billhook.core.report.samples import Sample
from billhook.core.report.types import (
    DriftReport,
    FieldReport,
    FieldSummary,
    FieldWarning,
    MovedField,
    MovedWord,
)
from billhook.core.settings import field_names
from billhook.core.snapshot import Snapshot

LEAST_SHIFT = 0.2
"""A field has drifted if this share of its values would have to change to undo the shift."""
LEAK_AUC = 0.99
RELIED_ON, LEAST_LACK, LEAST_ASKED = 0.05, 0.3, 10
"""A warning needs a field this important, missing this much more often in so many predictions."""
MAX_WEIGHED, SHOWN = 100, 10
"""How many fields get an importance, and how many fields and words a drift names."""
SINCE_PIECES = 6
LEAST_WORD_CHANGE, LEAST_WORD_TURN, LEAST_WORD_ROWS = 0.08, 0.4, 4
"""How far a word's share of the records, or a label's share of its records, has to move."""


class FieldInspector:
    """Copies what it needs of a model, so that the slow part, `report`, can run on any thread."""

    def __init__(self, model: Model, snapshot: Snapshot) -> None:
        self._snapshot, self._samples = replace(snapshot, asked=None), copy(model.samples)
        self._learned, self._settings = model.learned, model.settings
        self._paths, self._words = list(model.names.paths), list(model.names.words)
        self._asked = list(model.asked.rows.copy())

    def report(self) -> FieldReport:
        samples = self._samples
        if not samples.recent:
            return FieldReport(self._learned, 0, len(self._asked), (), (), None)
        fields = sorted(self._summaries(), key=lambda each: -(each.importance or 0))
        warnings = (*self._warnings(fields), *self._unknown_names())
        n_rows, drift = sum(map(len, samples.recent)), self._drift()
        return FieldReport(self._learned, n_rows, len(self._asked), tuple(fields), warnings, drift)

    def _columns(self, sample: Sample) -> dict[str, Column]:
        roles, codes = self._snapshot.roles, self._snapshot.schema.codes
        keys = {path: field_key(path) for path in self._paths if roles.key(path) < IGNORED}
        return {path: Column.of(sample.batch, key, key in codes) for path, key in keys.items()}

    def _summaries(self) -> Iterator[FieldSummary]:
        samples = self._samples
        usual, is_recent = _in_turn(samples.earlier, samples.recent)
        columns, with_rare = self._columns(usual), _with_rare(usual, samples.rare)
        alone = {
            path: each.auc_alone(with_rare.y) for path, each in self._columns(with_rare).items()
        }
        importances = self._importances(columns, alone)
        for path in self._paths:
            if (column := columns.get(path)) is None:
                yield FieldSummary(path, "ignored")
                continue
            shift = column.shifts(is_recent, usual.y)[0]
            yield FieldSummary(
                path,
                column.kind,
                missing=float(np.isnan(column.values[is_recent]).mean()),
                missing_when_asked=self._missing_when_asked(field_key(path)),
                importance=importances.get(path),
                auc_alone=alone[path],
                shift=shift,
                drifted=shift >= LEAST_SHIFT,
            )

    def _importances(
        self, columns: dict[str, Column], alone: dict[str, float | None]
    ) -> dict[str, float]:
        """Shuffle each field among the records, and see how far the answers move."""
        batch = Sample.join([*self._samples.rare, *self._samples.recent[-2:]]).batch
        p, partners = self._snapshot.answer(batch), np.random.default_rng(0).permutation(len(batch))
        times = [field_key(path) for path, each in columns.items() if each.kind == "timestamp"]
        moves = {}
        for path in sorted(columns, key=lambda path: -(alone[path] or 1))[:MAX_WEIGHED]:
            keys = keys_with_parts(field_key(path), times)
            moves[path] = np.abs(self._snapshot.answer(swapped(batch, keys, partners)) - p).sum()
        total = sum(moves.values()) or 1
        return {path: float(move / total) for path, move in moves.items()}

    def _missing_when_asked(self, key: int) -> float | None:
        if len(self._asked) < LEAST_ASKED:
            return None
        return 1 - sum(key in keys for keys in self._asked) / len(self._asked)

    def _warnings(self, fields: Sequence[FieldSummary]) -> Iterator[FieldWarning]:
        for each in fields:
            if (each.auc_alone or 0) >= LEAK_AUC:
                message = (
                    f"{each.name!r} alone predicts the label almost perfectly (AUC "
                    f"{each.auc_alone:.3f}); if it is only known after the label, ignore it"
                )
                yield FieldWarning("leak", each.name, message)
            if each.read_as == "partly timestamp":
                message = (
                    f"only some values of {each.name!r} are read as dates; if the others are like "
                    "01/02/2025, set date_order (--date-order) to day-first or month-first"
                )
                yield FieldWarning("dates", each.name, message)
            lack = (each.missing_when_asked or 0) - (each.missing or 0)
            if (each.importance or 0) >= RELIED_ON and lack >= LEAST_LACK:
                message = (
                    f"the model relies on {each.name!r}, which {each.missing_when_asked:.0%} of "
                    f"the latest predictions lacked, against {each.missing:.0%} of labelled records"
                )
                yield FieldWarning("missing", each.name, message)

    def _unknown_names(self) -> Iterator[FieldWarning]:
        for setting in ("ignore", "categories"):
            for name in field_names(getattr(self._settings, setting)):
                if not any(f"{path}.".startswith(f"{name}.") for path in self._paths):
                    message = f"{setting} names {name!r}, which was not seen in any record"
                    yield FieldWarning("unknown", name, message)

    def _drift(self) -> DriftReport | None:
        before, after = self._samples.before_drift, self._samples.after_drift
        if not (before and after):
            return None
        # A drift is detected early, when few records show it, so later ones are added.
        later = [*self._samples.earlier, *self._samples.recent]
        since = [each for each in later if each.learned - len(each) >= after[-1].learned]
        both, is_after = _in_turn(before, [*after, *since[:SINCE_PIECES]])
        moved = []
        for path, column in self._columns(both).items():
            overall, within = column.shifts(is_after, both.y)
            if max(overall, within) >= LEAST_SHIFT:
                what = "values" if overall >= LEAST_SHIFT else "relation"
                moved.append(MovedField(path, what, max(overall, within)))
        fields = sorted(moved, key=lambda each: -each.shift)[:SHOWN]
        return DriftReport(after[-1].learned, tuple(fields), self._moved_words(both, is_after))

    def _moved_words(self, sample: Sample, is_after: Bools) -> tuple[MovedWord, ...]:
        if not self._words:
            return ()
        spelled = encode([{"": f"{word} ."} for word in self._words])
        is_word = spelled.tokens & 3 == WORD
        words, hashes = row_of_each(spelled.token_starts)[is_word], spelled.tokens[is_word]
        rows, sides = row_of_each(sample.batch.token_starts), (~is_after, is_after)

        def having(is_member: Bools | bool) -> Doubles:
            """Return (2, words): how many such records had each, before the drift and after."""
            tokens = (sample.batch.tokens[(side & is_member)[rows]] for side in sides)
            return np.array([_counts(each, hashes) for each in tokens])

        totals, sizes = having(True), np.count_nonzero(sides, axis=1)[:, None]
        found = [(*each, None) for each in _changes(totals, sizes, LEAST_WORD_CHANGE)]
        # A campaign that imitates good mail changes what words mean, and not how common they are.
        for number in np.unique(sample.y[is_after]):
            is_member = sample.y == number
            growth = max(0.0, is_member[is_after].mean() - is_member[~is_after].mean())
            turned = _changes(having(is_member), totals, growth + LEAST_WORD_TURN)
            label = self._snapshot.classes[number]
            found += [(*each, label) for each in turned if each[3] > each[2]]
        best: dict[int, MovedWord] = {}
        for _, at, before, after, meant in sorted(found, key=lambda each: -each[0]):
            best.setdefault(at, MovedWord(self._words[words[at]], before, after, meant))
        return tuple(best.values())[:SHOWN]


def _changes(
    hits: Doubles, trials: Doubles, least: float
) -> Iterator[tuple[float, int, float, float]]:
    """Compare two rows of proportions. For each column that clearly differs, yield by how many
    standard deviations, its place, and the two proportions."""
    sizes = np.maximum(trials, 1)
    (before, after), share = hits / sizes, hits.sum(axis=0) / sizes.sum(axis=0)
    change, chance = np.abs(after - before), np.sqrt(share * (1 - share) * (1 / sizes).sum(axis=0))
    is_clear = (change >= least) & (change > SURE_DEVIATIONS * chance)
    for at in np.flatnonzero(is_clear & (trials.min(axis=0) >= LEAST_WORD_ROWS)):
        yield change[at] / chance[at], int(at), float(before[at]), float(after[at])


def _in_turn(first: Sequence[Sample], second: Sequence[Sample]) -> tuple[Sample, Bools]:
    """Join the samples, and mark the records of the second."""
    both = Sample.join([*first, *second])
    return both, np.arange(len(both)) >= sum(map(len, first))


def _with_rare(usual: Sample, rare: Sequence[Sample]) -> Sample:
    """A rare record may also be a recent one, and must not be judged by its own copy."""
    for each in rare:
        is_new = ~np.isin(each.batch.fingerprints(), usual.batch.fingerprints())
        places: Ints = np.flatnonzero(is_new)
        usual = Sample.join([usual, Sample(each.batch.take(places.tolist()), each.y[places], 0)])
    return usual


def _counts(tokens: Keys, wanted: Keys) -> Doubles:
    ranked = np.sort(tokens)
    return (ranked.searchsorted(wanted, "right") - ranked.searchsorted(wanted)).astype(np.float64)
