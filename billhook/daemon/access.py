"""Who may do what: tokens, their roles, and the role that each route needs."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import ip_address

from billhook.config import read_secret, setting
from billhook.connectors.bearer import TOKEN_RULE, TOKEN_SHAPE
from billhook.errors import ConfigError

_OPEN = ("/", "/healthz", "/readyz")
_HOLD_USERS_DATA = ("/v1/export", "/v1/dead-letters", "/v1/held", "/v1/mailbox")


class Role(IntEnum):
    """Each may do all that those before it may."""

    NOBODY = 0
    READ = 1
    LEARN = 2
    ADMIN = 3


_POSTS = dict.fromkeys(("/v1/predict", "/v1/trial"), Role.READ) | dict.fromkeys(
    ("/v1/learn", "/v1/label", "/v1/trial/teach", "/v1/trial/file"), Role.LEARN
)


def role_needed(method: str, path: str) -> Role:
    """
    >>> role_needed("GET", "/metrics").name, role_needed("POST", "/v1/not-yet-written").name
    ('READ', 'ADMIN')
    """
    if method not in ("GET", "HEAD"):
        return _POSTS.get(path, Role.ADMIN)
    if path in _OPEN or path.startswith("/static/"):
        return Role.NOBODY
    return Role.ADMIN if path.startswith(_HOLD_USERS_DATA) else Role.READ


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    read_token: str = setting("", "tokens that may look and predict", secret=True)
    read_token_file: str = setting("", "file that holds them")
    learn_token: str = setting("", "tokens that may also send labels", secret=True)
    learn_token_file: str = setting("", "file that holds them")
    admin_token: str = setting("", "tokens that may do everything", secret=True)
    admin_token_file: str = setting("", "file that holds them")
    no_auth: bool = setting(False, "listen off loopback with no token")


class Keyring:
    """The tokens that `access` names. Raises `ConfigError` if `host` needs some and has none."""

    def __init__(self, access: Access, host: str) -> None:
        self._roles: dict[bytes, Role] = {}
        for role in (Role.READ, Role.LEARN, Role.ADMIN):
            self._add(access, role)
        if self.required and access.no_auth:
            raise ConfigError("no_auth is set, and so are tokens; remove one or the other")
        if not (self.required or access.no_auth or is_loopback(host)):
            raise ConfigError(
                f"host={host} lets other machines in, so it needs a token: set "
                "BILLHOOK_ADMIN_TOKEN, BILLHOOK_LEARN_TOKEN or BILLHOOK_READ_TOKEN, "
                "or give --no-auth if something else guards the port"
            )

    def _add(self, access: Access, role: Role) -> None:
        name = f"{role.name.lower()}_token"
        tokens = read_secret(access, name).split()
        if not tokens and (getattr(access, name) or getattr(access, f"{name}_file")):
            raise ConfigError(f"{name} or {name}_file is set, but holds no token")
        for token in tokens:
            if not TOKEN_SHAPE.fullmatch(token):
                raise ConfigError(f"each {name} must be {TOKEN_RULE}")
            if self._roles.setdefault(_digest(token), role) != role:
                raise ConfigError(f"{name} is also another role's token; give each role its own")

    @property
    def required(self) -> bool:
        return bool(self._roles)

    def role_of(self, authorization: str) -> Role:
        if not self.required:
            return Role.ADMIN
        scheme, _, token = authorization.partition(" ")
        found = self._roles.get(_digest(token.strip()), Role.NOBODY)
        return found if scheme.lower() == "bearer" else Role.NOBODY


def _digest(token: str) -> bytes:
    """The time that it takes to look a digest up tells nothing about the token."""
    return hashlib.sha256(token.encode()).digest()
