"""What each kind of log entry does to a shard."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from itertools import groupby
from typing import NamedTuple

import orjson

from billhook.connectors.letters import Letter
from billhook.connectors.log import Entry, Lost, NewerState, Stretch
from billhook.connectors.state import Claim
from billhook.core.classifier import Classifier
from billhook.daemon import entries
from billhook.daemon.context import Context, tolerate
from billhook.daemon.entries import FEATURES, FROZEN, ID, LABEL, TENANT, Row
from billhook.daemon.shard import Shard


class Logged(NamedTuple):
    position: int
    entry: Entry


class Applier:
    def __init__(self, shard: Shard, claim: Claim, context: Context, shard_count: int) -> None:
        self.late = shard.open_late()
        self._shard, self._tenants, self._letters = shard, shard.tenants, shard.letters
        self._context, self._settings, self._metrics = context, context.settings, context.metrics
        self._new_writer = partial(shard.writer, claim)
        self._max_kept_bytes = self._settings.max_kept_mb * 2**20 // shard_count

    def apply(self, stretch: Stretch) -> None:
        handlers = {
            entries.DEAD: self._keep_letters,
            entries.FORGET: self._forget_letters,
            entries.IMPORT: self._import,
            entries.ROLLBACK: self._roll_back,
            entries.FREEZE: self._freeze,
            entries.RESUME: self._freeze,
            entries.DELETE: self._delete,
            entries.SWEEP: self._expire,
        }
        fresh = filter(None, (self._admit(*each) for each in stretch.entries))
        for kind, run in groupby(fresh, key=lambda logged: logged.entry.kind):
            if kind == entries.LABELS:
                self._learn(list(run))
                continue
            if kind not in handlers:
                raise NewerState(f"a log entry of kind {kind!r}")
            for logged in run:
                handlers[kind](logged)
            self._shard.urgent |= kind in entries.CONTROLS
        self._shard.applied |= bool(stretch.entries)
        self._shard.position = stretch.end

    def holds_text_from_before(self, timestamp_ms: int) -> bool:
        oldest = self.late.oldest()
        return bool((oldest and oldest[0] < timestamp_ms) or self._letters.older_than(timestamp_ms))

    def _admit(self, position: int, data: bytes) -> Logged | None:
        try:
            entry = Entry.from_bytes(data)
        except Lost as loss:
            tolerate(loss, self._settings)
            return None
        new = self._shard.tokens.unseen(entry)
        self._metrics.count("duplicate", entry.records - (new.records if new else 0))
        return Logged(position, new) if new else None

    def _learn(self, run: Sequence[Logged]) -> None:
        tables = [self._join(logged) for logged in run]
        by_owner, reasons = defaultdict(list), {}
        names = {row[TENANT] for rows in tables for row in rows}
        owners = {n: entries.owner_of(n) for n in names if not self._tenants.is_frozen(n)}
        for rows in tables:
            for row in rows:
                if row[TENANT] in owners:
                    by_owner[owners[row[TENANT]]].append(row)
                else:
                    reasons[id(row)] = FROZEN
        submit, train = self._context.trainers.submit, self._tenants.train
        jobs = [submit(train, rows, self._new_writer) for rows in by_owner.values()]
        wait(jobs)
        reasons |= {id(row): reason for job in jobs for row, reason in job.result()}
        self._metrics.count("learned", sum(map(len, tables)) - len(reasons))
        for logged, rows in zip(run, tables, strict=True) if reasons else ():
            refused = [(row, reasons[id(row)]) for row in rows if id(row) in reasons]
            layout = self._settings.layout
            self._file(logged, [entries.letter_for(*each, layout) for each in refused])

    def _join(self, logged: Logged) -> list[Row]:
        """Return an entry's labelled rows. A frozen tenant's labels are left as they came."""
        self._expire(logged)
        rows, timestamp_ms = [], logged.entry.timestamp_ms
        for row in orjson.loads(logged.entry.body):
            if row[LABEL] is None and not (row := self.late.keep(row, timestamp_ms)):
                continue
            if row[FEATURES] or row[ID] is None or self._tenants.is_frozen(row[TENANT]):
                rows.append(row)
            elif joined := self.late.label(row, timestamp_ms):
                rows.append(joined)
        self._expire(logged)
        return rows

    def _expire(self, logged: Logged) -> None:
        before_ms = logged.entry.timestamp_ms - self._settings.retention_ms
        self.late.shrink(before_ms, self._max_kept_bytes)
        self._letters.forget(self._letters.older_than(before_ms))

    def _keep_letters(self, logged: Logged) -> None:
        self._file(logged, [Letter.from_json(each) for each in orjson.loads(logged.entry.body)])

    def _file(self, logged: Logged, letters: Sequence[Letter]) -> None:
        prefix, timestamp_ms = f"{self._shard.index}-{logged.position}", logged.entry.timestamp_ms
        self._letters.add(
            letter._replace(id=f"{prefix}-{number}", timestamp_ms=timestamp_ms)
            for number, letter in enumerate(letters)
        )
        self._metrics.count("dead", len(letters))

    def _forget_letters(self, logged: Logged) -> None:
        self._letters.forget(orjson.loads(logged.entry.body))

    def _import(self, logged: Logged) -> None:
        name, blob, replace = entries.read_model(logged.entry.body)
        if replace or name not in self._tenants:
            self._replace(name, blob, rollback=False)
        else:  # Its first labels were still in the log when the import was accepted.
            reason = f"tenant {name!r} had a model by the time of an import without replace"
            self._file(logged, [Letter("http", None, 0, reason, b"", tenant=name)])

    def _roll_back(self, logged: Logged) -> None:
        name, blob, _ = entries.read_model(logged.entry.body)
        if name in self._tenants:  # One that was deleted meanwhile stays so.
            self._replace(name, blob, rollback=True)

    def _replace(self, name: str, blob: bytes, *, rollback: bool) -> None:
        if (old := self._tenants.get(name)) and old.changed:  # It becomes a version to return to.
            self._tenants.put_away([old], self._new_writer())
        self._tenants.ensure(name).replace(Classifier.from_bytes(blob), rollback=rollback)
        self._tenants.make_room(self._new_writer)

    def _freeze(self, logged: Logged) -> None:
        if tenant := self._tenants.get(orjson.loads(logged.entry.body)):
            tenant.frozen = logged.entry.kind == entries.FREEZE

    def _delete(self, logged: Logged) -> None:
        name = orjson.loads(logged.entry.body)
        self._tenants.pop(name, None)
        self.late.forget(name)
        self._letters.forget(each.id for each in self._letters.all() if each.tenant == name)
        self._shard.deleted = True
