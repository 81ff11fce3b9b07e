"""Tries a model's work in a copy of the process, where it can fail or die and harm nothing."""

import os
import select
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from billhook.connectors.worker import explain
from billhook.errors import BillhookError

TRIAL_S = 120.0

_PASSED = b"\0"


class ModelFailed(BillhookError):
    """A model raised, and may be half changed. Its shard has to be restored."""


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
