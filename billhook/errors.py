"""Errors that users see. Each type says who has to act."""

from hashlib import sha256

_WAY_OUT = "restore a backup, or start with {} to go on without it"


class BillhookError(Exception):
    """A failure that the command line reports in one line, with no traceback."""


class ConfigError(BillhookError, ValueError):
    """A setting is wrong. Start-up stops."""


class BadRecord(BillhookError, ValueError):
    """One record cannot be used. It is set aside and its neighbours go on."""


class BadModel(BillhookError, ValueError):
    """A stored model is damaged, or is not a model."""


class NewerModel(BadModel):
    """A stored model is whole, but only a later release can read it."""


class Unavailable(BillhookError):
    """The disk or the broker failed. A write that raises this may still have happened."""


class Lost(BillhookError):
    """Stored data is gone or damaged. Going on would skip it, so the operator has to choose.

    `which` tells this loss from others, and stays the same from one start to the next. The flag
    that accepts it takes the place of the braces in `way_out`.
    """

    def __init__(self, what: str, way_out: str = _WAY_OUT, *, which: object = None) -> None:
        self.what, self.name = what, sha256(repr(which or what).encode()).hexdigest()[:8]
        super().__init__(f"{what}; {way_out.format(f'--accept-loss={self.name}')}")


class NewerState(BillhookError):
    """Stored state is whole, but only a later release can read it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} was written by a later release of billhook; upgrade this one")
