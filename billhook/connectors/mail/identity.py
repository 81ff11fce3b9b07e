"""The id by which a raw message is known: a hash of what its sender wrote.

Delivery and storage add headers under names that nobody can list, so only listed ones are hashed.
Ids are stored, and a change to what is hashed would make every message new again.
"""

from hashlib import sha256

from billhook.connectors.mail.mime import Part, unfolded
from billhook.connectors.mail.subject import subject_of

CONTENT_ID_PREFIX = "mail:"
ID_BYTES = 16

HASHED = (
    "from to cc reply-to sender organization date message-id in-reply-to references list-id "
    "list-unsubscribe errors-to precedence x-mailer user-agent x-priority x-msmail-priority "
    "x-mimeole importance mime-version content-type content-transfer-encoding content-disposition"
)
"""With the subject, every header that gives a feature, except Received and Return-Path."""


def content_id(message: Part) -> str:
    lines = [subject_of(message)] + [
        f"{name}:{unfolded(value)}"
        for name in HASHED.split()
        for value in message.headers.get(name, ())
    ]
    # No line holds a newline and only the first can be empty, so no two messages are spelled alike.
    digest = sha256("\n".join([*lines, "", ""]).encode(errors="surrogateescape"))
    digest.update(bytes(message.body).rstrip())
    return CONTENT_ID_PREFIX + digest.digest()[:ID_BYTES].hex()
