import gzip
import json

import pytest

from billhook.cli import main
from billhook.connectors.files import BadFile, FileOptions, read_records
from billhook.connectors.mail.features import read_mail
from billhook.connectors.records import Layout
from tests.cli.test_send import post
from tests.connectors.mail.samples import mbox, message, wrapper, write

QUOTING = message(body="Hi\n\nFrom here on\nNote: this\n>From there\n\n")
ONE = message()


def labels(path, **options):
    return [record.label for record in read_records(path, Layout(), FileOptions(**options))]


@pytest.mark.parametrize(
    "files",
    [
        {"box": mbox(QUOTING, QUOTING)},
        {"box": mbox(QUOTING, QUOTING, escape=rb"^(From )")},
        {"box": mbox(QUOTING, QUOTING, escape=rb"^(never)")},
        {"box": gzip.compress(mbox(QUOTING, QUOTING).replace(b"\n", b"\r\n"))},
        {"box/cur/1:2,S": QUOTING, "box/new/2": QUOTING, "box/tmp/3": ONE, "box/.Junk/cur/4": ONE},
        {
            "box/1.txt": mbox(QUOTING),
            "box/2.eml": b"\xef\xbb\xbf" + QUOTING.replace(b"\n", b"\r\n"),
        },
        {"box/2024/March": mbox(QUOTING, QUOTING), "box/2024/March.msf": b"// index"},
    ],
)
def test_a_message_has_the_same_features_and_id_however_it_is_stored(tmp_path, files):
    found = read_records(write(tmp_path, files) / "box", Layout(), FileOptions(label_as="ham"))
    expected = read_mail(QUOTING, is_report=False)
    assert [(record.features, record.id) for record in found] == [expected] * 2


def test_a_stored_report_is_read_as_the_message_that_it_wraps(tmp_path):
    write(tmp_path, {"spam/1.eml": wrapper(ONE, "From: bo@example.org\nSubject: Fwd: Hello")})
    [record] = read_records(tmp_path / "spam", Layout())
    assert (record.features, record.id) == read_mail(ONE, is_report=False)


def test_names_of_folders_and_mailboxes_are_labels(tmp_path):
    files = {"a/easy_ham/1": ONE, "a/Junk.mbox": mbox(ONE), "a/spam-2/old/Not spam.eml": ONE}
    write(tmp_path, files | {"b/bills/2024/1": ONE, "b/travel.mbox": mbox(ONE)})
    assert labels(tmp_path / "a") == ["spam", "ham", "spam"]
    assert labels(tmp_path / "a/Junk.mbox") == ["spam"]
    assert labels(tmp_path / "b") == ["bills", "travel"]


@pytest.mark.parametrize(
    ("files", "label", "complaint"),
    [
        ({"box/1": ONE}, "", "no folder's name"),
        ({"box/Junk/1": ONE, "box/Sent/1": ONE}, "", "'Sent' says neither"),
        ({"box/1": ONE, "box/Junk/1": ONE}, "ham", "Junk looks like spam"),
        ({"box": b"a,b\n1,2\n"}, "ham", "is a mail message"),
        ({"box": gzip.compress(mbox(ONE))[:-9]}, "ham", "cannot read"),
    ],
)
def test_a_doubtful_label_or_a_bad_mailbox_stops_reading(tmp_path, files, label, complaint):
    with pytest.raises(BadFile, match=complaint):
        labels(write(tmp_path, files) / "box", label_as=label)


def test_send_merges_mailboxes_by_arrival_and_counts_index_files(tmp_path, capsys):
    late = message("4", day=1, headers="Received: from a.example; 4 Mar 2024 10:00 +0100\n")
    files = {"in/a": message("3", day=3), "in/b": message("1", day=1), "in/index": b"\0\1"}
    write(tmp_path, files | {"in/Junk": mbox(late, message("2", day=2))})
    status, sent = post("--ham", f"{tmp_path}/in", "--spam", f"{tmp_path}/in/Junk", "--tenant-as=t")
    assert [each["subject"] + each["label"] for each in sent] == ["1ham", "2spam", "3ham", "4spam"]
    assert (status, {each["tenant"] for each in sent}) == (0, {"t"})
    assert "1 skipped" in capsys.readouterr().out


def test_evaluate_takes_a_ham_and_a_spam_mailbox(tmp_path, capsys):
    ham, spam = message("Lunch", "noon at the cafe"), message("Prize", "cheap pills")
    write(tmp_path, {"a": mbox(*[ham] * 150), "b": mbox(*[spam] * 150)})
    mailboxes = ["--ham", f"{tmp_path}/a", "--spam", f"{tmp_path}/b"]
    assert main(["evaluate", *mailboxes, "--shuffle", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["records"], result["error"]) == (300, 0)
    assert main(["evaluate", "data.csv", *mailboxes]) == main(["evaluate"]) == 2
