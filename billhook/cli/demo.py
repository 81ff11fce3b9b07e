"""`billhook demo`: play built-in data, or a file, to a daemon of its own."""

import argparse
from dataclasses import fields, replace
from functools import partial
from tempfile import TemporaryDirectory

from billhook.cli.flags import MODEL_FLAGS, add_flags, given, own_settings
from billhook.cli.reading import LAYOUT_FLAGS, Rejections, add_format_flags, at_least, file_options
from billhook.connectors.files.source import FileOptions
from billhook.daemon.settings import Settings
from billhook.errors import ConfigError

BUILTIN_RATE, FILE_RATE = 300, 1000
BUILTIN_BUDGET = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--data FILE]"
    parser.epilog = "--shuffle and the flags under file and records describe --data."
    add = parser.add_argument
    add("--port", metavar="N", help="port of the page (default: 8000)")
    add("--data", metavar="FILE", help="play this file: CSV, JSON Lines, Parquet or mail")
    add(
        "--rate",
        type=at_least(0.001, float),
        metavar="PER_SECOND",
        help=f"records a second (default: {FILE_RATE} from a file, else {BUILTIN_RATE} generated "
        "messages, and as many records again for the other three tenants)",
    )
    add(
        "--max-false-positives",
        metavar="N",
        help=f"share of good mail to lose at most (default: {BUILTIN_BUDGET}; none with --data)",
    )
    add("--good-label", metavar="TEXT", help="the label of good mail (default: ham)")
    add_format_flags(parser)
    add_flags(parser, "model", MODEL_FLAGS)


def execute(arguments: argparse.Namespace) -> None:
    from billhook.demo.feeds import builtin_feeds, file_feed, real_life_feeds

    settings, path = _settings(arguments), arguments.data
    if path is None:
        feeds, rate = builtin_feeds({}) + real_life_feeds(), BUILTIN_RATE
    else:
        seed = settings.model.seed if arguments.shuffle else None
        feed = file_feed(path, settings.layout, file_options(arguments), seed, Rejections(path))
        feeds, rate = [feed], FILE_RATE

    # Imported last, so that a bad file is reported before River and the server have loaded.
    from billhook.demo.show import show

    # A new folder every time: an earlier run's model has already seen these records.
    with TemporaryDirectory(prefix="billhook-demo-") as state:
        tell = partial(print, flush=True)
        show(replace(settings, state=state), feeds, arguments.rate or rate, tell)


def _settings(arguments: argparse.Namespace) -> Settings:
    budget, settings = arguments.max_false_positives, MODEL_FLAGS + LAYOUT_FLAGS
    if arguments.data is None:
        idle = list(given(arguments, [*fields(FileOptions), *LAYOUT_FLAGS]))
        if idle := idle + ["shuffle"] * arguments.shuffle:
            raise ConfigError(f"--{idle[0].replace('_', '-')} describes a file; give --data FILE")
        budget, settings = budget or BUILTIN_BUDGET, MODEL_FLAGS
    serving = {"max_false_positives": budget, "good_label": arguments.good_label}
    return own_settings(arguments, settings, port=arguments.port, **serving)
