"""Public mail as records, each with an id and the message that other filters are given."""

import gzip
import re
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from random import Random

import orjson

from billhook.connectors.files.mailboxes import folder_label
from billhook.connectors.mail.features import mail_features
from billhook.connectors.records import DEFAULT_TENANT, Record

# The corpus's groups were collected in different mailboxes and months, and these headers say which.
LEAKS = re.compile(
    rb"^(?:From |(?:Received|(?:X-)?Delivered-To|[\w-]*Date|X-OriginalArrivalTime|(?:X-)?Status"
    rb"|X-Keywords|X-UID\w*|X-Sieve|X-Authentication-Warning|X-Spam[\w-]*|X-MailScanner[\w-]*"
    rb"|X-Virus[\w-]*):).*\n(?:[ \t].*\n)*",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Corpus:
    name: str
    records: list[Record]
    raw: list[bytes]
    """A record's id is its place here."""

    def for_seed(self, seed: int) -> Corpus:
        """Shuffle SpamAssassin's corpus, whose order gives its labels away."""
        if "spamassassin" not in self.name:
            return self
        return replace(self, records=Random(seed).sample(self.records, len(self.records)))


def corpora(data: Path) -> list[Corpus]:
    texts = [path for path in sorted(data.glob("text/*.jsonl.gz")) if "sms" not in path.name]
    return [*map(_from_text, texts), _from_archive(data / "mail" / "spamassassin.tar.xz")]


def _corpus(name, features, labels, raw) -> Corpus:
    pairs = enumerate(zip(features, labels, strict=True))
    return Corpus(name, [Record(DEFAULT_TENANT, x, y, str(n), 1.0) for n, (x, y) in pairs], raw)


def _from_text(path) -> Corpus:
    features = list(map(orjson.loads, gzip.decompress(path.read_bytes()).splitlines()))
    labels = [each.pop("label") for each in features]
    return _corpus(path.name.split(".")[0], features, labels, list(map(_as_message, features)))


def _as_message(fields) -> bytes:
    headers = "".join(
        f"{name.title()}: {' '.join(fields[name].split())}\n"
        for name in ("from", "subject")
        if fields.get(name)
    )
    message = f"{headers}Content-Type: text/plain; charset=utf-8\n\n{fields['text']}\n"
    return message.encode(errors="replace")


def _from_archive(path) -> Corpus:
    with tarfile.open(path) as archive:
        found = {
            PurePath(each.name): _without_leaks(archive.extractfile(each).read())
            for each in archive
            if each.isfile() and PurePath(each.name).name[0].isdigit()
        }
    paths, raw = sorted(found), [found[each] for each in sorted(found)]
    labels = [folder_label(each.parent.name) for each in paths]
    return _corpus("spamassassin, raw", map(mail_features, raw), labels, raw)


def _without_leaks(raw: bytes) -> bytes:
    head, _, body = raw.partition(b"\n\n")
    return LEAKS.sub(b"", head + b"\n") + b"\n" + body
