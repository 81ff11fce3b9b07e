"""A shard's state: a checkpoint, plus whatever entries have been applied since.

It depends on the log alone. How the entries were cut into stretches changes nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, wait
from dataclasses import asdict
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import orjson

from billhook.connectors.checkpoints import Checkpoint, CheckpointWriter, Stored, read_blob
from billhook.connectors.letters import Letter, Letters
from billhook.connectors.log import Entry, Lost, NewerState, Stretch
from billhook.connectors.state import Blobs, Claim
from billhook.core.classifier import Classifier
from billhook.daemon import entries
from billhook.daemon.entries import TENANT, Row
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings
from billhook.daemon.tenant import Tenant
from billhook.daemon.tokens import Tokens

log = logging.getLogger("billhook")


class Context(NamedTuple):
    """What all of a daemon's shards share."""

    settings: Settings
    metrics: Metrics
    trainers: Executor
    """Runs each owner's learning. Its size is the number of cores that learning takes."""


class Logged(NamedTuple):
    position: int
    entry: Entry


class Shard:
    def __init__(self, index: int, checkpoint: Checkpoint, blobs: Blobs, context: Context) -> None:
        self.index, self.checkpoint, self.position = index, checkpoint, checkpoint.position
        self._blobs, self._context, self._settings = blobs, context, context.settings
        self.tenants = {name: self._tenant(name, each) for name, each in checkpoint.tenants.items()}
        self._parts = dict(checkpoint.parts)
        self._saved_changes = {"letters": 0, "tokens": 0}
        self._applied = False
        self._warned_of_settings = False

    @cached_property
    def letters(self) -> Letters:
        forwarding = bool(self._settings.dead_letter_topic)
        return Letters(self._settings.max_dead_letters, forwarding, self._part("letters"))

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self._part("tokens"))

    @property
    def unsaved(self) -> bool:
        return self._applied or self.letters.changes != self._saved_changes["letters"]

    def inherit(self, old: "Shard") -> None:
        """Keep what an earlier view of the shard has loaded, so far as it is still of use."""
        for name in self.tenants.keys() & old.tenants.keys():
            new, known = self.tenants[name], old.tenants[name]
            if known.stored == new.stored and not known.changed:
                new.take_over(known)
            else:
                new.fallback = known.served or known.fallback

    def discard_lost(self) -> None:
        """Let go of whatever cannot be read, so that the next checkpoint is whole."""
        for name, stored in self.checkpoint.tenants.items():
            if self._is_lost(stored.blob, f"the stored model of tenant {name!r}"):
                del self.tenants[name]
        for name, blob in self.checkpoint.parts.items():
            if self._is_lost(blob, f"the checkpoint's list of {name}"):
                del self._parts[name]
        self._applied = True

    def _is_lost(self, blob: str, what: str) -> bool:
        try:
            read_blob(self._blobs, blob, what)
        except Lost as loss:
            tolerate(loss, self._settings)
            return True
        return False

    def apply(self, stretch: Stretch) -> None:
        handlers = {
            entries.LABELS: self._learn,
            entries.DEAD: self._keep_letters,
            entries.FORGET: self._forget_letters,
            entries.IMPORT: self._import,
        }
        fresh = filter(None, (self._admit(*each) for each in stretch.entries))
        for kind, run in groupby(fresh, key=lambda logged: logged.entry.kind):
            if kind not in handlers:
                raise NewerState(f"a log entry of kind {kind!r}")
            handlers[kind](list(run))
        self._applied |= bool(stretch.entries)
        self.position = stretch.end

    def save(self, claim: Claim) -> None:
        """Write a checkpoint. If that fails, the shard is as it was and may try again."""
        writer = CheckpointWriter(claim, self._blobs, self.checkpoint)
        tenants = {name: tenant.store(writer.put) for name, tenant in self.tenants.items()}
        parts, changes = dict(self._parts), {}
        for name, part in (("letters", self.letters), ("tokens", self._tokens)):
            changes[name] = part.changes
            if changes[name] != self._saved_changes[name]:
                parts[name] = writer.put(part.to_bytes())
        self.checkpoint = writer.commit(self.position, tenants, parts)
        self._parts, self._saved_changes, self._applied = parts, changes, False
        for name, stored in tenants.items():
            self.tenants[name].stored = stored

    def _admit(self, position: int, data: bytes) -> Logged | None:
        try:
            entry = Entry.from_bytes(data)
        except Lost as loss:
            tolerate(loss, self._settings)
            return None
        if entry.token and not self._tokens.add(entry.token):
            self._context.metrics.count("duplicate", entry.records)
            return None
        return Logged(position, entry)

    def _learn(self, run: Sequence[Logged]) -> None:
        tables = [orjson.loads(logged.entry.body) for logged in run]
        by_owner = defaultdict(list)
        for rows in tables:
            for row in rows:
                by_owner[entries.owner_of(row[TENANT])].append(row)
        jobs = [self._context.trainers.submit(self._train, rows) for rows in by_owner.values()]
        wait(jobs)
        reasons = {id(row): reason for job in jobs for row, reason in job.result()}
        self._context.metrics.count("learned", sum(map(len, tables)) - len(reasons))
        for logged, rows in zip(run, tables, strict=True) if reasons else ():
            refused = [(row, reasons[id(row)]) for row in rows if id(row) in reasons]
            layout = self._settings.layout
            self._file(logged, [entries.letter_for(*each, layout) for each in refused])

    def _train(self, rows: Sequence[Row]) -> list[tuple[Row, str]]:
        """Learn one owner's rows, and return those that were refused."""
        tenant = self._ensure(rows[0][TENANT])
        learn = tenant.learn_or_refuse if self._settings.accept_loss else tenant.learn
        refusals = learn(rows, self._context.metrics.observer)
        named = f" (the label field is {self._settings.layout.label!r})"
        return [(rows[at], why + named * ("label" in why)) for at, why in refusals]

    def _keep_letters(self, run: Sequence[Logged]) -> None:
        for logged in run:
            self._file(logged, [Letter.from_json(each) for each in orjson.loads(logged.entry.body)])

    def _file(self, logged: Logged, letters: Sequence[Letter]) -> None:
        prefix, timestamp_ms = f"{self.index}-{logged.position}", logged.entry.timestamp_ms
        self.letters.add(
            letter._replace(id=f"{prefix}-{number}", timestamp_ms=timestamp_ms)
            for number, letter in enumerate(letters)
        )
        self._context.metrics.count("dead", len(letters))

    def _forget_letters(self, run: Sequence[Logged]) -> None:
        for logged in run:
            self.letters.forget(orjson.loads(logged.entry.body))

    def _import(self, run: Sequence[Logged]) -> None:
        for logged in run:
            name, blob, replace = entries.read_import(logged.entry.body)
            if replace or name not in self.tenants:
                self._ensure(name).replace(Classifier.from_bytes(blob))
            else:  # Its first labels were still in the log when the import was accepted.
                reason = f"tenant {name!r} had a model by the time of an import without replace"
                self._file(logged, [Letter("http", None, 0, reason, b"")])

    def _ensure(self, name: str) -> Tenant:
        if name not in self.tenants:
            self.tenants[name] = self._tenant(name, None)
        return self.tenants[name]

    def _tenant(self, name: str, stored: Stored | None) -> Tenant:
        return Tenant(stored, partial(self._load, name))

    def _load(self, name: str, stored: Stored | None) -> Classifier:
        if stored is None:
            return Classifier(**asdict(self._settings.model))
        blob = read_blob(self._blobs, stored.blob, f"the stored model of tenant {name!r}")
        model = Classifier.from_bytes(blob)
        if model.settings != self._settings.model and not self._warned_of_settings:
            self._warned_of_settings = True
            kept = asdict(model.settings).items() - asdict(self._settings.model).items()
            log.warning(
                "tenant %r keeps the settings that it began with (%s); "
                "the daemon's apply to new tenants",
                name,
                ", ".join(f"{key}={value}" for key, value in sorted(kept)),
            )
        return model

    def _part(self, name: str) -> bytes | None:
        blob = self._parts.get(name)
        return read_blob(self._blobs, blob, f"the checkpoint's list of {name}") if blob else None


def tolerate(loss: Lost, settings: Settings) -> None:
    """Raise `loss`, unless the operator has chosen to go on."""
    if not settings.accept_loss:
        raise loss
    log.warning("going on, as accept_loss is set: %s", loss.what)
