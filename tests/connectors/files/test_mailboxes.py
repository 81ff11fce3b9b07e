import bz2
import gzip
import json
import lzma

import lz4.block
import lz4.frame
import pyarrow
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
        {"box": mbox(QUOTING, QUOTING).replace(b"\n", b"\r")},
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


def dovecot_lz4(data):
    blocks = [
        lz4.block.compress(data[at : at + 2**16], store_size=False)
        for at in range(0, len(data), 2**16)
    ]
    framed = b"".join(len(block).to_bytes(4) + block for block in blocks)
    return bytes.fromhex("446f7665636f742d4c5a340d2a9bc500010000") + framed


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "lz4": lz4.frame.compress,
    "LZ4": dovecot_lz4,
}
LONG = message(body="".join(f"line {n}\n" for n in range(20_000)))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_mail_is_read(tmp_path, suffix):
    compress = COMPRESSORS[suffix]
    files = {"a/cur/1:2,S": compress(LONG), f"b.mbox.{suffix}": compress(mbox(LONG, ONE))}
    found = read_records(write(tmp_path, files), Layout())
    long, one = (read_mail(raw, is_report=False).id for raw in (LONG, ONE))
    assert [(each.label, each.id) for each in found] == [("a", long), ("b", long), ("b", one)]


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:15] + b"\xff" * 99])
def test_a_damaged_compressed_message_is_named(tmp_path, suffix, damage):
    write(tmp_path, {"cur/broken": damage(COMPRESSORS[suffix](LONG))})
    with pytest.raises(BadFile, match="cur/broken"):
        labels(tmp_path, label_as="ham")


def marked(*headers):
    return mbox(*(f"{header}\n".encode() + ONE for header in headers))


@pytest.mark.parametrize(
    "files",
    [
        {"Inbox": marked("X-Mozilla-Status: 0009", "X-Mozilla-Status: 0001")},
        {"Inbox": marked("X-Mozilla-Status2: 00200000", "X-Mozilla-Status2: 00010000")},
        {"Inbox": marked("Status: RO\nX-Status: AD", "Status: RO\nX-Status: AF")},
        {"Inbox": marked("X-Evolution: 00000001-0012", "X-Evolution: 00000002-0010")},
        {"Inbox": marked("X-IMAP: 1709283600 0000000002", "X-IMAPbase: 1709283600 2")},
        {"cur/1.HOST:2,ST": ONE, "cur/2.HOST:2,S": ONE},
        {"cur/1.host,S=9:2,Tab": ONE, "cur/2.host:2,DFt": ONE},
        {"cur/1.host!2,T": ONE, "new/2.HOST": ONE},
        {",1": ONE, "2": ONE},
    ],
)
def test_a_deleted_message_is_skipped_and_counted(tmp_path, capsys, files):
    status, sent = post("--ham", str(write(tmp_path, files)))
    assert (status, len(sent)) == (0, 1)
    assert "1 skipped as deleted" in capsys.readouterr().out


@pytest.mark.parametrize(
    "files",
    [
        {"cur/1:2,S": b"X-Status: D\nX-Mozilla-Status: 0008\n" + ONE},
        {"box": marked("X-Mozilla-Status: 0001\nX-Mozilla-Status: 0008\nX-Status: D")},
        {"box": marked("Received: from a.example\nX-Mozilla-Status: 0008\nX-IMAP: 1 2")},
        {"box": marked("X-Status: DELIVERED by a gateway")},
        {"box": mbox(message(body="X-Status: D"))},
    ],
)
def test_a_mark_that_the_store_did_not_write_deletes_nothing(tmp_path, files):
    assert labels(write(tmp_path, files), label_as="spam") == ["spam"]


def test_a_mailbox_of_deleted_mail_is_empty_and_not_an_error(tmp_path):
    assert labels(write(tmp_path, {"box": marked("X-Status: D")}), label_as="ham") == []


def test_a_stores_own_files_that_quote_headers_are_not_mail(tmp_path):
    files = {"cur/1": ONE, "dovecot.index.cache": b"\1\1\0\0\n" + ONE, "2.emlx": b"85  \n" + ONE}
    assert labels(write(tmp_path, files), label_as="ham") == ["ham"]


def test_a_lone_cr_in_a_body_starts_no_message(tmp_path):
    write(tmp_path, {"box": mbox(message(body=b"Hi\r" + mbox(ONE).replace(b"\n", b"\r")))})
    assert labels(tmp_path, label_as="ham") == ["ham"]
