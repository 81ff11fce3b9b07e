"""The marks that mail stores put on a message that is deleted, but not yet taken out.

A message that was moved to Junk stays behind in the Inbox with such a mark. A sender can write
these headers too, so each is believed only where a store would have put it.
"""

import re
from itertools import takewhile
from pathlib import Path

_MAILDIR_TRASHED = re.compile(r"[:;!]2,[A-Z]*T[A-Za-z]*$")
"""Where a colon cannot be in a name, it is a semicolon or an exclamation mark."""
_MH_REMOVED = re.compile(r"[,#]\d+")

_THUNDERBIRD = {"x-mozilla-status": 0x0008, "x-mozilla-status2": 0x0020_0000}
"""Its bits for expunged, and for deleted on an IMAP server."""
_EVOLUTION_DELETED = 0x0002
_HEX_FLAGS = re.compile(r"\s*(?:[0-9a-f]{8}-)?([0-9a-f]{4,8})\b", re.IGNORECASE)
"""Evolution writes the message's number first."""


def is_deleted_file(path: Path) -> bool:
    """
    >>> [is_deleted_file(Path(name)) for name in ("17.M2.host:2,ST", "17.M2.HOST:2,S", ",12")]
    [True, False, True]
    """
    return bool(_MAILDIR_TRASHED.search(path.name) or _MH_REMOVED.fullmatch(path.name))


def is_deleted_in_mbox(headers: dict[str, list[str]]) -> bool:
    # Thunderbird writes its own first, and leaves those that came with the message.
    on_top = set(takewhile(lambda name: name != "received", headers))
    if marks := on_top & _THUNDERBIRD.keys():
        return any(_flags(headers[name][0]) & _THUNDERBIRD[name] for name in marks)
    if "x-evolution" in headers:
        return bool(_flags(headers["x-evolution"][-1]) & _EVOLUTION_DELETED)
    # Dovecot, mutt and Alpine write theirs last.
    return bool(re.fullmatch(r"\s*[A-Z]*D[A-Z]*\s*", headers.get("x-status", [""])[-1][:20]))


def is_folder_data(headers: dict[str, list[str]]) -> bool:
    """Whether this is the pretended message in which an IMAP server keeps an mbox's counters."""
    return "x-imap" in headers and "received" not in headers


def _flags(value: str) -> int:
    return int(found[1], 16) if (found := _HEX_FLAGS.match(value)) else 0
