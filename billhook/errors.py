"""Errors that users see. Each type says who has to act."""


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
