"""billhook keeps a classifier right while its data drifts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from billhook.batch.forests import prune_forest
    from billhook.batch.specialists import Specialists
    from billhook.core.classifier import Classifier
    from billhook.core.group import Group
    from billhook.policies.pruning import prune

__all__ = ["Classifier", "Group", "Specialists", "prune", "prune_forest"]

# Imported on first use, so that `billhook --help` does not wait for numba and River.
_HOMES = {
    "Classifier": "billhook.core.classifier",
    "Group": "billhook.core.group",
    "Specialists": "billhook.batch.specialists",
    "prune": "billhook.policies.pruning",
    "prune_forest": "billhook.batch.forests",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'billhook' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
