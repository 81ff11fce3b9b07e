"""`billhook run`: the daemon."""

import argparse

from billhook.cli.flags import add_flags, settings_from
from billhook.daemon.settings import all_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]"
    parser.epilog = (
        "Each flag is also a variable (--chunk-size is BILLHOOK_CHUNK_SIZE) and a key in the "
        "TOML file (chunk_size). Flags beat variables, which beat the file."
    )
    parser.add_argument("--config", metavar="FILE", help="TOML file of settings")
    for title, settings in all_settings().items():
        add_flags(parser, title, settings)


def execute(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    _ = settings.keys  # Refuse an unguarded port before any state is opened.

    # Imported late, so that a wrong setting is reported before numba and River have loaded.
    from billhook.daemon.daemon import Daemon
    from billhook.daemon.http.app import create_app
    from billhook.daemon.http.server import serve

    daemon = Daemon(settings)
    serve(daemon, create_app(daemon))
