"""Any order of predictions, labels and orders leaves a model with just the labels that a plain
dictionary says it should have."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from billhook.core.data.chunk import CLASS
from billhook.core.model import Model
from billhook.core.storage import model_file
from billhook.daemon.feedback.retention import EXPIRE, Step
from billhook.daemon.log import entries
from tests.daemon.embedded import running

IDS = st.sampled_from("abcd")
LABELS = st.sampled_from(["ham", "spam", None])


def labels_in(blob):
    """Return how often a saved model holds each (x, label)."""
    model, held = model_file.parse(blob, Model), Counter()
    window, names = model.mixture.ensembles[0].window, model.classes.labels
    held.update(
        (x[0], names[y]) for x, y, w in zip(window.x, window.y, window.w, strict=True) if w > 0.5
    )
    for chunk in model.unfinished:
        held.update(zip(chunk.batch.numbers, (names[y] for y in chunk.column(CLASS)), strict=True))
    return held


class Feedback(RuleBasedStateMachine):
    """Each record has an `x` of its own, by which it is found in the model."""

    def __init__(self):
        super().__init__()
        self.folder, self.daemon = tempfile.TemporaryDirectory(), ExitStack()
        self.client = self.daemon.enter_context(running(self.folder.name))
        self.client.learn({"x": 1, "label": "ham"})
        self.numbers = count(2)
        self.model = {1: "ham"}  # The label that the model should hold for each x.
        self.kept, self.seen, self.waiting = {}, set(), {}
        self.is_frozen, self.held, self.versions = False, [], {}
        self.clock, self.labelled_at = count(), {}
        self.note_version()

    def teardown(self):
        self.daemon.close()
        self.folder.cleanup()

    def note_version(self):
        self.versions[self.client.report()["version"]] = dict(self.model)

    def teach(self, x, label, at):
        if self.is_frozen:
            self.held.append((x, label, at))
        elif self.model.get(x) != label:
            self.model[x], self.labelled_at[x] = label, at

    def keep(self, name):
        self.kept[name] = x = next(self.numbers)
        self.seen.add(name)
        return x

    @rule(name=IDS, is_new=st.booleans())
    def predict(self, name, is_new):
        x = self.keep(name) if is_new or name not in self.kept else self.kept[name]
        self.client.predict({"id": name, "x": x})
        for label, at in self.waiting.pop(name, ()):
            self.teach(x, label, at)

    @rule(name=IDS, label=LABELS, route=st.sampled_from(["label", "learn"]), notes=st.booleans())
    def label(self, name, label, route, notes):
        extra = {"reviewer": "ann"} if notes and (route == "label" or (label and self.seen)) else {}
        answer = self.client.post(f"/v1/{route}", json={"id": name, "label": label} | extra).json()
        if route == "label":
            assert answer["labels"][0]["known"] == (name in self.kept)
        if name in self.kept:
            self.teach(self.kept[name], label, next(self.clock))
        elif name not in self.seen:
            self.waiting.setdefault(name, []).append((label, next(self.clock)))

    @precondition(lambda self: self.kept)
    @rule(data=st.data(), label=st.sampled_from(["ham", "spam"]))
    def label_with_its_record(self, data, label):
        name = data.draw(st.sampled_from(sorted(self.kept)))
        self.client.learn({"id": name, "x": self.kept[name], "label": label})
        self.teach(self.kept[name], label, next(self.clock))

    @precondition(lambda self: self.kept and not self.held)
    @rule()
    def expire(self):
        self.client.settle()
        records = self.client.daemon.shards.home_of("default").ledgers["default"].records
        steps = [Step(EXPIRE, "default", records.number, records.end)]
        sweep = entries.control_entry(entries.SWEEP, {"steps": steps, "letters_before_ms": 0})
        self.client.daemon.intake.append([(0, sweep)])
        self.kept = {}

    @rule()
    def freeze_or_resume(self):
        self.is_frozen = not self.is_frozen
        assert self.client.post("/v1/freeze" if self.is_frozen else "/v1/resume").json()["applied"]

    @precondition(lambda self: self.held and not self.is_frozen)
    @rule(verb=st.sampled_from(["learn", "discard"]))
    def settle_held(self, verb):
        self.client.post(f"/v1/held/{verb}")
        held, self.held = self.held, []
        for x, label, at in held if verb == "learn" else ():
            if self.labelled_at.get(x, -1) <= at:
                self.teach(x, label, at)

    @rule(data=st.data())
    def roll_back(self, data):
        listed = [each["version"] for each in self.client.get("/v1/versions").json()]
        if known := [each for each in listed if each in self.versions]:
            version = known[data.draw(st.integers(0, 2)) % len(known)]
            assert self.client.post(f"/v1/rollback?version={version}").json()["applied"]
            self.model = dict(self.versions[version])

    @rule()
    def restart(self):
        self.daemon.close()
        self.client = self.daemon.enter_context(running(self.folder.name))

    @invariant()
    def the_model_holds_each_label_once(self):
        self.client.settle()
        expected = Counter((x, label) for x, label in self.model.items() if label)
        assert labels_in(self.client.get("/v1/export").content) == expected
        assert self.client.feedback().get("waiting", 0) == len(self.waiting)
        self.note_version()


@pytest.mark.parametrize("runs", [6, pytest.param(300, marks=pytest.mark.chaos)])
def test_the_model_agrees_with_a_dictionary(runs):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        seed(runs)(Feedback),
        settings=settings(max_examples=runs, stateful_step_count=40, **options),
    )
