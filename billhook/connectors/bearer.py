"""The token that commands show to a daemon. `classify` needs this to load nothing heavy."""

import os
import re

from billhook.errors import ConfigError

TOKEN_VARIABLE = "BILLHOOK_TOKEN"
TOKEN_SHAPE = re.compile(r"[!-~]{16,512}")
TOKEN_RULE = "16 to 512 ASCII characters with no space; `openssl rand -hex 24` makes one"


def bearer_header() -> dict[str, str]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not TOKEN_SHAPE.fullmatch(token):  # An HTTP library's complaint would quote it.
        raise ConfigError(f"{TOKEN_VARIABLE} must be {TOKEN_RULE}")
    return {"Authorization": f"Bearer {token}"} if token else {}
