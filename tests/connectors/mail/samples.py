"""Small raw messages, and the ways in which mail is stored."""

import re


def message(subject="Hello", body="See you at noon", day=1, headers=""):
    head = f"From: ann@example.com\nSubject: {subject}\nDate: {day} Mar 2024 10:00 +0100\n{headers}"
    return head.encode() + b"\n" + (body if isinstance(body, bytes) else body.encode()) + b"\n"


def multipart(kind, *parts):
    body = "".join(f"--cut\n{part}\n" for part in parts) + "--cut--"
    return message(body=body, headers=f"Content-Type: multipart/{kind}; boundary=cut\n")


def mbox(*messages, escape=rb"^(>*From )"):
    escaped = (re.sub(escape, rb">\1", each, flags=re.MULTILINE) for each in messages)
    return b"".join(b"From a@example.com Fri Mar  1 10:00:00 2024\n%s\n" % each for each in escaped)


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def wrapper(original, head, note="See attached.", holder="message/rfc822", extra="", cut="outer"):
    """A message with `original` attached. `extra` is one more part."""
    parts = [f"\n{note}", *filter(None, [extra]), f"Content-Type: {holder}\n\n"]
    start = "".join(f"\n--{cut}\n{part}" for part in parts)
    kind = f"Content-Type: multipart/mixed; boundary={cut}"
    return f"{head}\n{kind}\n{start}".encode() + original + f"\n--{cut}--\n".encode()
