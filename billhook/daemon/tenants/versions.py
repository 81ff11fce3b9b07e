"""Which of a tenant's stored models are kept to roll back to."""

from collections.abc import Sequence

from billhook.connectors.state.checkpoints import Version

LATEST = 3
PERIODS = {600_000: 2, 3_600_000: 3, 86_400_000: 8}
"""For each length of period in ms, how many of the latest keep their first version. A period in
which the tenant did not change is not counted."""


def thin(versions: Sequence[Version]) -> tuple[Version, ...]:
    """Return those to keep, oldest first, as they are given."""
    kept = set(versions[-LATEST:])
    for length_ms, count in PERIODS.items():
        firsts: dict[int, Version] = {}
        for each in versions:
            firsts.setdefault(each.timestamp_ms // length_ms, each)
        kept.update(list(firsts.values())[-count:])
    return tuple(each for each in versions if each in kept)
