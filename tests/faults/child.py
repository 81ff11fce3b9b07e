"""What runs inside a daemon's process: the real command, with faults planted around it.

The fork server imports this module once, so that each start costs a fork and not the imports.
"""

import gc
import os
import pkgutil
import resource
import signal
import sys
import time
from dataclasses import replace
from itertools import count

import billhook.daemon.http.app
import billhook.daemon.http.server  # noqa: F401
from billhook.cli import main
from billhook.core.warmup import compile_kernels


def wrap(target, around):
    """Replace "module:Class.method" or "module:function" with `around(call)`."""
    module, _, path = target.partition(":")
    *owner_path, name = path.split(".")
    owner = pkgutil.resolve_name(":".join([f"billhook.{module}", *owner_path]))
    original = getattr(owner, name)
    setattr(owner, name, lambda *a, **k: around(lambda: original(*a, **k)))


def signal_at(target, when="before", nth=1, number=signal.SIGKILL):
    """Signal this process just before or after the nth call of `target`."""
    calls = count(1)

    def around(call):
        due = next(calls) == nth
        if due and when == "before":
            os.kill(os.getpid(), number)
        result = call()
        if due and when == "after":
            os.kill(os.getpid(), number)
        return result

    wrap(target, around)


def die_on(target, word):
    """Be killed, as for want of memory, in any call of `target` whose arguments show `word`."""
    module, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(f"billhook.{module}")
    original = getattr(owner, name)

    def call(*arguments, **options):
        if word in repr(arguments):
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments, **options)

    setattr(owner, name, call)


def hurry_clients(seconds):
    from billhook.daemon.http import bodies, uvicorn_internals

    bodies.STALL_S = uvicorn_internals.STALL_S = seconds


def delay(target, seconds):
    wrap(target, lambda call: time.sleep(seconds) or call())


def keep_the_log():
    wrap("connectors.state.kafka.claim:KafkaClaim.trim", lambda call: None)


def resume_one_message_early():
    def around(call):
        share = call()
        early = {at: to._replace(offset=to.offset - 1) for at, to in share.positions.items()}
        return share._replace(positions=early)

    wrap("connectors.state.sqlite:SqliteState.share", around)


def resume_one_entry_early():
    def around(call):
        checkpoint = call()
        return replace(checkpoint, position=max(0, checkpoint.position - 1))

    wrap("daemon.shards.learner:restore", around)


def limit_file_size(size):
    """Writes past `size` fail, as on a full disk, until the limit is lifted from outside."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def run(arguments, log_path, faults):
    log = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for name, *details in faults:
        globals()[name](*details)
    sys.exit(main(arguments))


compile_kernels()
gc.freeze()
