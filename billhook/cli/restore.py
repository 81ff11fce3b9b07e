"""`billhook restore`: make the state of a new folder or a new group from a backup."""

import argparse
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from billhook.cli import backup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    backup.add_arguments(parser)
    parser.add_argument(
        "--forget-positions",
        action="store_true",
        help="leave out how far the input topics were read, so that --start places them",
    )


def execute(arguments: argparse.Namespace) -> None:
    from billhook.connectors.kafka.cluster import Cluster
    from billhook.connectors.state.backup import restore_backup
    from billhook.connectors.state.kafka.restore import restore_group

    settings, file = backup.settings_of_state(arguments), arguments.file
    if settings.in_group:
        with closing(Cluster(settings.access)) as cluster:
            taken_ms = restore_group(file, cluster, settings.group, arguments.forget_positions)
        taken = datetime.fromtimestamp(taken_ms // 1000, UTC).isoformat()
        print(f"Restored {file}, taken at {taken}, to group {settings.group!r}")
    else:
        folder = Path(settings.state).expanduser()
        restore_backup(file, folder, arguments.forget_positions)
        print(f"Restored {file} to {folder}")
