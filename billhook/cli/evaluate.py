"""`billhook evaluate`: test-then-train on a file, alone or beside peers."""

import argparse
from dataclasses import fields

from billhook.cli.flags import MODEL_FLAGS, add_config_flag, add_flags
from billhook.cli.reading import (
    FILE_USAGE,
    add_file_arguments,
    at_least,
)
from billhook.core.settings import VerdictRule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = FILE_USAGE
    add = parser.add_argument
    add(
        "--batch",
        type=at_least(1),
        default=100,
        metavar="N",
        help="records predicted at a time (default: 100)",
    )
    add(
        "--delay",
        type=at_least(0),
        default=0,
        metavar="N",
        help="records that pass before a label is learned (default: 0)",
    )
    add("--compare", action="store_true", help="add River's models, LightGBM and naive rules")
    add("--scores", metavar="FILE", help="write each record's answer and probabilities as CSV")
    add(
        "--only-mistakes",
        action="store_true",
        help="play a spam filter whose users report only its mistakes, 200 messages late",
    )
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--chart",
        metavar="PATH",
        help="PNG, SVG or PDF to write, or '' (default: NAME-error.png; none with --json)",
    )
    add_config_flag(parser)
    add_file_arguments(parser)
    add_flags(parser, "model", MODEL_FLAGS)
    add_flags(parser, "verdicts", fields(VerdictRule))


def execute(arguments: argparse.Namespace) -> int:
    from billhook.cli.evaluating import evaluate
    from billhook.cli.only_mistakes import evaluate_mistakes

    return evaluate_mistakes(arguments) if arguments.only_mistakes else evaluate(arguments)
