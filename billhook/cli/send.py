"""`billhook send`: stream a file to a Kafka topic or to a running daemon."""

import argparse
from dataclasses import fields

from billhook.cli.flags import add_config_flag, add_flags
from billhook.cli.reading import FILE_USAGE, add_file_arguments, at_least
from billhook.connectors.kafka.access import KafkaAccess


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"{FILE_USAGE} (--url URL | --kafka HOST:PORT --topic NAME)"
    add = parser.add_argument
    add("--url", help="address of a running daemon, such as http://127.0.0.1:8000")
    add("--topic", metavar="NAME", help="Kafka topic to write to; needs --kafka")
    add("--create-topic", action="store_true", help="create the topic if it does not exist")
    add("--rate", type=at_least(0.001, float), metavar="PER_SECOND", help="records a second")
    add("--seed", metavar="N", help="seed of --shuffle (default: 0)")
    add(
        "--timeout",
        type=at_least(1, float),
        default=30,
        metavar="SECONDS",
        help="how long to try a destination that does not answer (default: 30)",
    )
    add(
        "--keep-names",
        action="store_true",
        help="do not rename the fields that --label, --id and the like point at",
    )
    add_config_flag(parser)
    add_file_arguments(parser)
    add_flags(parser, "Kafka", fields(KafkaAccess))


def execute(arguments: argparse.Namespace) -> int:
    from billhook.cli.sending import send

    return send(arguments)
