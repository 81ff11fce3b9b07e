"""How a class declares that it is part of a saved model, and checks itself after loading.

Kernels do not check bounds. A checksum catches damage, but anyone can write a file with a good
checksum, so each stored class has a `check` that takes nothing used as an index on trust.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple, get_type_hints


class StoredField(NamedTuple):
    key: str
    attribute: str
    annotation: Any


CLASSES: dict[str, Any] = {}
"""By tag. Loading builds no others."""
TAGS: dict[type, str] = {}
_KEYS: dict[type, dict[str, str]] = {}


def stored[T: type](tag: str, **keys: str) -> Callable[[T], T]:
    """Store a dataclass under `tag`, and each of its fields under the field's name.

    The class may be renamed or moved freely. To rename a field and keep the format, give its old
    key here: `@stored("window", values="x")`.
    """

    def register(cls: T) -> T:
        if CLASSES.setdefault(tag, cls) is not cls:
            raise ValueError(f"two classes have the tag {tag!r}")
        TAGS[cls], _KEYS[cls] = tag, keys
        return cls

    return register


@cache
def stored_fields(tag: str) -> list[StoredField]:
    """Return the fields in the order of their keys, so that the code's order is not the file's."""
    cls = CLASSES[tag]
    hints, keys = get_type_hints(cls), _KEYS[cls]
    return sorted(StoredField(keys.get(f.name, f.name), f.name, hints[f.name]) for f in fields(cls))


def check_that(claim: Any) -> None:
    if not claim:
        raise ValueError("the model's parts do not fit together")


def check_shape(array: Any, *shape: int) -> None:
    check_that(array.shape == shape)


def check_range(array: Any, stop: Any, start: Any = 0) -> None:
    check_that(((start <= array) & (array < stop)).all())
