"""Checks that the private parts of another library, on which billhook relies, are still there."""

from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any


def require(library: str, target: str, *attributes: str) -> Any:
    """Return `target`, such as "kafka.net.compat:KafkaNetClient", or raise `ImportError`.

    `attributes` are names that the code of `target`, which is then a function, must mention. That
    finds an attribute that only an instance has, or the key of a setting, with no instance at hand.

    >>> require("numba", "numba.core.event:no_such_name")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ImportError: billhook relies on numba.core.event:no_such_name, which numba ... lacks; ...
    """
    try:
        found = resolve_name(target)
        code = attributes and found.__code__
    except ImportError, AttributeError:
        raise _gone(library, target) from None
    for name in attributes:
        if code and name not in (*code.co_names, *code.co_consts):
            raise _gone(library, f"{name!r} in {target}")
    return found


def _gone(library: str, what: str) -> ImportError:
    return ImportError(
        f"billhook relies on {what}, which {library} {version(library)} lacks; "
        f"install the version of {library} that billhook's requirements.txt names"
    )
