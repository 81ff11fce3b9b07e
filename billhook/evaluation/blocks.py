"""A stream of records held column by column, so that it can be cut cheaply."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from billhook.connectors.records import DEFAULT_TENANT, Record
from billhook.core.data.labels import Label

_BLOCK_VALUES = 100_000


@dataclass(frozen=True)
class Block:
    """Consecutive records. `tenants` is None if they all belong to the default tenant."""

    features: list[dict[str, Any]] | pd.DataFrame
    labels: list[Label]
    weights: list[float] | None = None
    tenants: list[str] | None = None
    ids: list[str | None] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> Block:
        weights, tenants = self.weights and self.weights[rows], self.tenants and self.tenants[rows]
        ids = self.ids and self.ids[rows]
        return Block(self.features[rows], self.labels[rows], weights, tenants, ids)

    def dicts(self) -> list[dict[str, Any]]:
        if isinstance(self.features, list):
            return self.features
        names = self.features.columns.tolist()
        return [dict(zip(names, row, strict=True)) for row in self.features.to_numpy().tolist()]

    def without(self, paths: Collection[str]) -> Block:
        """Leave out these fields, for a peer that cannot be told to ignore them."""
        return replace(self, features=[_without(each, paths) for each in self.dicts()])

    def by_tenant(self) -> Iterator[tuple[str, slice | list[int], Block]]:
        """Yield each tenant with its rows' places in this block, and those rows."""
        if self.tenants is None:
            yield DEFAULT_TENANT, slice(None), self
            return
        places: dict[str, list[int]] = {}
        for place, tenant in enumerate(self.tenants):
            places.setdefault(tenant, []).append(place)
        features = self.dicts()
        for tenant, rows in places.items():
            weights = self.weights and [self.weights[row] for row in rows]
            labels, ids = (
                [self.labels[row] for row in rows],
                self.ids and [self.ids[row] for row in rows],
            )
            yield tenant, rows, Block([features[row] for row in rows], labels, weights, ids=ids)


def _without(value: Any, paths: Collection[str], prefix: str = "") -> Any:
    if isinstance(value, list):
        return [_without(item, paths, prefix) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without(item, paths, f"{prefix}{name}.")
        for name, item in value.items()
        if not any(f"{prefix}{name}.".startswith(f"{path}.") for path in paths)
    }


def blocks_of(records: Iterable[Record]) -> Iterator[Block]:
    """Gather labelled records into blocks."""
    stream = iter(records)
    for first in stream:
        rest = islice(stream, min(999, _BLOCK_VALUES // (1 + len(first.features))))
        tenants, features, labels, ids, weights, *_ = map(list, zip(first, *rest, strict=True))
        shared = set(tenants) == {DEFAULT_TENANT}
        yield Block(features, labels, weights, None if shared else tenants, ids)
