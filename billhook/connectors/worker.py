"""A thread that starts its job afresh after any failure, and says what went wrong."""

import logging
import threading
import traceback
from collections.abc import Callable

from kafka.errors import KafkaError

from billhook.errors import BillhookError

RETRY_S = (0.2, 5.0)
"""The first and the longest wait before another try."""

log = logging.getLogger("billhook")


class Worker:
    """Calls `session` again and again until stopped. A crash and a retry share one path."""

    def __init__(self, name: str, session: Callable[[], None]) -> None:
        self.name = name
        self.stopping = threading.Event()
        self.problem: str | None = f"{name}: starting"
        self._session = session
        self.failed = False
        self._retry_s = RETRY_S[0]
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout_s: float = 0) -> bool:
        """Ask the session to end, and return whether it did so in time."""
        self.stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def report(self, trouble: str | None) -> None:
        """Set or clear the problem. Only a change is logged."""
        problem = trouble and f"{self.name}: {trouble}"
        if problem and problem != self.problem:
            log.warning("%s", problem)
        elif self.failed and not problem:
            log.info("%s: working again", self.name)
        self.problem, self.failed = problem, bool(problem)
        if not problem:
            self._retry_s = RETRY_S[0]

    def _run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._session()
            except Exception as error:
                self.report(explain(error))
                self.stopping.wait(self._retry_s)
                self._retry_s = min(2 * self._retry_s, RETRY_S[1])


def explain(error: BaseException) -> str:
    """Describe a failure without quoting a record, as an unforeseen exception's text might."""
    if isinstance(error, BillhookError | KafkaError):
        return str(error)
    frames = reversed(traceback.extract_tb(error.__traceback__)[-4:])
    places = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
    return f"unexpected {type(error).__name__} at {places}"
