"""Runs the marked blocks of README.md and of each page under docs/, in order, in one folder.

A mark is the line before a fenced `sh` or `python` block:

    <!-- tested -->            the block must succeed
    <!-- tested: daemon -->    its one command serves until the page ends, or until the next daemon

A line `# prints: TEXT` in a block requires TEXT in its output. Port 8000 becomes a free one,
and a block that names it while nothing serves gets a plain `billhook run` first.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.broker import free_ports
from tests.faults.oracle import until
from tests.programs import ROOT, environment, get_json, needs, started

BLOCK = re.compile(r"^<!-- tested(: daemon)? -->\n```(sh|python)\n(.*?)^```", re.M | re.S)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PRELUDE = """
set -euo pipefail
curl() { command curl --fail-with-body --silent --show-error --noproxy '*' "$@"; }
billhook() {
    case $1 in
        run | demo) exec "$PYTHON" -m billhook "$@" --port "$PORT" ;;
        evaluate | backup | restore) "$PYTHON" -m billhook "$@" ;;
        *) "$PYTHON" -m billhook "$@" --url "http://127.0.0.1:$PORT" ;;
    esac
}
"""


def is_settled(url):
    """A reader takes longer over the next command than the daemon takes to learn."""
    status = get_json(f"{url}/v1/status")
    return status and not status["problems"] and not status["backlog"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "<!-- tested" in page.read_text()], ids=lambda p: p.name
)
def test_the_documented_commands_work(page, tmp_path):
    needs("curl")
    blocks = BLOCK.findall(page.read_text())
    assert len(blocks) == page.read_text().count("<!-- tested"), "a mark has no block after it"
    first_call = next((at for at, block in enumerate(blocks) if ":8000" in block[2]), None)
    if first_call is not None and not any(block[0] for block in blocks[: first_call + 1]):
        blocks.insert(first_call, (": daemon", "sh", "billhook run"))
    [port], log, serving = free_ports(1), tmp_path / "daemon.log", False
    variables = environment(PYTHON=sys.executable, PORT=str(port), TMPDIR=str(tmp_path))
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables["PATH"]])
    options = {"cwd": tmp_path, "env": variables, "stdin": subprocess.DEVNULL}
    with ExitStack() as daemon:
        for is_daemon, language, written in blocks:
            code = written.replace(":8000", f":{port}")
            shell = ["bash", "-c", PRELUDE + code]
            command = shell if language == "sh" else [sys.executable, "-c", code]
            if is_daemon:
                daemon.close()
                serving = daemon.enter_context(started(command, log, **options))
            else:
                done = subprocess.run(command, capture_output=True, text=True, **options)
                assert done.returncode == 0, written + done.stdout + done.stderr
                for wanted in re.findall(r"# prints: (.+)", code):
                    assert wanted in done.stdout, written
            if serving:
                until(lambda: is_settled(f"http://127.0.0.1:{port}"), 180, log.read_text)
