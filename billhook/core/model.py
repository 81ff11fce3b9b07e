"""All that a classifier has learned, and how records are cut into chunks.

The pools change only when a chunk closes, and chunks are cut by count, so batching cannot change
the model. Answers come from a copy of the voters that also follows the unfinished chunk.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.census import COUNT_ROWS, Census, with_scores
from billhook.core.chunk import Chunk
from billhook.core.history import History
from billhook.core.kernel import Floats
from billhook.core.labels import Classes
from billhook.core.report import Observer
from billhook.core.schema import Schema
from billhook.core.settings import ModelSettings
from billhook.core.snapshot import Snapshot
from billhook.core.team import Team

_WEIGHT_ROWS = 2_000


@dataclass
class Model:
    settings: ModelSettings
    team: Team
    classes: Classes = field(default_factory=Classes)
    schema: Schema = field(default_factory=Schema)
    census: Census = field(default_factory=Census)
    history: History = field(default_factory=History)
    origins: list[int] = field(default_factory=list)
    """Keys of the first values of the specialist field. Each has a specialist to itself."""
    unfinished: list[Chunk] = field(default_factory=list)
    closed_rows: int = 0
    closed_classes: int = 0
    weightless_rows: int = 0
    usual_weight: float = 1.0
    """Members see weights divided by this, so that only proportions matter."""

    @classmethod
    def new(cls, settings: ModelSettings) -> "Model":
        return cls(settings, Team.new(settings))

    def __post_init__(self) -> None:
        self._open_rows = sum(map(len, self.unfinished))
        self._live: Snapshot | None = None
        self._followed = 0

    @property
    def learned(self) -> int:
        return self.closed_rows + self._open_rows + self.weightless_rows

    def learn(self, records: Chunk, observer: Observer) -> None:
        first, has_new = 0, len(self.classes) > self.closed_classes
        while first < len(records):
            stop = first + self._next_cut() - self.closed_rows - self._open_rows
            # A new class closes the chunk at once, so that the next answer can be that class.
            if has_new and len(new := np.flatnonzero(records.y[first:stop] >= self.closed_classes)):
                stop = first + int(new[0]) + 1
            self.unfinished.append(records.slice(first, min(stop, len(records))))
            self._open_rows += len(self.unfinished[-1])
            if stop <= len(records):
                self._close(observer)
            first = stop

    def live(self) -> Snapshot:
        """Return the model as it stands. The result holds only until the next label."""
        if self._live is None:
            bench = self.team.bench() if self.closed_rows else None
            self._live = Snapshot(tuple(self.classes.labels), self.schema, bench)
        bench = self._live.bench
        if bench and self._followed < len(self.unfinished):
            if not self._followed:
                self._live = replace(self._live, bench=(bench := bench.copy()))
            chunk = Chunk.join(self.unfinished[self._followed :])
            w = self._relative(chunk)
            bench.follow(self.schema.lay_out(chunk.batch), chunk.y, w, chunk.origins)
            self._followed = len(self.unfinished)
        return self._live

    def canonical(self) -> "Model":
        """Return the same model with no trace of how its unfinished chunk was batched."""
        if not self.unfinished:
            return self
        chunk = Chunk.join(self.unfinished)
        return replace(self, unfinished=[replace(chunk, batch=chunk.batch.in_key_order())])

    def _next_cut(self) -> int:
        # The first chunk is cut at each power of two too, so that a few labels already count.
        size = self.settings.chunk_size
        if self.closed_rows < size:
            return min(size, 1 << self.closed_rows.bit_length())
        return (self.closed_rows // size + 1) * size

    def _close(self, observer: Observer) -> None:
        chunk, is_first = Chunk.join(self.unfinished), not self.closed_rows
        self.unfinished, self._open_rows, self._live, self._followed = [], 0, None, 0
        self.closed_rows += len(chunk)
        self.closed_classes = max(self.closed_classes, int(chunk.y.max()) + 1)
        share = min(1, len(chunk) / min(self.closed_rows, _WEIGHT_ROWS))
        self.usual_weight += share * (float(chunk.w.mean()) - self.usual_weight)

        young = self.closed_rows < COUNT_ROWS
        self.schema, renamed = self.census.revise(self.schema, chunk.batch, chunk.y, young)
        rows = self.schema.lay_out(chunk.batch)
        if self.settings.has_scorers and (len(rows.tokens) or len(self.schema.score_columns)):
            schema = with_scores(self.schema, self.closed_classes)
            if schema is not self.schema:
                self.schema, rows = schema, schema.lay_out(chunk.batch)
        self.team.prepare(self.schema, self.closed_classes, renamed)

        rng = np.random.default_rng([self.settings.seed, self.closed_rows])
        w = self._relative(chunk)
        p, drifted = self.team.learn(rows, chunk.y, w, chunk.origins, rng, observer)
        if not is_first:
            self.history.add(p.argmax(axis=1) != chunk.y, self.closed_rows, drifted)

    def _relative(self, chunk: Chunk) -> Floats:
        return np.minimum(np.maximum(chunk.w / self.usual_weight, 1e-6), 1e3).astype(np.float32)
