import random

import numpy as np
import pytest
from sklearn import metrics

from billhook.connectors.records import Record
from billhook.evaluation import peers
from billhook.evaluation.blocks import Block, blocks_of
from billhook.evaluation.protocol import measure
from billhook.evaluation.scores import Scores


def stream(n, tenants):
    draw = random.Random(0)
    return [Record(draw.choice(tenants), {"n": i}, draw.choice("aab"), None, 1.0) for i in range(n)]


def plain_last_label(records, batch, delay):
    """The protocol, spelled out one record at a time. Returns (scored, wrong)."""
    last, taught, marks = {}, 0, []
    for i, record in enumerate(records):
        if i >= 100 + delay:
            marks.append(last.get(record.tenant) != record.label)
        while (i + 1) % batch == 0 and i - taught >= delay:
            last[records[taught].tenant] = records[taught].label
            taught += 1
    return len(marks), sum(marks)


@pytest.mark.parametrize("tenants", [["default"], ["a", "b"], [str(n) for n in range(300)]])
@pytest.mark.parametrize(("batch", "delay"), [(100, 0), (1, 0), (7, 3), (100, 250), (450, 1)])
@pytest.mark.parametrize("cut", [33, 1000])
def test_the_protocol_is_the_plain_loop_however_the_stream_is_cut(tenants, batch, delay, cut):
    records = stream(777, tenants)
    blocks = [block for at in range(0, 777, cut) for block in blocks_of(records[at : at + cut])]
    run = measure(peers.LastLabel, blocks, batch=batch, delay=delay)
    assert (run.scores.scored, run.scores.wrong) == plain_last_label(records, batch, delay)
    assert run.records == 777 and run.learners.keys() == {record.tenant for record in records}


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([3, 1, 1], 12_345)
    truth = np.array([rng.choice(3, p=row) for row in shares])
    scores = Scores(first=45)
    for rows in np.array_split(np.arange(len(truth)), 50):
        spelled = [(0, "1.0", "Spam ")[n] for n in truth[rows]]
        scores.add(rows, spelled, ("spam", 1, "0"), shares[rows, ::-1])
    truth, shares = truth[45:], shares[45:]
    answers = shares.argmax(axis=1)
    assert scores.error == pytest.approx(1 - metrics.accuracy_score(truth, answers))
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, shares))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(truth, answers)
    )
    precision, recall, _, support = metrics.precision_recall_fscore_support(truth, answers)
    by_label = {each.label: each[1:] for each in scores.classes()}
    for n, label in enumerate((0, "1.0", "Spam ")):
        assert by_label[label] == pytest.approx((support[n], precision[n], recall[n]))
    ends, errors = scores.curve()
    stretches = np.split(answers != truth, (ends[:-1] - 45).astype(int))
    assert 50 <= len(ends) <= 100 and errors == pytest.approx([part.mean() for part in stretches])


@pytest.mark.parametrize("peer", [peers.river_forest, peers.river_bayes, peers.river_logistic])
def test_each_river_peer_learns_untidy_records(peer):
    draw = random.Random(0)
    labels = [draw.choice([True, "false"]) for _ in range(400)]
    features = [
        {"body": {"text": f"it is {label}"}, "size": draw.choice(["0.5", 2, None, "", "n/a"])}
        for label in labels
    ]
    block = Block(features, labels)
    options = {"sample": block[:20]} if peer is peers.river_forest else {}
    assert measure(lambda: peer(**options), [block]).scores.error < 0.1


def test_the_majority_joins_spellings_of_a_class():
    labels = ["ham", "ham", "Spam", "spam ", "SPAM"] * 40
    assert measure(peers.Majority, [Block([{}] * 200, labels)]).scores.error == 0.4


def test_sentences_are_text_and_categories_are_not():
    assert peers.is_text(Block([{"a": {"b": "see you at the usual place"}}], [0]))
    assert not peers.is_text(Block([{"city": "New York", "n": "3"}], [0]))
