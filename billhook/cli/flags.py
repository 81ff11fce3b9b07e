"""Flags for the daemon's settings, of which most commands take only some."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import Field
from typing import Any

from billhook.daemon.settings import Settings, all_settings, load_settings


def add_flags(parser: argparse.ArgumentParser, title: str, settings: Iterable[Field[Any]]) -> None:
    group = parser.add_argument_group(title)
    for setting in settings:
        if not setting.metadata.get("secret"):  # Other users can read a command line.
            group.add_argument(f"--{setting.name.replace('_', '-')}", **_flag(setting))


def _flag(setting: Field[Any]) -> dict[str, Any]:
    text, choices = setting.metadata["help"], setting.metadata["choices"]
    if setting.default is False:
        return {"help": text, "action": "store_true", "default": None}
    if setting.metadata.get("many"):
        return {"help": f"{text}; repeat it, or use commas", "action": "append", "metavar": "NAME"}
    text += f": {', '.join(choices)}" if choices else ""
    text += f" (default: {setting.default})" if setting.default != "" else ""
    return {"help": text, "metavar": "N" if isinstance(setting.default, int | float) else "TEXT"}


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings, as for run")


def settings_from(arguments: argparse.Namespace) -> Settings:
    """Flags beat `BILLHOOK_*` variables, which beat the TOML file."""
    names = (setting.name for section in all_settings().values() for setting in section)
    flags = {name: getattr(arguments, name, None) for name in names}
    return load_settings(flags, os.environ, arguments.config)
