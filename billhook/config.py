"""How a setting is declared and checked. Flags, variables and the reference all come from this."""

from collections.abc import Sequence
from dataclasses import Field, field, fields
from pathlib import Path
from typing import Any

from billhook.errors import ConfigError

TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}


def setting(
    default: bool | int | float | str,
    text: str,
    *,
    within: tuple[float, float] | None = None,
    choices: Sequence[str] | None = None,
    many: bool = False,
    alone: str = "",
    secret: bool = False,
    shown: bool = True,
) -> Any:
    """Declare a dataclass field as a setting, of the type of its `default`, with its help `text`.

    One that takes `many` values has commas between them. `alone` is the value of its flag given
    with none. A `secret` gets no flag. Neither a secret nor a setting that is not `shown` appears
    in `repr` or in errors.
    """
    about = {"help": text, "within": within, "choices": choices, "many": many, "secret": secret}
    return field(default=default, repr=shown and not secret, metadata=about | {"alone": alone})


def settings_of(section: Any) -> list[Field[Any]]:
    return [each for each in fields(section) if "help" in each.metadata]


def check_settings(section: Any) -> None:
    """Raise `ConfigError` for the first value of the wrong type, or out of its range or choices."""
    for each in settings_of(section):
        value, kind = getattr(section, each.name), type(each.default)
        within, choices = each.metadata["within"], each.metadata["choices"]
        is_of_type = isinstance(value, int | float if kind is float else kind)
        if not is_of_type or isinstance(value, bool) != (kind is bool):
            raise wrong_value(each, value, TYPE_NAMES[kind])
        if within and not within[0] <= value <= within[1]:
            raise wrong_value(each, value, f"from {within[0]} to {within[1]}")
        if choices and value not in choices:
            raise wrong_value(each, value, f"one of {', '.join(choices)}")


def wrong_value(declared: Field[Any], value: Any, wanted: str) -> ConfigError:
    shown = f"={value!r}" if declared.repr else ""
    return ConfigError(f"{declared.name}{shown} must be {wanted}")


def split(names: str) -> list[str]:
    """Return the values of a setting that takes many."""
    return names.replace(",", " ").split()


def read_secret(settings: object, name: str) -> str:
    """Return the setting `name`, or else the text of the file that `name`_file names."""
    value, path = getattr(settings, name), getattr(settings, f"{name}_file")
    if value and path:
        raise ConfigError(f"set only one of {name} and {name}_file")
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\r\n") if path else value
    except OSError, UnicodeError:
        raise ConfigError(f"{name}_file={path!r} cannot be read as text") from None
