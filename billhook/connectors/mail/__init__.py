"""Raw mail: parsing it, its features and its identity."""

MAIL_TYPE = "message/rfc822"

MAX_RAW_BYTES = 64 * 2**20
"""How much of a message is taken from a file or a pipe. Mail servers accept less."""
