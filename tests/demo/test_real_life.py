"""The demo's late reports, careless user and rare class do what the page says of them."""

from collections import Counter
from functools import partial

from billhook.demo.feeds import POSTS, REPORTED, real_life_feeds
from billhook.demo.office import CARELESS, CARELESS_SHARE, DELAY_MESSAGES, FIRST_LABELS, Office
from billhook.demo.show import ask
from tests.daemon.embedded import running


def play_office(client, tenant, office):
    feed = real_life_feeds()[0]
    for _ in range(60):
        mail = [each._replace(tenant=tenant) for each in feed.take(50)]
        client.daemon.submit(office.receive(mail, partial(ask, client.daemon)))
        client.settle()
    return client.report(tenant)


def test_users_report_only_mistakes_and_only_late():
    feed, office = real_life_feeds()[0], Office(careless_share=0)
    mail = feed.take(FIRST_LABELS + 3 * DELAY_MESSAGES)
    labels = office.receive(mail, lambda asked: ["ham"] * len(asked))
    assert labels[:FIRST_LABELS] == mail[:FIRST_LABELS]
    due = enumerate(mail[FIRST_LABELS:-DELAY_MESSAGES], FIRST_LABELS)
    missed = [(REPORTED, {}, "spam", str(number)) for number, each in due if each.label == "spam"]
    assert [each[:4] for each in labels[FIRST_LABELS:]] == missed


def test_the_careless_user_stands_out_and_does_the_others_no_harm(tmp_path):
    careful, careless = Office(careless_share=0), Office(careless_share=CARELESS_SHARE)
    with running(tmp_path, max_false_positives=0.02) as client:
        play_office(client, "careful", careful)
        report = play_office(client, "careless", careless)
    assert report["health"] == "unmeasured" and report["mailboxes"][0]["name"] == CARELESS
    assert careless.error < careful.error + 0.01, (careless.error, careful.error)


def test_posts_have_a_rare_class_that_can_be_learned(tmp_path):
    records = real_life_feeds()[1].take(4000)
    assert 50 < Counter(each.label for each in records)["spam"] < 110
    with running(tmp_path) as client:
        client.daemon.submit(records)
        client.settle()
        report = client.report(POSTS)
    assert report["health"] == "healthy" and report["auc"] > 0.8
