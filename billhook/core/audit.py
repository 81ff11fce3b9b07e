"""Check a loaded model's shapes and indices.

Kernels do not check bounds. A checksum catches damage, but anyone can write a file with a good
checksum, so nothing that is used as an index is taken on trust. `storage` has checked the
arrays' types.
"""

from typing import Any

import numpy as np

from billhook.core.backprop import HIDDEN
from billhook.core.calibration import NOISES, POWERS
from billhook.core.chunk import ANSWER, CLASS, NOT_SERVED, Chunk
from billhook.core.committee import seats_of
from billhook.core.ensemble import Ensemble
from billhook.core.forest import Forest
from billhook.core.lanes import padded
from billhook.core.loans import OFFERS
from billhook.core.matrix import ErrorMatrix
from billhook.core.model import Model
from billhook.core.neighbours import BLOCK, MAX_COLUMNS, REACHES
from billhook.core.pool import Pool
from billhook.core.roster import KINDS
from billhook.core.scorers import NAMES
from billhook.core.tutor import COURSES
from billhook.core.window import REMEMBERED
from billhook.policies.pruning import WARM_WIDTH


def audit(model: Model) -> None:
    """Raise `ValueError` unless kernels can run on the model safely."""
    team, n_columns, n_classes = model.team, len(model.schema), model.closed_classes
    _holds(isinstance(model, Model) and n_classes == len(model.classes))
    _holds(len(team.ensembles) == max(1, model.settings.specialists))
    _holds(model.closed_rows > 0 if n_classes else model.closed_rows == 0 == n_columns)
    _holds(model.closed_rows + sum(map(len, model.unfinished)) < model.next_cut())
    _holds(all(each.settings == team.settings == model.settings for each in team.ensembles))
    _below(model.census.classes, n_classes)
    _shaped(team.colours, len(team.x))
    _below(team.colours, len(team.ensembles))
    _holds(not len(team.x) or team.x.shape[1] == n_columns)
    _shaped(model.history.totals, 4)
    _shaped(model.history.recent, 4)
    _holds(len(model.history.by_class) == 3 and model.history.seen.ndim == 1)
    if loans := model.loans:
        _shaped(loans.weights, 1 + len(OFFERS) * len(loans.lenders))
        _matrix(loans.matrix, len(loans.weights), n_classes)
    for chunk in model.unfinished:
        _chunk(chunk, n_classes)
    for ensemble in team.ensembles:
        _ensemble(ensemble, n_columns, n_classes)


def _holds(claim: Any) -> None:
    if not claim:
        raise ValueError("the model's parts do not fit together")


def _shaped(array: Any, *shape: int) -> None:
    _holds(array.shape == shape)


def _below(array: Any, stop: Any, start: Any = 0) -> None:
    _holds(np.all((start <= array) & (array < stop)))


def _chunk(chunk: Chunk, n_classes: int) -> None:
    batch = chunk.batch
    _shaped(chunk.notes, len(chunk), 6)
    _below(chunk.column(CLASS), n_classes)
    _below(chunk.column(ANSWER), n_classes, start=NOT_SERVED)
    _shaped(batch.numbers, len(batch.fields))
    for starts, items in ((batch.starts, batch.fields), (batch.token_starts, batch.tokens)):
        _shaped(starts, len(chunk) + 1)
        _below(starts, len(items) + 1)
        _holds(np.all(np.diff(starts) >= 0))


def _ensemble(ensemble: Ensemble, n_columns: int, n_classes: int) -> None:
    window, scale = ensemble.window, ensemble.scale
    _holds(len(window) <= window.capacity == ensemble.settings.window_rows)
    _holds(type(ensemble.tended_at) is int and 0 <= ensemble.tended_at <= ensemble.learned)
    _shaped(window.x, len(window), n_columns)
    _shaped(window.latest, n_classes, REMEMBERED)
    _below(window.latest, len(window), start=-1)
    _below(window.y, n_classes)
    _holds(np.array_equal(np.sort(window.order), np.arange(len(window))))
    _below(ensemble.score_columns, n_columns)
    for array in (window.y, window.w, window.prints):
        _shaped(array, len(window))
    for array in (scale.centre, scale.factor, ensemble.importance):
        _shaped(array, n_columns)
    _shaped(ensemble.calibration.losses, len(POWERS), len(NOISES))
    _below(ensemble.rehearsal.y, n_classes)
    _records(ensemble.pool, n_classes)
    _forest(ensemble.pool.forest, n_columns, n_classes)
    _online_members(ensemble.pool, n_columns, n_classes)


def _records(pool: Pool, n_classes: int) -> None:
    roster = pool.roster
    _holds(np.array_equal(np.sort(seats_of(pool.groups())), np.arange(len(roster))))
    _holds(sorted(pool.trees) == np.flatnonzero(roster.recipes >= 0).tolist())
    _holds(all(len(column) == len(roster) for column in vars(roster).values()))
    _below(roster.ids, pool.next_id)
    _below(roster.kinds, len(KINDS))
    # A newcomer finds the seat that it takes over, and the member that it copies, by kind.
    for group, kinds in ((pool.forest, ["tree"]), (pool.nets, ["linear", "net"])):
        seats = np.flatnonzero(np.isin(roster.kinds, [*map(KINDS.index, kinds)]))
        _holds(seats.tolist() == (sorted(group.seats) if group else []))
    _holds(set(pool.trees) <= set(pool.forest.seats.tolist()))
    _shaped(roster.warm, len(roster), WARM_WIDTH)
    _matrix(pool.matrix, len(roster), n_classes)


def _matrix(matrix: ErrorMatrix, n_members: int, n_classes: int) -> None:
    _below(matrix.truth, n_classes)
    _shaped(matrix.weights, len(matrix.truth))
    for array in (matrix.misses, matrix.votes):
        _shaped(array, n_members, len(matrix.truth))


def _forest(forest: Forest, n_columns: int, n_classes: int) -> None:
    _shaped(forest.leaves, len(forest.nodes) // 2, n_classes)
    for array in (forest.rates, forest.starts, forest.sizes):
        _shaped(array, len(forest.seats))
    _below(forest.sizes, len(forest.leaves) + 1, start=1)
    _below(forest.starts, forest.used - forest.sizes + 1)
    _holds(0 <= forest.used <= len(forest.leaves))
    for start, size in zip(forest.starts, forest.sizes, strict=True):
        nodes = forest.nodes[2 * start : 2 * (start + size) - 1]
        inner = nodes["column"] >= 0
        _below(nodes["column"], n_columns, start=-1)
        _below(nodes["child"][~inner], size)
        _below(nodes["child"][inner], len(nodes) - 1 - np.flatnonzero(inner), start=1)


def _online_members(pool: Pool, n_columns: int, n_classes: int) -> None:
    if nets := pool.nets:
        n_nets = len(nets.seats)
        _holds(len(COURSES) <= n_nets == len(nets.rates) == len(nets.depths))
        _shaped(nets.inner, n_nets, 1 + n_columns if n_classes else 0, HIDDEN)
        _shaped(nets.outer, n_nets, n_classes, HIDDEN + padded(n_columns))
        _shaped(nets.scales, n_nets, 2, padded(n_columns))
        _holds(not nets.scales[:, :, n_columns:].any())  # Or padding would count as an input.
        _shaped(nets.classes, n_nets, 2, n_classes)
    if near := pool.neighbours:
        _shaped(near.seats, len(REACHES))
        _below(near.columns, n_columns)
        _below(near.y, n_classes)
        _shaped(near.metric, 3, MAX_COLUMNS)
        _shaped(near.points, len(near.y) // BLOCK, len(near.columns) + 1, BLOCK)
        _holds(len(near.columns) <= MAX_COLUMNS and len(near.y) % BLOCK == 0)
        _holds(0 <= near.held <= len(near.y) == len(near.w))
    if scorers := pool.scorers:
        n_slots = len(scorers.keys)
        _holds(n_slots >= 4 and n_slots.bit_count() == 1)
        _shaped(scorers.keys, n_slots)
        _shaped(scorers.seats, len(NAMES))
        _shaped(scorers.cells, n_slots, 2 * n_classes)
        _shaped(scorers.classes, 3, n_classes)
        _shaped(scorers.sharpness, 1)
