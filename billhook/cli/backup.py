"""`billhook backup`: copy the state in a folder or on Kafka, whether or not a daemon is running."""

import argparse
from contextlib import closing
from dataclasses import fields
from pathlib import Path

from billhook.cli.flags import add_flags, settings_from
from billhook.connectors.kafka.access import KafkaAccess
from billhook.daemon.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the backup")
    add("--state", metavar="DIR", help="the state folder, or 'kafka' (default: as for run)")
    add("--group", metavar="NAME", help="the group, for state on Kafka (default: as for run)")
    add("--config", metavar="FILE", help="the daemon's TOML file")
    add_flags(parser, "Kafka", fields(KafkaAccess))


def settings_of_state(arguments: argparse.Namespace) -> Settings:
    """A folder that is named needs no other setting, so none can be wrong."""
    is_folder = arguments.state not in (None, "kafka")
    return Settings(state=arguments.state) if is_folder else settings_from(arguments)


def execute(arguments: argparse.Namespace) -> None:
    from billhook.connectors.kafka.cluster import Cluster
    from billhook.connectors.state.backup import back_up
    from billhook.connectors.state.kafka.backup import back_up_group

    settings = settings_of_state(arguments)
    if settings.in_group:
        with closing(Cluster(settings.access)) as cluster:
            back_up_group(cluster, settings.group, arguments.file)
        print(f"Backed up group {settings.group!r} to {arguments.file}")
    else:
        back_up(folder := Path(settings.state).expanduser(), arguments.file)
        print(f"Backed up {folder} to {arguments.file}")
