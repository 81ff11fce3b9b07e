"""Logs records that were predicted under an id. Requests that come together share one commit."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from billhook.daemon.intake import Batch, Intake
from billhook.daemon.rows import Row


class Keeper:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._rows: list[Row] = []
        self._done: Future[None] = Future()
        self._gathering, self._committing = threading.Lock(), threading.Lock()

    def keep(self, rows: Sequence[Row]) -> None:
        """Return once the rows are durable. Raises `Full` or `Unavailable`."""
        with self._gathering:
            leads, done = not self._rows, self._done
            self._rows += rows
        if leads:
            with self._committing:  # Others join this commit while the one before it finishes.
                with self._gathering:
                    gathered, self._rows, self._done = self._rows, [], Future()
                try:
                    self._intake.commit(Batch(gathered, kept=len(gathered)))
                    done.set_result(None)
                except BaseException as error:
                    done.set_exception(error)
        done.result()
