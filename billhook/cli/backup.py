"""`billhook backup`: copy a state folder, whether or not its daemon is running."""

import argparse
import os
from pathlib import Path

from billhook.daemon.settings import load_settings
from billhook.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the backup")
    parser.add_argument("--state", metavar="DIR", help="the state folder (default: as for run)")
    parser.add_argument("--config", metavar="FILE", help="the daemon's TOML file")


def state_folder(arguments: argparse.Namespace) -> Path:
    state = arguments.state or load_settings({}, os.environ, arguments.config).state
    if state == "kafka":
        raise ConfigError("state=kafka has no folder to copy; use billhook export and import")
    return Path(state).expanduser()


def execute(arguments: argparse.Namespace) -> None:
    from billhook.connectors.state.backup import back_up

    folder = state_folder(arguments)
    back_up(folder, arguments.file)
    print(f"Backed up {folder} to {arguments.file}")
