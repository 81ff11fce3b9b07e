"""What spamd's requests and replies look like. A connection carries one of each."""

import os
import re
from typing import NamedTuple

from billhook.errors import BillhookError

CHECKS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "HEADERS", "PROCESS")
WITHOUT_MESSAGE = ("PING", "SKIP")
PONG = b"SPAMD/1.5 0 PONG\r\n"

OLDEST_MINOR = 2
"""Exim speaks 1.2, in which a reply has one header. Later versions allow several."""

SERVICE_ACCOUNTS = (
    "root nobody mail vmail dovecot postfix exim debian-exim amavis spamd debian-spamd "
    "spamass-milter sa-milt"
)
"""A client that is given no user names the account that it runs as, which is nobody's mailbox."""

_COMMANDS = "|".join((*CHECKS, *WITHOUT_MESSAGE, "TELL"))
_REQUEST_LINE = re.compile(rf"({_COMMANDS}) SPAMC/1\.(\d)".encode())
_LENGTH = re.compile(r"[0-9]{1,18}")
_SUBADDRESS = re.compile(r"([^+@]+)\+[^@]*(@.*)")


class Refusal(BillhookError):
    """A request that gets an error. `status` is one of sysexits.h, and `why` never quotes it."""

    def __init__(self, why: str, status: int = os.EX_PROTOCOL) -> None:
        super().__init__(why)
        self.status = status

    def reply(self) -> bytes:
        """It has no blank line, since spamc ignores the status and would take that for success."""
        return f"SPAMD/1.0 {self.status} {' '.join(str(self).split())}\r\n".encode()


class Request(NamedTuple):
    command: str
    minor_version: int
    headers: dict[str, str]
    """By their names in lower case."""

    @property
    def length(self) -> int | None:
        """None if the message lasts until the client closes its side."""
        stated = self.headers.get("content-length")
        if stated is not None and not _LENGTH.fullmatch(stated):
            raise Refusal("Content-length must be a whole number")
        return None if stated is None else int(stated)

    @property
    def is_compressed(self) -> bool:
        if self.headers.get("compress", "zlib").lower() != "zlib":
            raise Refusal("Compress must be zlib")
        return "compress" in self.headers

    @property
    def mailbox(self) -> str:
        """Empty for none. A milter leaves in the `+detail` of an address, which a login lacks.

        >>> [Request("CHECK", 5, {"user": e}).mailbox for e in ("ann+shop@example.com", "vmail")]
        ['ann@example.com', '']
        """
        user = self.headers.get("user", "")
        if parts := _SUBADDRESS.fullmatch(user):
            return parts[1] + parts[2]
        return "" if user.lower() in SERVICE_ACCOUNTS.split() else user

    def is_local(self, action: str) -> bool:
        """Whether a TELL's `set` or `remove` names our own database, and not just remote ones."""
        return "local" in self.headers.get(action, "").lower()


def read_request_line(line: bytes) -> Request:
    """A browser cannot send such a line, so it gets no further."""
    if not (found := _REQUEST_LINE.fullmatch(line)):
        raise Refusal("this port speaks spamd's protocol, and that is none of its commands")
    request = Request(found[1].decode(), int(found[2]), {})
    if request.minor_version < OLDEST_MINOR and request.command not in WITHOUT_MESSAGE:
        raise Refusal(f"the protocol's version must be 1.{OLDEST_MINOR} or later")
    return request


def read_header(line: bytes) -> tuple[str, str]:
    name, colon, value = line.decode(errors="replace").partition(":")
    if not colon:
        raise Refusal("a header must have the form 'Name: value'")
    return name.strip().lower(), value.strip()


def reply_head(headers: dict[str, str]) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"SPAMD/1.1 0 EX_OK\r\n{lines}\r\n".encode()
