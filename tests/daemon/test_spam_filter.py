"""The daemon as a spam filter, with no flags: verdicts, mailboxes and careless users."""

from functools import cache
from itertools import islice
from random import Random

import pytest

from benchmarks.mail.filters import Served
from billhook.connectors.records import DEFAULT_TENANT, Record
from billhook.core.settings import ModelSettings, VerdictRule
from billhook.demo.mail import MailStream
from billhook.demo.writing import new_voice, write
from billhook.evaluation.mistakes import Site, Users, play
from tests.daemon.embedded import running
from tests.faults.oracle import SMALL_MODEL

MAIL = list(islice(MailStream(4, None), 1_600))
GOOD, SPAM = ([each for each in MAIL if each["label"] == label] for label in ("ham", "spam"))


def asked(messages, **more):
    return [{k: v for k, v in each.items() if k != "label"} | more for each in messages]


def junked(client, messages, **more):
    answers = client.predict(asked(messages, **more))
    return sum(each["label"] == "spam" for each in answers) / len(answers)


@cache
def mailing_list():
    rng = Random(0)
    voice, footer = new_voice(rng, pushy=0), " To leave the gardeners list, write to its owner."
    posts = [write(voice, rng, str(n)) for n in range(80)]
    headers = {"list-id": "gardeners.example.org", "sender": "owner@example.org", "label": "ham"}
    return [each | headers | {"text": each["text"] + footer} for each in posts]


@pytest.fixture
def site(client):
    client.learn(Random(0).sample(load := MAIL[:1_000] + mailing_list()[:40], len(load)))
    return client


def test_a_young_filter_withholds_its_verdict_and_says_what_it_lacks(client):
    client.learn(SPAM[:300] + GOOD[:30])
    [answer] = client.predict(asked(GOOD[400:401]))
    assert (answer["label"], answer["probabilities"].keys()) == (None, {"ham", "spam"})
    assert "30 of the 100" in answer["reason"] == client.report()["withheld"]
    client.learn(GOOD[:30] * 5)
    assert client.predict(asked(GOOD[400:401]))[0]["label"] is None
    client.learn(GOOD[30:150])
    assert junked(client, GOOD[150:550]) < 0.03  # 3% of it is from strangers or the imitated.
    assert junked(client, SPAM[300:400]) > 0.5


@pytest.mark.parametrize("threshold", [0.5, 0.99])
def test_a_fixed_threshold_decides_alone(tmp_path, threshold):
    with running(tmp_path, threshold=threshold) as client:
        client.learn(MAIL[:400])
        answers = client.predict(asked(MAIL[400:900]))
    over = [each["probabilities"]["spam"] > threshold for each in answers]
    assert [each["label"] == "spam" for each in answers] == over
    assert 0 < sum(over) < len(over)


def test_evaluate_plays_reports_as_the_daemon_answers_them(client):
    features = asked(MAIL)
    records = [
        Record(DEFAULT_TENANT, features[n], each["label"], str(n), 1.0)
        for n, each in enumerate(MAIL)
    ]
    filters = Served(client), Site(ModelSettings(**SMALL_MODEL), VerdictRule())
    served, played = ([e.name for e in play(each, records, Users())] for each in filters)
    assert served == played
    assert served.count("lost") < 0.02 * served.count("delivered")


@pytest.mark.parametrize("has_ids", [True, False])
def test_reports_move_their_own_mailbox_first_and_can_be_withdrawn(site, has_ids):
    posts, others = mailing_list()[45:], GOOD[620:800]
    before = junked(site, others)
    reports = [each | {"label": "spam", "mailbox": "Ann"} for each in mailing_list()[40:45]]
    site.learn([each | {"id": f"r{n}"} for n, each in enumerate(reports)] if has_ids else reports)
    assert junked(site, posts, mailbox="ann") >= 0.8
    assert junked(site, others, mailbox="ann") < before + 0.01
    assert junked(site, posts, mailbox="bob") == junked(site, posts) == 0
    assert site.report()["mailboxes"] == [{"name": "ann", "reports": 5, "disagreed": 5}]

    found = [
        site.post(f"/v1/mailbox/withdraw?mailbox={e}").json()["found"] for e in ("anne", "ann")
    ]
    assert found == [0, 5]
    site.settle()
    assert junked(site, posts, mailbox="ann") == 0
    assert site.report()["mailboxes"] == []


def test_the_site_follows_many_mailboxes_sooner_than_one(tmp_path):
    chances = []
    for n_mailboxes in (1, 20):
        with running(tmp_path / str(n_mailboxes)) as client:
            client.learn(Random(0).sample(load := MAIL[:1_000] + mailing_list()[:10], len(load)))
            reports = enumerate(mailing_list()[40:60])
            client.learn(
                [e | {"label": "spam", "mailbox": f"u{n % n_mailboxes}"} for n, e in reports]
            )
            answers = client.predict(asked(mailing_list()[60:], mailbox="newcomer"))
        chances.append(sum(each["probabilities"]["spam"] for each in answers) / len(answers))
    assert chances[0] < 0.5 < chances[1]


def test_a_mistyped_label_is_set_aside_and_its_neighbours_are_learned(site):
    learned = site.learned()["default"]
    site.learn([GOOD[700], SPAM[500] | {"label": "Junk"}, SPAM[501] | {"label": "SPAM"}])
    assert site.learned()["default"] == learned + 2
    assert {each["label"] for each in site.report()["classes"]} == {"ham", "spam"}
    [letter] = site.get("/v1/dead-letters").json()
    assert "--extra-labels" in letter["reason"]


def test_a_new_class_is_taken_early_or_by_name_however_labels_are_batched(tmp_path):
    labels = {20: "phishing", 150: "Junk", 160: "bulk"}
    load = [each | {"label": labels.get(n, each["label"])} for n, each in enumerate(MAIL[:200])]
    outcomes = []
    for size in (200, 30):
        with running(tmp_path / str(size), extra_labels="bulk") as client:
            for first in range(0, len(load), size):
                client.learn(load[first : first + size])
            classes = {each["label"] for each in client.report()["classes"]}
            outcomes.append(client.outcome())
        assert classes == {"ham", "spam", "phishing", "bulk"}
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("at_once", [True, False])
def test_a_mistyped_label_between_two_others_leaves_no_trace(tmp_path, at_once):
    outcomes, message = [], SPAM[500] | {"id": "m"}
    for names in (["ham", "spma", "spam"], ["ham", "spam"]):
        with running(tmp_path / str(len(names))) as client:
            labels = [message | {"label": name} for name in names]
            for some in [MAIL[:150] + labels] if at_once else [MAIL[:150], *labels]:
                client.learn(some)
            outcomes.append((client.outcome(), client.feedback()))
    assert outcomes[0] == outcomes[1]


def test_a_young_group_member_withholds_its_verdict_although_it_borrows(client):
    client.learn([each | {"tenant": "shared:site/old"} for each in MAIL[:1_000]])
    young = [*SPAM[420:439], GOOD[620], *SPAM[439:451]]
    client.learn([each | {"tenant": "shared:site/new"} for each in young])
    assert client.report("shared:site/new")["loans"]
    answers = client.predict(asked(GOOD[650:750], tenant="shared:site/new"))
    assert {each["label"] for each in answers} == {None}
    assert "1 of the 100" in answers[0]["reason"]
