"""Classifiers that share members."""

from collections.abc import Iterator
from typing import Any

from billhook.core.classifier import Classifier
from billhook.core.sharing import pick_lenders
from billhook.core.snapshot import Snapshot


class Group:
    """Tenants that offer their members to each other. Each borrows what helps on its own rows.

    What one tenant has learned then shapes the others' answers. Use a group from one thread.

    >>> group = Group(seed=0)
    >>> for _ in range(20):
    ...     group["north"].learn_one({"text": "win a free prize"}, "spam")
    ...     group["north"].learn_one({"text": "lunch at noon today"}, "ham")
    >>> group["south"].learn_one({"text": "a prize to win"}, "spam")
    >>> [loan.lender for loan in group["south"].report().loans]
    ['north']
    """

    def __init__(self, **options: Any) -> None:
        self._options = options
        self.tenants: dict[str, Classifier] = {}

    def __getitem__(self, name: str) -> Classifier:
        """Return a tenant's classifier, which is made on first use."""
        if name not in self.tenants:
            self[name] = Classifier(**self._options)
        return self.tenants[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tenants)

    def __len__(self) -> int:
        return len(self.tenants)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for name, model in self.tenants.items():
            self[name] = model

    def __setitem__(self, name: str, model: Classifier) -> None:
        """Add a classifier, such as one that was saved."""

        def lenders() -> dict[str, Snapshot]:
            others = (
                (other, each.learned) for other, each in self.tenants.items() if other != name
            )
            return {other: self.tenants[other].lend() for other in pick_lenders(others)}

        self.tenants[name] = model
        model.borrow_from(lenders)
