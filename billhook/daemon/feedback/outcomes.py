"""What can become of a label."""

from enum import StrEnum


class Outcome(StrEnum):
    LEARNED = "learned"
    CORRECTED = "corrected"
    WITHDRAWN = "withdrawn"
    REPEATED = "repeated"
    """It changes nothing: the record has that label, or a later one, or none to withdraw."""
    HELD = "held"
    """The tenant is frozen."""
    WAITING = "waiting"
    """No record has had its id yet."""
    TOO_LATE = "too_late"
    """Its record has gone."""
    SET_ASIDE = "set_aside"
    """It is a dead letter."""


RECORD_UNKNOWN = (Outcome.WAITING, Outcome.TOO_LATE)

LATE_COUNTS = ("kept", "waiting", "matched", "unmatched", "expired")
LABEL_COUNTS = ("duplicate", "corrected", "withdrawn", "implied", "discarded")
"""A tenant's counts. `kept` and `waiting` are of now, and the others only ever rise."""
