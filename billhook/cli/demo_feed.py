"""`billhook demo-feed`: write the demo's data to a Kafka topic, as Compose's feeder does."""

import argparse
import signal
import threading
from dataclasses import fields

from billhook.cli.flags import add_flags, own_settings
from billhook.cli.reading import at_least, say
from billhook.connectors.kafka.access import KafkaAccess
from billhook.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] --kafka HOST:PORT --topic NAME"
    parser.add_argument("--topic", required=True, metavar="NAME", help="it is created if needed")
    parser.add_argument(
        "--rate",
        type=at_least(0.001, float),
        default=100,
        metavar="PER_SECOND",
        help="generated messages a second, with a quarter as many Spambase rows (default: 100)",
    )
    add_flags(parser, "Kafka", fields(KafkaAccess))


def execute(arguments: argparse.Namespace) -> None:
    from billhook.demo.feeder import feed_kafka

    settings = own_settings(arguments, fields(KafkaAccess), topic=arguments.topic)
    if len(settings.topics) != 1:
        raise ConfigError("give one --topic NAME")
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())  # It finishes the batch in hand.
    feed_kafka(settings.access, settings.topics[0], arguments.rate, stopping, say)
