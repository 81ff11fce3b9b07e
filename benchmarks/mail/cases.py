"""What users do to a filter. Each case takes a way to start one, a corpus and a seed, and returns
its figures in per cent."""

from collections import Counter
from itertools import batched, product
from random import Random

import numpy as np
from sklearn.metrics import roc_auc_score

from billhook.connectors.mail.mime import top_headers
from billhook.evaluation.mistakes import Users, play

HABITS = {
    "missed spam, and never rescue good mail": Users(lost=0),
    "mistakes, and junk 1% of good mail": Users(junked=0.01),
    "all spam, and nothing else": Users(missed=1, caught=1, lost=0),
}
EVERY_LABEL_FROM = 100
SETTLED = 3_000
LIST_REPORTS, LIST_SIZE = 5, 25


def _teach(mail_filter, records):
    for some in batched(records, 500, strict=False):
        mail_filter.learn(some, [None] * len(some))


def _judge(mail_filter, records):
    """Return the answers. A verdict that is withheld delivers the message."""
    return [e for some in batched(records, 500, strict=False) for e in mail_filter.judge(some)]


def _flagged(answers):
    return 100 * np.mean([each.answer == "spam" for each in answers])


def _only(label, records):
    return [each for each in records if each.label == label]


def _chances(answers):
    return np.array([each.probabilities.get("spam", 0.0) for each in answers])


def missed_at(lost, good, spam):
    """Return the spam missed by the best fixed cut-off that loses at most so much good mail."""
    cutoff = np.sort(good)[::-1][int(lost / 100 * len(good) + 1e-9)]
    return 100 * np.mean(spam <= cutoff)


def reports(start, corpus, seed, users, **flags):
    with start(corpus, **flags) as mail_filter:
        outcomes = list(play(mail_filter, corpus.records, users, seed))
        rate = mail_filter.reported_rate() if "max_false_positives" in flags else None
    good = [each.answer for each in outcomes if each.name in ("delivered", "lost")]
    spam = [each.answer for each in outcomes if each.name in ("caught", "missed")]
    return {
        "lost": _flagged(good),
        "missed": 100 - _flagged(spam),
        "lost early": _flagged(good[: len(good) // 2]),
        "lost late": _flagged(good[len(good) // 2 :]),
        "chances": (_chances(good), _chances(spam)),
        "reported rate": rate,
    }


def wrong_reports(start, corpus, seed):
    """Return how many more points of good mail are lost after 20 and 50 are junked in a row."""
    good = _only("ham", corpus.records[SETTLED:])
    first = Random(seed).randrange(len(good) // 2)
    junked, others = good[first : first + 50], good[:first] + good[first + 50 :]
    with start(corpus) as mail_filter:
        _teach(mail_filter, corpus.records[:SETTLED])
        lost = [_flagged(_judge(mail_filter, others))]
        for some in (junked[:20], junked[20:]):
            mail_filter.learn([e._replace(label="spam") for e in some], mail_filter.judge(some))
            lost.append(_flagged(_judge(mail_filter, others)))
    return {"before": lost[0], "20": lost[1] - lost[0], "50": lost[2] - lost[0]}


def young(start, corpus, seed):
    """Return the good mail lost after each mix and order of a few labels, by its description."""
    past, later = corpus.records[seed * 200 : SETTLED + 1_000], corpus.records[SETTLED + 1_000 :]
    good, spam, lost = _only("ham", past), _only("spam", past), {}
    for n_good, n_spam, order in product((100, 200), (19, 800), ("good first", "spam first")):
        load = [good[:n_good], spam[:n_spam]][:: 1 if order == "good first" else -1]
        with start(corpus) as mail_filter:
            _teach(mail_filter, load[0] + load[1])
            answers = _judge(mail_filter, _only("ham", later)[:600])
        lost[f"{n_good} good, {n_spam} spam, {order}"] = _flagged(answers)
    return lost


def folders(start, corpus, seed):
    """Return the error on the last 1,000 messages, after loading the rest in each order."""
    load, rest = corpus.records[:-1_000], corpus.records[-1_000:]
    load = Random(seed).sample(load, len(load))
    good, spam, errors = _only("ham", load), _only("spam", load), {}
    for order, records in {"shuffled": load, "good": good + spam, "spam": spam + good}.items():
        with start(corpus) as mail_filter:
            _teach(mail_filter, records)
            pairs = zip(_judge(mail_filter, rest), rest, strict=True)
            errors[order] = 100 * np.mean([said.answer != each.label for said, each in pairs])
    return errors


def every_label(start, corpus, seed):
    """Judge 100 messages, and then learn them all."""
    answers, scored = [], corpus.records[EVERY_LABEL_FROM:]
    with start(corpus) as mail_filter:
        _teach(mail_filter, corpus.records[:EVERY_LABEL_FROM])
        for some in batched(scored, 100, strict=False):
            answers += mail_filter.judge(some)
            mail_filter.learn(some, answers[-len(some) :])
    is_spam, chances = np.array([each.label == "spam" for each in scored]), _chances(answers)
    return {
        "error": 100 * np.mean((chances > 0.5) != is_spam),
        "1 - AUC": 100 * (1 - roc_auc_score(is_spam, chances)),
    }


def mailing_lists(start, corpus, seed):
    """For each large list, one user junks five of its messages. Return what is then junked of its
    later mail for them and for a neighbour, and how many more points of their other mail are."""
    good = _only("ham", corpus.records[SETTLED:])
    lists = {e.id: top_headers(corpus.raw[int(e.id)]).get("list-id", [""])[0] for e in good}
    sizes = Counter(filter(None, lists.values()))
    found = []
    for name in [name for name, size in sizes.most_common(6) if size >= LIST_SIZE]:
        listed = [each for each in good if lists[each.id] == name]
        others = [each for each in good if lists[each.id] != name][:700]
        with start(corpus) as mail_filter:
            _teach(mail_filter, corpus.records[:SETTLED])
            before = _flagged(_judge(mail_filter, others))
            junked = _to("reader", listed[:LIST_REPORTS])
            mail_filter.learn([e._replace(label="spam") for e in junked], mail_filter.judge(junked))
            asked = ("reader", listed[LIST_REPORTS:]), ("neighbour", listed[LIST_REPORTS:])
            mine, theirs, rest = (
                _flagged(_judge(mail_filter, _to(*each))) for each in (*asked, ("reader", others))
            )
        found.append((mine, theirs, rest - before))
    return dict(zip(("theirs", "a neighbour's", "other"), np.mean(found, axis=0), strict=True))


def _to(mailbox, records):
    return [each._replace(mailbox=mailbox) for each in records]
