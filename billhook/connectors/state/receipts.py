"""Tells a waiting request what a learner made of its entries, whichever daemon that learner is
in."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

Receipt = tuple[str, Any]
"""The name that an entry carried, and what there is to tell."""


class Receipts:
    """
    >>> receipts = Receipts()
    >>> with receipts.expecting() as (name, queue):
    ...     receipts.deliver(name, "learned"), queue.get()
    (True, 'learned')
    >>> receipts.deliver(name, "learned")
    False
    """

    def __init__(self) -> None:
        self._awaited: dict[str, SimpleQueue[Any]] = {}

    @contextmanager
    def expecting(self) -> Iterator[tuple[str, SimpleQueue[Any]]]:
        """Yield a name for entries to carry, and the queue that gets a receipt for each."""
        name = uuid.uuid4().hex
        self._awaited[name] = SimpleQueue()
        try:
            yield name, self._awaited[name]
        finally:
            del self._awaited[name]

    def deliver(self, name: str, contents: Any) -> bool:
        """Return whether a request in this daemon was waiting for it."""
        if queue := self._awaited.get(name):
            queue.put(contents)
        return bool(queue)
