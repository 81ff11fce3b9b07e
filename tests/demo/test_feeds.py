import gzip
import threading
from collections import Counter

import pytest

from billhook.connectors.files import BadFile, FileOptions
from billhook.connectors.records import Layout
from billhook.demo.feeds import MAIL, SPAMBASE, builtin_feeds, describe, file_feed, play


def feed_of(path, warnings=None):
    warn = ([] if warnings is None else warnings).append
    return file_feed(str(path), Layout(), FileOptions(), None, lambda line, _: warn(line))


def play_out(feed):
    records = []
    play([feed], records.extend, 1e9, threading.Event(), print)
    return records


def test_spambase_is_shuffled_holds_no_row_twice_and_is_played_once():
    _, spambase = builtin_feeds({})
    records = play_out(spambase)
    assert Counter(record.label for record in records) == {"ham": 2531, "spam": 1679}
    assert len({(*record.features.values(), record.label) for record in records}) == len(records)
    assert 30 < sum(record.label == "spam" for record in records[:100]) < 50
    assert "ended after 4,210 records" in describe([spambase])[SPAMBASE]["ended"]
    assert spambase.take(10) == []


def test_resumed_feeds_leave_out_what_was_played():
    resumed = builtin_feeds({MAIL: 30, SPAMBASE: 30})
    for whole, rest in zip(builtin_feeds({}), resumed, strict=True):
        assert rest.take(10) == whole.take(40)[30:]


def test_a_file_keeps_its_tenants_and_loses_only_its_bad_records(tmp_path):
    path, warnings = tmp_path / "mine.csv", []
    path.write_text("tenant,x,label\na,1,spam\na,2,\nb,3,ham\n")
    feed = feed_of(path, warnings)
    assert [record.tenant for record in play_out(feed)] == ["a", "b"]
    assert warnings == [3]
    assert "after 2 records, leaving out 1 unusable" in describe([feed])["b"]["ended"]


def test_a_file_that_breaks_off_plays_what_it_can_and_says_so(tmp_path):
    path = tmp_path / "cut.jsonl.gz"
    lines = "".join(f'{{"x": {n}, "label": "a"}}\n' for n in range(20_000))
    path.write_bytes(gzip.compress(lines.encode())[:-1000])
    feed = feed_of(path)
    assert 15_000 < len(play_out(feed)) == feed.played < 20_000
    assert feed.ended.startswith("Reading stopped")


@pytest.mark.parametrize("content", [None, "", '{"x": 1}\n'])
def test_a_file_with_nothing_to_play_is_refused_at_once(tmp_path, content):
    if content is not None:
        (tmp_path / "mine.jsonl").write_text(content)
    with pytest.raises(BadFile, match=r"mine\.jsonl"):
        feed_of(tmp_path / "mine.jsonl")
