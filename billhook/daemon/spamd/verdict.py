"""The daemon's answer in SpamAssassin's terms: a score, a test's name, headers and a report."""

import math
import re
from importlib.metadata import version
from typing import NamedTuple

from billhook.connectors.mail.headers import with_headers
from billhook.core.data.labels import label_key
from billhook.daemon.ingest.predictions import Answer
from billhook.daemon.spamd.protocol import Request, reply_head
from billhook.daemon.tenants.teaching import SPAM_LABEL

THRESHOLD = 5.0
"""SpamAssassin's default, which people's rules assume."""
HIGHEST_GOOD_SCORE = 4.9
LEAST_PROBABILITY = 1e-9
"""It keeps scores between -20.7 and 20.7."""

_VERSION = version("billhook")
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n")


class Verdict(NamedTuple):
    outcome: str
    """It is "spam", "ham" or "unsure"."""
    score: float
    remark: str
    id: str | None

    @property
    def is_spam(self) -> bool:
        return self.outcome == "spam"

    @property
    def test(self) -> str:
        return f"BILLHOOK_{self.outcome.upper()}"


def verdict_of(answer: Answer, record_id: str | None = None) -> Verdict:
    """The label decides. The score is the log-odds of spam, kept on its side of the threshold.

    >>> [verdict_of({"label": e, "probabilities": {"spam": 0.9}})[:2] for e in ("ham", "spam")]
    [('ham', 2.2), ('spam', 5.0)]
    """
    chances = {label_key(name): chance for name, chance in answer["probabilities"].items()}
    if answer["label"] is None:
        return Verdict("unsure", 0.0, answer["reason"], record_id)
    if SPAM_LABEL not in chances:
        return Verdict("unsure", 0.0, f"the model has no class {SPAM_LABEL!r}", record_id)
    chance = chances[SPAM_LABEL]
    odds = max(chance, LEAST_PROBABILITY) / max(1 - chance, LEAST_PROBABILITY)
    score, remark = round(math.log(odds), 1), f"the probability of spam is {chance:.4f}"
    if label_key(answer["label"]) == SPAM_LABEL:
        return Verdict("spam", max(score, THRESHOLD), remark, record_id)
    return Verdict("ham", min(score, HIGHEST_GOOD_SCORE), remark, record_id)


def reply_to(request: Request, message: bytes, verdict: Verdict) -> tuple[bytes, bytes]:
    """Return the head and the body of the reply to one of the commands that check."""
    # spamc knows only True, although spamd itself says Yes to REPORT_IFSPAM.
    spam = {"Spam": f"{verdict.is_spam} ; {verdict.score:z.1f} / {THRESHOLD}"}
    if request.command == "CHECK":
        return reply_head(spam), b""
    body = _body(request.command, message, verdict)
    length = {"Content-length": str(len(body))}
    if request.minor_version >= 3:
        return reply_head(length | spam), body
    return reply_head(length if request.command in ("HEADERS", "PROCESS") else spam), body


def _body(command: str, message: bytes, verdict: Verdict) -> bytes:
    if command == "SYMBOLS":
        return verdict.test.encode()
    if command in ("REPORT", "REPORT_IFSPAM"):
        report = f"{verdict.score:z.1f} {verdict.test}: {verdict.remark}\n"
        return report.encode() if verdict.is_spam or command == "REPORT" else b""
    # After HEADERS, spamc itself adds whatever follows the first such line.
    if command == "HEADERS" and (blank := _BLANK_LINE.search(message)):
        message = message[: blank.end()]
    return with_headers(message, _headers(verdict), removed=["X-Spam-*"])


def _headers(verdict: Verdict) -> dict[str, str]:
    """As in SpamAssassin, good mail has no flag at all: spamass-milter takes any for a yes."""
    status = (
        f"{'Yes' if verdict.is_spam else 'No'}, score={verdict.score:z.1f} required={THRESHOLD} "
        f"tests={verdict.test}" + (f"\nid={verdict.id}" if verdict.id else "")
    )
    return {
        "X-Spam-Checker-Version": f"billhook {_VERSION}",
        **({"X-Spam-Flag": "YES"} if verdict.is_spam else {}),
        "X-Spam-Level": "*" * int(verdict.score),
        "X-Spam-Status": status,
    }
