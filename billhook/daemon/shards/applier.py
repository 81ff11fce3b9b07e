"""What each kind of log entry does to a shard."""

from functools import partial
from itertools import groupby

import orjson

from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import Entry, Stretch
from billhook.connectors.state.protocols import Claim
from billhook.core.classifier import Classifier
from billhook.daemon.context import Context, tolerate
from billhook.daemon.log import entries
from billhook.daemon.shards.shard import Shard
from billhook.daemon.shards.teacher import Logged, Teacher
from billhook.errors import Lost, NewerState


class Applier:
    def __init__(self, shard: Shard, claim: Claim, context: Context) -> None:
        self._shard, self._tenants, self._letters = shard, shard.tenants, shard.letters
        self._settings, self._metrics = context.settings, context.metrics
        self._new_writer = partial(shard.writer, claim)
        self._teacher = Teacher(shard, self._new_writer, context)

    def apply(self, stretch: Stretch) -> None:
        handlers = {
            entries.DEAD: self._keep_letters,
            entries.FORGET: self._forget_letters,
            entries.IMPORT: self._import,
            entries.ROLLBACK: self._roll_back,
            entries.FREEZE: self._freeze,
            entries.RESUME: self._freeze,
            entries.DELETE: self._delete,
            entries.RELEASE: self._release,
            entries.SWEEP: lambda logged: self._shard.expire(logged.entry.timestamp_ms),
        }
        fresh = filter(None, (self._admit(*each) for each in stretch.entries))
        for kind, run in groupby(fresh, key=lambda logged: logged.entry.kind):
            if kind == entries.LABELS:
                self._teacher.teach(run)
                continue
            if kind not in handlers:
                raise NewerState(f"a log entry of kind {kind!r}")
            for logged in run:
                handlers[kind](logged)
            self._shard.urgent |= kind in entries.CONTROLS
        self._shard.applied |= bool(stretch.entries)
        self._shard.position = stretch.end

    def _admit(self, position: int, data: bytes) -> Logged | None:
        try:
            entry = Entry.from_bytes(data)
        except Lost as loss:
            tolerate(loss, self._settings)
            return None
        new = self._shard.tokens.unseen(entry)
        self._metrics.count("duplicate", entry.records - (new.records if new else 0))
        return Logged(position, new) if new else None

    def _release(self, logged: Logged) -> None:
        self._teacher.release(logged, orjson.loads(logged.entry.body))

    def _keep_letters(self, logged: Logged) -> None:
        self._file(logged, [Letter.from_json(each) for each in orjson.loads(logged.entry.body)])

    def _file(self, logged: Logged, letters: list[Letter]) -> None:
        self._shard.file(letters, logged.position, logged.entry.timestamp_ms)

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
        self._tenants.remove(name)
        self._shard.late.forget(name)
        self._shard.held.forget(name)
        self._letters.forget(each.id for each in self._letters.all() if each.tenant == name)
        self._shard.deleted = True
