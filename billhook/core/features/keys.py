"""The keys that name fields, and what a model's settings say about particular fields."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

Names = tuple[Any, ...]

KEY_BITS = 2**32 - 1

CATEGORY, IGNORED = 1 << 32, 2 << 32
"""Marks above a key's own bits, which a field passes on to those nested in it."""

_CACHED_CHARS = 128
"""Longer names are not cached, or callers could fill the memory with them."""
_CACHED_SHAPES, FEW_FIELDS = 256, 256


def field_key(name: Any, parent: int = 0) -> int:
    """Name a field by its path. `{"a": {"b": 1}}` and `{"a.b": 1}` have the same field."""
    spelled = str(name)
    return (_cached_key if len(spelled) <= _CACHED_CHARS else _key)(spelled, parent)


def _key(name: str, parent: int) -> int:
    for part in name.split("."):
        spelled = part.encode(errors="surrogatepass")
        digest = blake2b(spelled, digest_size=4, salt=parent.to_bytes(4)).digest()
        parent = int.from_bytes(digest) & ~3
    return parent


_cached_key = lru_cache(maxsize=2**17)(_key)


class NameCache[T](dict[Names, T]):
    """Remembers what `make` gives for the names of a record, unless they are many or long."""

    def __init__(self, make: Callable[[Names], T]) -> None:
        self._make = make

    def __missing__(self, names: Names) -> T:
        made = self._make(names)
        if len(names) <= FEW_FIELDS and all(map(_is_cached, names)):
            if len(self) >= _CACHED_SHAPES:
                self.clear()
            self[names] = made
        return made


class Roles:
    """Which fields a model ignores, and which it takes for categories. Each is a dotted path."""

    def __init__(
        self,
        ignored: Iterable[str] = (),
        categories: Iterable[str] = (),
        reads_amounts: bool = True,
        date_order: str = "auto",
    ) -> None:
        self.marks = dict.fromkeys(map(field_key, categories), CATEGORY)
        self.marks |= dict.fromkeys(map(field_key, ignored), IGNORED)
        self.reads_amounts = reads_amounts
        """Whether a string such as "$5" or "0,5" is a number, and "31.01.2025" a date."""
        self.date_order = date_order
        self.keys = NameCache(self._keys)
        """`keys[names]` is the `key` of each, and `arrays[names]` the same as an array."""
        self.arrays = NameCache(lambda names: np.array(self._keys(names), np.int64))

    def key(self, name: Any, parent: int = 0) -> int:
        """Return the field's key with its marks."""
        if not self.marks:
            return field_key(name, parent)
        for part in str(name).split("."):
            key = field_key(part, parent & KEY_BITS)
            parent = key | parent & ~KEY_BITS | self.marks.get(key, 0)
        return parent

    def _keys(self, names: Names) -> list[int]:
        return list(map(self.key, names))


def _is_cached(name: Any) -> bool:
    # As keys of a dict, 1, 1.0 and True are one, but they name three fields.
    return type(name) is str and len(name) <= _CACHED_CHARS


shared_roles = lru_cache(maxsize=64)(Roles)
"""Tenants with equal settings share one `Roles`, and so its cache."""

NO_ROLES = shared_roles((), (), True, "auto")
