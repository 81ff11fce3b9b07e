"""`billhook restore`: make a new state folder from a backup."""

import argparse

from billhook.cli.backup import add_arguments, state_folder

__all__ = ["add_arguments", "execute"]


def execute(arguments: argparse.Namespace) -> None:
    from billhook.connectors.state.backup import restore_backup

    folder = state_folder(arguments)
    restore_backup(arguments.file, folder)
    print(f"Restored {arguments.file} to {folder}")
