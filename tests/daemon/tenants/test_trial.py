"""Work that is tried in a copy of the process."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from billhook.daemon.tenants import trial as trial_module
from billhook.daemon.tenants.trial import trial


def on_a_trainer(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(trial, work).result()


def spin(cpu_s):
    until = time.process_time() + cpu_s
    while time.process_time() < until:
        pass


def test_a_lock_that_another_thread_held_at_the_fork_is_not_held_against_the_work(monkeypatch):
    monkeypatch.setattr(trial_module, "BLOCKED_S", 0.5)
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(0.4, lock.release).start()
    assert on_a_trainer(lock.acquire) == ""


@pytest.mark.parametrize(
    ("work", "why"),
    [
        (lambda: spin(0.15), ""),
        (lambda: spin(60), "it did not finish"),
        (lambda: spin(0.15) or os._exit(1), "it killed the process"),
        (lambda: spin(0.15) or 1 / 0, "unexpected ZeroDivisionError"),
    ],
)
def test_the_outcome_of_slow_work_is_told(work, why, monkeypatch):
    monkeypatch.setattr(trial_module, "TRIAL_S", 0.5)
    assert on_a_trainer(work).partition(" at ")[0] == why
