import re
from collections import Counter
from itertools import islice

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from billhook.demo.mail import MailStream


def take(mail, count):
    return list(islice(mail, count))


def words(records, label):
    texts = (record["text"].lower() for record in records if record["label"] == label)
    return Counter(word for text in texts for word in re.findall(r"\b[a-z]+\b", text))


def error_of_bayes(train, test):
    def table(records):
        texts = [f"{r['from']} {r['subject']} {r['text']}" for r in records]
        counts = HashingVectorizer(n_features=2**16, alternate_sign=False, norm=None)
        return counts.transform(texts), np.array([record["label"] for record in records])

    return 1 - MultinomialNB(alpha=0.1).fit(*table(train)).score(*table(test))


def test_the_seed_decides_the_stream():
    assert take(MailStream(seed=1), 20) == take(MailStream(seed=1), 20)
    assert take(MailStream(seed=1), 20) != take(MailStream(seed=2), 20)


def test_a_resumed_stream_goes_on_where_the_first_stopped():
    whole = take(MailStream(campaign_records=300), 1300)
    assert take(MailStream(campaign_records=300, start=1200), 100) == whole[1200:]


def test_mail_is_varied_never_repeats_and_names_only_example_domains():
    records = take(MailStream(), 5000)
    assert len({record["text"] for record in records}) == len(records)
    ham, spam = words(records, "ham"), words(records, "spam")
    assert len(ham | spam) > 5000
    assert sum(spam[word] for word in ham) > 0.9 * spam.total()
    hosts = re.findall(r"(?:@|://)([\w.]+)", " ".join(r["from"] + " " + r["text"] for r in records))
    assert len(hosts) > len(records)
    assert all(re.fullmatch(r"\w+\.example\.(com|org|net)", host) for host in hosts)


def test_a_new_campaign_fools_a_trained_filter_until_it_learns_again():
    mail = MailStream(campaign_records=None)
    past, calm = take(mail, 2000), take(mail, 400)
    mail.start_campaign()
    attack, later = take(mail, 2000), take(mail, 400)
    assert 0.01 < error_of_bayes(past, calm) < 0.1
    assert error_of_bayes(past + calm, attack[:400]) > 0.2
    assert error_of_bayes(attack, later) < 0.1
