"""Which of a tenant's stored models are kept to roll back to."""

from collections.abc import Sequence

from billhook.connectors.state.checkpoints import Version

LATEST = 3
PERIODS = {600_000: 2, 3_600_000: 3, 86_400_000: 8}
"""For each length of period in ms, how many of the latest keep their first version. A period in
which the tenant did not change is not counted."""

BURST, RISE, REPLACED = "before a burst", "before a rise in error", "replaced"
KEPT_FOR = {BURST: 4, RISE: 4, REPLACED: 4}
"""How many of the latest are kept for each reason."""


def marked(versions: Sequence[Version], version: int, reason: str) -> tuple[Version, ...]:
    return tuple(
        each._replace(kept_for=tuple(sorted({*each.kept_for, reason})))
        if each.version == version
        else each
        for each in versions
    )


def thin(versions: Sequence[Version], calm_version: int = -1) -> tuple[Version, ...]:
    """Return those to keep, oldest first, as they are given."""
    kept = {*versions[-LATEST:], *(each for each in versions if each.version == calm_version)}
    for reason, count in KEPT_FOR.items():
        kept.update([each for each in versions if reason in each.kept_for][-count:])
    for length_ms, count in PERIODS.items():
        firsts: dict[int, Version] = {}
        for each in versions:
            firsts.setdefault(each.timestamp_ms // length_ms, each)
        kept.update(list(firsts.values())[-count:])
    return tuple(each for each in versions if each in kept)
