"""Compare billhook with bogofilter on raw mail, and write the table in docs/mail.md.

    sudo apt-get install bogofilter
    python -m benchmarks.bogofilter FOLDER

FOLDER holds the Apache SpamAssassin public corpus, unpacked, a folder for each group.
"""

import argparse
import random
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tables import write_table
from billhook.connectors.files.mailboxes import arrival_time, folder_label
from billhook.connectors.mail.features import mail_features
from billhook.connectors.mail.mime import top_headers
from billhook.core.classifier import Classifier
from billhook.evaluation.protocol import WARM_UP

DOC = Path(__file__).parent.parent / "docs" / "mail.md"

# The groups were collected in different mailboxes and months, and these headers say which.
LEAKS = re.compile(
    rb"^(?:From |(?:Received|(?:X-)?Delivered-To|[\w-]*Date|X-OriginalArrivalTime|(?:X-)?Status"
    rb"|X-Keywords|X-UID\w*|X-Sieve|X-Authentication-Warning|X-Spam[\w-]*|X-MailScanner[\w-]*"
    rb"|X-Virus[\w-]*):).*\n(?:[ \t].*\n)*",
    re.IGNORECASE | re.MULTILINE,
)


def without_leaks(raw: bytes) -> bytes:
    head, _, body = raw.partition(b"\n\n")
    return LEAKS.sub(b"", head + b"\n") + b"\n" + body


def billhook_says_spam(stream: list[tuple[bytes, bool]]) -> np.ndarray:
    model, verdicts = Classifier(), []
    for raw, is_spam in stream:
        features = mail_features(raw)
        verdicts.append(model.predict_one(features) == "spam")
        model.learn_one(features, "spam" if is_spam else "ham")
    return np.array(verdicts)


def bogofilter_scores(stream: list[tuple[bytes, bool]]) -> np.ndarray:
    scores = []
    with TemporaryDirectory() as folder:

        def run(flag: str, raw: bytes) -> bytes:
            command = ["bogofilter", "-C", "-d", folder, "--db-transaction=no", flag]
            done = subprocess.run(command, input=raw, capture_output=True)
            if done.returncode not in (0, 1, 2):
                raise SystemExit(f"bogofilter failed: {done.stderr.decode()}")
            return done.stdout

        for raw, is_spam in stream:
            scores.append(float(run("-TT", raw)) if scores else 0.5)  # It has no word list yet.
            run("-s" if is_spam else "-n", raw)
    return np.array(scores)


def rows_for(order: str, stream: list[tuple[bytes, bool]]) -> list[list[object]]:
    truth = np.array([is_spam for _, is_spam in stream])[WARM_UP:]
    scores = bogofilter_scores(stream)[WARM_UP:]
    best = min(np.unique(scores), key=lambda cutoff: np.sum((scores >= cutoff) != truth))
    verdicts = {
        "billhook": billhook_says_spam(stream)[WARM_UP:],
        f"bogofilter, best cutoff in hindsight ({best:.6f})": scores >= best,
        "bogofilter, cutoff 0.5": scores > 0.5,
        "bogofilter, its default cutoff (0.99)": scores >= 0.99,
    }
    return [
        [order, name, np.sum(said != truth), np.sum(said & ~truth), np.sum(~said & truth)]
        for name, said in verdicts.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not shutil.which("bogofilter"):
        raise SystemExit("bogofilter is not installed: sudo apt-get install bogofilter")
    paths = sorted(folder.glob("*/[0-9]*"))
    mail = [(path.read_bytes(), folder_label(path.parent.name) == "spam") for path in paths]
    if not mail:
        raise SystemExit(f"{folder} holds no folders of messages")
    orders = {
        "shuffled": random.Random(0).sample(mail, len(mail)),
        "by date": sorted(mail, key=lambda each: arrival_time(top_headers(each[0]))),
    }
    rows = []
    for order, stream in orders.items():
        rows += rows_for(order, [(without_leaks(raw), is_spam) for raw, is_spam in stream])
    header = ["Order", "Filter", "Errors", "Good mail lost", "Spam missed"]
    write_table(DOC, "bogofilter", header, rows)


if __name__ == "__main__":
    main()
