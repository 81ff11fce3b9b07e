"""`billhook run`: the daemon."""

import argparse
import os
from dataclasses import Field
from typing import Any

from billhook.daemon.settings import all_settings, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each flag is also a variable (--chunk-size is BILLHOOK_CHUNK_SIZE) and a key in the "
        "TOML file (chunk_size). Flags beat variables, which beat the file."
    )
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings")
    for title, settings in all_settings().items():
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


def execute(arguments: argparse.Namespace) -> None:
    flags = {key: value for key, value in vars(arguments).items() if key != "execute"}
    settings = load_settings(flags | {"config": None}, os.environ, arguments.config)

    # Imported late, so that a wrong setting is reported before numba and River have loaded.
    from billhook.daemon.app import create_app
    from billhook.daemon.daemon import Daemon
    from billhook.daemon.server import serve

    daemon = Daemon(settings)
    serve(daemon, create_app(daemon))
