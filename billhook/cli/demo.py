"""`billhook demo`: play data to a daemon of its own, or feed that data to a Kafka topic."""

import argparse
import os
import signal
import threading
from dataclasses import fields, replace
from functools import partial
from tempfile import TemporaryDirectory

from billhook.cli.flags import add_flags
from billhook.cli.reading import Rejections, at_least, say
from billhook.connectors.files import FileOptions
from billhook.connectors.kafka_access import KafkaAccess
from billhook.connectors.records import Layout
from billhook.core.settings import ModelSettings
from billhook.daemon.settings import PREFIX, Settings, load_settings
from billhook.demo.feeds import Feed, builtin_feeds, file_feed
from billhook.errors import ConfigError

BUILTIN_RATE, FILE_RATE = 300, 1000
BUILTIN_BUDGET = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", metavar="N", help="port of the page (default: 8000)")
    add("--data", metavar="FILE", help="play this file: CSV, JSON Lines or Parquet")
    add("--shuffle", action="store_true", help="mix the whole file first, as --seed decides")
    add(
        "--rate",
        type=at_least(0.001, float),
        metavar="PER_SECOND",
        help=f"records a second (default: {FILE_RATE} from a file, else {BUILTIN_RATE} generated "
        "messages and a quarter as many Spambase rows)",
    )
    add("--topic", metavar="NAME", help="with --kafka: only feed this topic, creating it if needed")
    add(
        "--max-false-positives",
        metavar="N",
        help=f"share of good mail to lose at most (default: {BUILTIN_BUDGET}; none with --data)",
    )
    add("--good-label", metavar="TEXT", help="the label of good mail (default: ham)")
    add_flags(parser, "file", fields(FileOptions))
    add_flags(parser, "records", [f for f in fields(Layout) if f.name != "schema_registry"])
    add_flags(parser, "model", fields(ModelSettings))
    add_flags(parser, "Kafka", fields(KafkaAccess))


def execute(arguments: argparse.Namespace) -> None:
    rate = arguments.rate or (FILE_RATE if arguments.data else BUILTIN_RATE)
    if arguments.kafka or arguments.topic:
        _feed_kafka(arguments, rate)
    else:
        _show(arguments, rate)


def _given(arguments: argparse.Namespace, section: type) -> dict[str, str]:
    values = ((each.name, getattr(arguments, each.name, None)) for each in fields(section))
    return {name: value for name, value in values if value is not None}


def _settings(arguments: argparse.Namespace, *sections: type, **more: str | None) -> Settings:
    """Only these sections' variables count, so a shell set up for a real daemon does no harm."""
    names = {PREFIX + each.name.upper() for section in sections for each in fields(section)}
    flags = {key: value for each in sections for key, value in _given(arguments, each).items()}
    return load_settings(flags | more, {key: os.environ[key] for key in names & os.environ.keys()})


def _feeds(arguments: argparse.Namespace, settings: Settings) -> list[Feed]:
    if arguments.data is None:
        return builtin_feeds({})
    options = FileOptions(**_given(arguments, FileOptions))
    seed = settings.model.seed if arguments.shuffle else None
    return [file_feed(arguments.data, settings.layout, options, seed, Rejections(arguments.data))]


def _show(arguments: argparse.Namespace, rate: float) -> None:
    budget = arguments.max_false_positives or (None if arguments.data else str(BUILTIN_BUDGET))
    serving = {"max_false_positives": budget, "good_label": arguments.good_label}
    settings = _settings(arguments, ModelSettings, Layout, port=arguments.port, **serving)
    feeds = _feeds(arguments, settings)

    # Imported late, so that a bad file is reported before numba and River have loaded.
    from billhook.demo.show import show

    # A new folder every time: an earlier run's model has already seen these records.
    with TemporaryDirectory(prefix="billhook-demo-") as state:
        show(replace(settings, state=state), feeds, rate, partial(print, flush=True))


def _feed_kafka(arguments: argparse.Namespace, rate: float) -> None:
    from billhook.demo.feeder import feed_kafka

    if arguments.data:
        raise ConfigError("to put a file into Kafka, use billhook send")
    settings = _settings(arguments, KafkaAccess, topic=arguments.topic)
    if not arguments.kafka or len(settings.topics) != 1:
        raise ConfigError("to feed Kafka, give --kafka HOST:PORT and one --topic NAME")
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())  # It finishes the batch in hand.
    feed_kafka(settings.access, settings.topics[0], rate, stopping, say)
