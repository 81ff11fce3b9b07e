import json
from itertools import islice

import pytest

from billhook.cli import main
from billhook.demo.mail import MailStream

MAIL = list(islice(MailStream(4, None), 1_800))


@pytest.fixture
def evaluate(tmp_path):
    def run(messages, *words):
        (path := tmp_path / "mail.jsonl").write_text("\n".join(map(json.dumps, messages)))
        return main(["evaluate", str(path), "--only-mistakes", *words])

    return run


def test_it_counts_good_mail_lost_and_spam_missed_after_the_first_load(evaluate, capsys):
    found = []
    for words in ([], ["--threshold", "0.5"]):
        assert evaluate(MAIL, "--json", *words) == 0
        found.append(json.loads(capsys.readouterr().out))
    cautious, likeliest = found
    labels = [each["label"] for each in MAIL[1_000:]]
    assert (cautious["good"], cautious["spam"]) == (labels.count("ham"), labels.count("spam"))
    assert cautious["good_lost"] < likeliest["good_lost"]
    assert 0 < cautious["reported"] <= cautious["good_lost"] + cautious["spam_missed"]
    assert evaluate(MAIL) == 0
    assert f"{cautious['spam_missed']:,} of {cautious['spam']:,}" in capsys.readouterr().out


def test_too_little_mail_is_named(evaluate, capsys):
    assert evaluate(MAIL[:300]) != 0
    assert "after the first 1,000 records" in capsys.readouterr().err
