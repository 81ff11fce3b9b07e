"""Flags for the daemon's settings, of which most commands take only some."""

import argparse
import os
from collections.abc import Iterable, Sequence
from dataclasses import Field, fields
from itertools import chain
from typing import Any

from billhook.core.settings import ModelSettings
from billhook.daemon.settings import PREFIX, Settings, all_settings, load_settings

MODEL_FLAGS = [Settings.__dataclass_fields__["preset"], *fields(ModelSettings)]
_METAVARS = {"kafka": "HOST:PORT", "state": "DIR", "schema_registry": "URL"}


def add_flags(parser: argparse.ArgumentParser, title: str, settings: Iterable[Field[Any]]) -> None:
    group = parser.add_argument_group(title)
    for setting in settings:
        if not setting.metadata.get("secret"):  # Other users can read a command line.
            group.add_argument(f"--{setting.name.replace('_', '-')}", **_flag(setting))


def _flag(setting: Field[Any]) -> dict[str, Any]:
    text, choices = setting.metadata["help"], setting.metadata["choices"]
    if setting.default is False:
        return {"help": text, "action": "store_true", "default": None}
    if alone := setting.metadata["alone"]:
        return {"help": text, "nargs": "?", "const": alone, "metavar": "NAME,NAME"}
    if setting.metadata.get("many"):
        return {
            "help": f"{text}; repeat it, or use commas",
            "action": "append",
            "metavar": _METAVARS.get(setting.name, "NAME"),
        }
    text += f": {', '.join(choices)}" if choices else ""
    text += f" (default: {setting.default})" if setting.default != "" else ""
    return {"help": text, "metavar": _metavar(setting)}


def _metavar(setting: Field[Any]) -> str:
    if isinstance(setting.default, int | float):
        return "N"
    return "FILE" if setting.name.endswith("_file") else _METAVARS.get(setting.name, "TEXT")


def given(arguments: argparse.Namespace, settings: Iterable[Field[Any]]) -> dict[str, Any]:
    """The flags for these settings that the user gave."""
    values = ((each.name, getattr(arguments, each.name, None)) for each in settings)
    return {name: value for name, value in values if value is not None}


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings, as for run")


def settings_from(arguments: argparse.Namespace) -> Settings:
    """Flags beat `BILLHOOK_*` variables, which beat the TOML file."""
    flags = given(arguments, chain.from_iterable(all_settings().values()))
    return load_settings(flags, os.environ, arguments.config)


def own_settings(
    arguments: argparse.Namespace, settings: Sequence[Field[Any]], **more: Any
) -> Settings:
    """Only these settings' variables count, so a shell set up for a real daemon does no harm."""
    names = {PREFIX + each.name.upper() for each in settings} & os.environ.keys()
    return load_settings(given(arguments, settings) | more, {key: os.environ[key] for key in names})
