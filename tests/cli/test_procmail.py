"""The manual's procmail recipe, run by procmail."""

import re
import subprocess
import sys

import pytest

from tests.connectors.mail.samples import mbox, message, write
from tests.programs import ROOT, needs
from tests.registry import serving

TOKEN = "s" * 32
SENT = message(headers="X-Billhook: spam; forged\n")


def deliver(home, label):
    """Return procmail's status, and the messages in each folder. With no label, no answer comes."""

    def answer(request, body):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {}
        return label and (200, {"label": label, "probabilities": {"ham": 0.5, "spam": 0.5}}, {})

    [recipe] = re.findall(r"```procmail\n(.*?)```", (ROOT / "docs/mail.md").read_text(), re.DOTALL)
    program = "billhook/.venv/bin/billhook"
    script = f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m billhook "$@"\n'
    with serving(answer) as url:
        assert "http://127.0.0.1:8000" in recipe
        rules = recipe.replace("http://127.0.0.1:8000", url)
        files = {"rules": rules, program: script, ".billhook-token": f"{TOKEN}\n"}
        write(home, {name: text.encode() for name, text in files.items()})
        (home / program).chmod(0o700)
        places = [f"HOME={home}", f"MAILDIR={home}", f"DEFAULT={home}/Inbox/"]
        command = [needs("procmail"), "-m", *places, str(home / "rules")]
        status = subprocess.run(command, input=mbox(SENT), timeout=60).returncode
    return status, {path.parts[-3]: path.read_bytes() for path in home.glob("*/new/*")}


@pytest.mark.parametrize(("label", "folder"), [("ham", "Inbox"), ("spam", "Junk")])
def test_mail_is_filed_by_the_daemons_verdict(tmp_path, label, folder):
    judged = f"X-Billhook: {label}; spam-probability=0.5000\n".encode() + message() + b"\n"
    assert deliver(tmp_path, label) == (0, {folder: judged})


def test_mail_waits_while_the_daemon_does_not_answer(tmp_path):
    assert deliver(tmp_path, None) == (75, {})
