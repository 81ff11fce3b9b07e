"""Spare a record a second reading: its label most often comes just after it was asked about."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from billhook.core.data.batch import Batch
from billhook.core.features.encode import Features, encode
from billhook.core.features.keys import Roles

_IMMUTABLE = {str, float, int, bool, type(None)}


class EncodingCache:
    """Holds the last records that it encoded, if they were flat dicts."""

    def __init__(self) -> None:
        self._records: Sequence[Features] = ()
        self._batch: Batch | None = None

    def encode(self, records: Sequence[Any], roles: Roles) -> Batch:
        batch = encode(records, roles)
        if _are_flat(records):
            self._records, self._batch = list(map(dict.copy, records)), batch
        return batch

    def take(self, records: Sequence[Features]) -> Batch | None:
        """Return the batch if these records equal those held. Either way, forget it."""
        batch, held = self._batch, self._records
        self._records, self._batch = (), None
        return batch if batch is not None and _are_flat(records) and records == held else None


def _are_flat(records: Sequence[Any]) -> bool:
    try:
        return _IMMUTABLE.issuperset(map(type, chain.from_iterable(map(dict.values, records))))
    except TypeError:
        return False
