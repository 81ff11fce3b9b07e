"""Tries a model's work in a copy of the process, where it can fail or die and harm nothing."""

import os
import select
import signal
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from billhook.connectors.worker import explain
from billhook.errors import BillhookError

TRIAL_S = 120.0
SUSPECT_S = 600.0
"""How long after a failure a tenant's work is tried first."""
MAX_FAILURES = 3
"""A model that fails this many times in a row is at fault itself, and not its records."""

_PASSED = b"\0"


class ModelFailed(BillhookError):
    """A model raised, and may be half changed. Its shard has to be restored."""


class Suspects:
    """The tenants whose models have failed lately. It outlives a shard's restoring."""

    def __init__(self) -> None:
        self.in_a_row = Counter[str]()
        self._until: dict[str, float] = {}

    def __contains__(self, name: str) -> bool:
        return time.monotonic() < self._until.get(name, 0)

    def add(self, name: str) -> None:
        self.in_a_row[name] += 1
        self._until[name] = time.monotonic() + SUSPECT_S


def trial(work: Callable[[], object]) -> str:
    """Return why `work` fails, or nothing. It must take no lock and use no connection."""
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # Of forking beside other threads.
        child = os.fork()
    if not child:
        try:
            # A child that outlived its daemon would keep the port and the folder's lock.
            os.closerange(3, writer)
            os.closerange(writer + 1, os.sysconf("SC_OPEN_MAX"))
            with suppress(OSError):  # If memory runs out, Linux is to choose this process.
                Path("/proc/self/oom_score_adj").write_text("1000")
            work()
            os.write(writer, _PASSED)
        except Exception as error:
            os.write(writer, explain(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        said = pipe.read(4096) if poll.poll(1000 * TRIAL_S) else b"it did not finish"
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return "" if said == _PASSED else said.decode(errors="replace") or "it killed the process"
