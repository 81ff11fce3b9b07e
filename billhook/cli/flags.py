"""Flags for commands that take only some of the daemon's settings."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import Field
from typing import Any

from billhook.cli.run import _flag
from billhook.daemon.settings import Settings, all_settings, load_settings


def add_flags(parser: argparse.ArgumentParser, title: str, settings: Iterable[Field[Any]]) -> None:
    group = parser.add_argument_group(title)
    for setting in settings:
        if not setting.metadata.get("secret"):  # Other users can read a command line.
            group.add_argument(f"--{setting.name.replace('_', '-')}", **_flag(setting))


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings, as for run")


def settings_from(arguments: argparse.Namespace) -> Settings:
    """Flags beat `BILLHOOK_*` variables, which beat the TOML file."""
    names = (setting.name for section in all_settings().values() for setting in section)
    flags = {name: getattr(arguments, name, None) for name in names}
    return load_settings(flags, os.environ, arguments.config)
