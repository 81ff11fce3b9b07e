"""A message's subject, without the tags that filters and gateways put before it."""

import re

from billhook.connectors.mail.encodings import header_text
from billhook.connectors.mail.mime import Part

_VERDICTS = (
    "spam|junk|bulk|phish|phishing|virus|malware|suspicious|graymail|greymail|unchecked|disarmed"
    "|external"
)
_QUALIFIERS = (
    "suspect|suspected|possible|possibly|probable|probably|potential|likely|maybe|definitely"
    "|detected|warning|caution|high|medium|low|score|anti|norton|e-?mail|mail|message|sender"
)
_FILLER = rf"(?:[ \d.,:=/?!+-]|{_QUALIFIERS}){{0,24}}"
_TAG = re.compile(
    rf"[\[{{(<*+]{{1,9}}{_FILLER}(?:{_VERDICTS}){_FILLER}(?:\([\d./-]{{1,12}}\) ?)?"
    r"(?:[\]})>]\*{0,9}|\*{1,9}|\+{2,9})[\]})]{0,9}:? ?"
    r"|(?-i:SPAM)(?:-(?:low|med|high))?: ",
    re.IGNORECASE,
)
"""Only listed words count, so that a mailing list's tag such as [spam-research] stays."""


def subject_of(message: Part) -> str:
    return without_tags(header_text(message.header("subject"), message.first_charset()))


def without_tags(subject: str) -> str:
    """
    >>> without_tags("[SUSPECTED SPAM] *** SPAM *** [garden] Minutes")
    '[garden] Minutes'
    """
    start = 0
    while tag := _TAG.match(subject, start):
        start = tag.end()
    return subject[start:]
