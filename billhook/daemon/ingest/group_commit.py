"""Lets requests that come together share one commit, which costs far more than they do."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from billhook.daemon.log.entries import Routed


class GroupCommit:
    def __init__(self, append: Callable[[Sequence[Routed]], object]) -> None:
        self._append = append
        self._waiting: list[Routed] = []
        self._done: Future[None] = Future()
        self._gathering, self._committing = threading.Lock(), threading.Lock()

    def commit(self, routed: Sequence[Routed]) -> None:
        """Return once the entries are durable, or raise what their commit raised."""
        if not routed:
            return
        with self._gathering:
            leads, done = not self._waiting, self._done
            self._waiting += routed
        if leads:
            with self._committing:  # Others join this commit while the one before it finishes.
                with self._gathering:
                    gathered, self._waiting, self._done = self._waiting, [], Future()
                try:
                    self._append(gathered)
                    done.set_result(None)
                except BaseException as error:
                    done.set_exception(error)
        done.result()
