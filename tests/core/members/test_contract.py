"""What every group in the registry must do. A new group is tested here without being named."""

import re
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

from billhook import Classifier
from billhook.arrays import widened
from billhook.core.features.encode import encode
from billhook.core.members import registry
from billhook.core.model import Model
from billhook.core.settings import MEMBERS
from billhook.core.storage import model_file
from billhook.core.storage.tags import CLASSES, TAGS
from tests.core.members.plain import answers_of
from tests.core.streams import taught, untidy
from tests.programs import ROOT

RECORDS, LABELS = untidy(1_400)
TEXTS = [{"text": " ".join(f"{y}{n * k % 37}" for k in range(12))} for n, y in enumerate(LABELS)]
RARE = [
    "third" if n % 90 == 89 else "rare" if y == "a" and record["size"] < -0.3 else "usual"
    for n, (record, y) in enumerate(zip(RECORDS, LABELS, strict=True))
]
STREAMS = (RECORDS, LABELS), (TEXTS, LABELS), (RECORDS, RARE)


@cache
def saved(members, stream):
    records, labels = STREAMS[stream]
    return taught(records[:1_300], labels[:1_300], members=members, pool_size=30).to_bytes()


class Trained:
    """A group as a real model has it, with 100 rows that it has not seen."""

    def __init__(self, group_type):
        for members, stream in product(MEMBERS, range(len(STREAMS))):
            self.model = model_file.parse(saved(members, stream), Model)
            [self.ensemble] = self.model.mixture.ensembles
            if found := [each for each in self.ensemble.pool.groups if type(each) is group_type]:
                break
        [self.group] = found
        records, labels = STREAMS[stream]
        self.rows = self.model.schema.lay_out(encode(records[1_300:]))
        self.ensemble.voters().probabilities(self.rows)  # It fills the first stage's columns.
        self.y = np.array(list(map(self.model.classes.number_of, labels[1_300:])))
        self.w = np.ones(100, np.float32)

    def answers(self, group=None):
        return answers_of(group or self.group, self.rows)


@pytest.fixture(params=registry.GROUPS, ids=lambda group: group.__name__)
def trained(request):
    return Trained(request.param)


def test_it_gives_probabilities_and_has_learned_something(trained):
    p = trained.answers()
    assert (p >= 0).all()
    assert p.sum(axis=2) == pytest.approx(1, abs=1e-3)
    assert (p.argmax(axis=2) == trained.y).mean(axis=1).max() > 0.6


def test_a_row_gets_the_same_answer_alone(trained):
    alone = answers_of(trained.group, trained.rows.take(np.array([7])))
    assert np.array_equal(alone[:, 0], trained.answers()[:, 7])


def test_scoring_answers_as_predicting_did_before_it(trained):
    expected = trained.answers()
    out, gains = np.empty_like(expected), np.zeros(expected.shape[:2], np.float32)
    trained.group.score(trained.rows, trained.y, trained.w, out, gains)
    assert np.array_equal(out, expected)


def test_following_does_not_depend_on_batching_and_leaves_a_copy_alone(trained):
    before, whole, pieces = trained.answers(), trained.group.copy(), trained.group.copy()
    answers = whole.follow(trained.rows, trained.y, trained.w)
    for some in np.split(np.arange(100), [1, 40]):
        pieces.follow(trained.rows.take(some), trained.y[some], trained.w[some])
    assert np.array_equal(trained.answers(whole), trained.answers(pieces))
    assert np.array_equal(trained.answers(), before)
    assert (answers is not None) == whole.is_stacked


def test_its_voters_answer_as_they_do_in_the_group(trained):
    group = trained.group
    voters = group.voters(group.indices == group.indices[-1])
    place = voters.indices.tolist().index(group.indices[-1])
    assert np.array_equal(trained.answers(voters)[place], trained.answers()[-1])


def test_it_takes_new_columns_and_classes_and_a_refresh(trained):
    ensemble, n_columns = trained.ensemble, len(trained.model.schema) + 20
    ensemble.widen(n_columns, 4)
    trained.group.refresh(ensemble.window, ensemble.scaler, ensemble.importance)
    trained.group.check(n_columns, 4)
    rows = replace(trained.rows, x=widened(trained.rows.x, n_columns, fill=np.nan))
    assert answers_of(trained.group, rows, 4).sum(axis=2) == pytest.approx(1, abs=1e-3)


def test_an_archived_copy_answers_as_its_original_did_and_stops_learning(trained):
    group, kinds = trained.group, trained.ensemble.pool.roster.kinds
    for kind in (each.name for each in group.kinds if each.archived):
        place = [kinds[index] for index in group.indices].index(kind)
        expected = trained.answers()[place]
        group.archive(group.indices[place], 1_000)
        group.follow(trained.rows, trained.y, trained.w)
        assert np.array_equal(trained.answers()[group.indices == 1_000], [expected])


def test_its_check_refuses_a_model_of_fewer_classes(trained):
    trained.group.check(len(trained.model.schema), 3)
    with pytest.raises(ValueError, match="do not fit"):
        trained.group.check(len(trained.model.schema), 1)


def test_a_new_kind_needs_only_its_own_class_and_a_line_in_the_registry(monkeypatch):
    """This is the example in docs/architecture.md, run as it stands there."""
    page, scope = (ROOT / "docs/architecture.md").read_text(), {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope)
    prior = scope["Prior"]
    monkeypatch.setattr("billhook.core.ensemble.pool.GROUPS", [*registry.GROUPS, prior])
    monkeypatch.setitem(registry.KINDS, "prior", prior.kinds[0])
    try:
        model = Classifier.from_bytes(taught(RECORDS[:400], LABELS[:400], k=60).to_bytes())
    finally:
        del CLASSES[TAGS.pop(prior)]
    [member] = [each for each in model.report().members if each.kind == "prior"]
    assert member.state == "voting"
    assert "prior" in {life.kind for life in model.anatomy()[0].lives}
