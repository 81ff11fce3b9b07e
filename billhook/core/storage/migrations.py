"""How each earlier format of a saved model becomes the next.

A migration works on the plain tree of dicts, lists and arrays, and uses nothing from the model's
code, so that it stays right however that changes.
"""

from collections.abc import Callable
from typing import Any

from billhook.core.storage import format_1

VERSION = 2

MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: format_1.upgrade}
"""By the version that each starts from."""
