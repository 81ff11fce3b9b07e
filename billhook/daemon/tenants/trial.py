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
"""Of CPU time."""
PULSE_S = 0.05
"""The copy sends a pulse each time that it has used this much CPU time."""
BLOCKED_S = 5.0
"""A copy that sends none for this long is waiting for a lock."""
TRIES = 5

_PASSED, _PULSE = b"\0", bytes([signal.SIGPROF])
_UNFINISHED = b"it did not finish"


class ModelFailed(BillhookError):
    """A model raised, and may be half changed. Its shard has to be restored."""


def trial(work: Callable[[], object]) -> str:
    """Return why `work` fails, or nothing. It must take no lock and use no connection.

    Libraries have locks of their own, and one that another thread held at the fork is never
    released in the copy. That is no fault of the work's, so it gets a fresh copy.
    """
    for _ in range(TRIES):
        if (said := _try_once(work)) is not None:
            break
    else:
        said = _UNFINISHED
    return "" if said == _PASSED else said.decode(errors="replace") or "it killed the process"


def _try_once(work: Callable[[], object]) -> bytes | None:
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # Of forking beside other threads.
        child = os.fork()
    if not child:
        try:
            _prepare_copy(writer)
            work()
            os.write(writer, _PASSED)
        except Exception as error:
            os.write(writer, explain(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    try:
        return _listen(reader)
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _prepare_copy(writer: int) -> None:
    # A child that outlived its daemon would keep the port and the folder's lock.
    os.closerange(3, writer)
    os.closerange(writer + 1, os.sysconf("SC_OPEN_MAX"))
    with suppress(OSError):  # If memory runs out, Linux is to choose this process.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Python writes a signal's number to this descriptor at once, even during a kernel.
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGPROF, lambda *_: None)
    signal.setitimer(signal.ITIMER_PROF, PULSE_S, PULSE_S)


def _listen(reader: int) -> bytes | None:
    """Return what the copy says, which is nothing if it dies, or None if it is blocked."""
    poll, pulses = select.poll(), 0
    poll.register(reader, select.POLLIN)
    while pulses * PULSE_S < TRIAL_S:
        if not poll.poll(1000 * BLOCKED_S):
            return None
        heard = os.read(reader, 4096)
        if (said := heard.strip(_PULSE)) or not heard:
            return said
        pulses += len(heard)
    return _UNFINISHED
