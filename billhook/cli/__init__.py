"""The `billhook` command. Each sub-command is a module with `add_arguments` and `execute`.

`--help` loads that module, so whatever needs numpy or Kafka is imported inside `execute`.
"""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword

import billhook
from billhook.errors import BillhookError

COMMANDS = {
    "demo": "watch a model learn, with no broker or network",
    "run": "learn from Kafka and HTTP, and answer predictions",
    "send": "stream a file to Kafka or to a running daemon",
    "evaluate": "measure the model on a file",
    "classify": "judge the mail message on standard input, for a mail server",
    "tenant": "list, freeze, roll back or delete tenants, and erase their text",
    "dead-letters": "list the records that were set aside, or send them again",
    "export": "save models from a running daemon",
    "import": "start tenants of a running daemon from saved models",
    "backup": "copy the state to a file, even while its daemons run",
    "restore": "make a new folder's or group's state from a backup",
    "demo-feed": "write the demo's data to a Kafka topic",
}
_READER_LEFT = 128 + signal.SIGPIPE
_YOUNG_OBJECTS = 100_000
"""Allocations between collections. At the usual 700, each waiting record is walked many times."""


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(_YOUNG_OBJECTS)
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="billhook", description="Keep a classifier right while its data drifts."
    )
    version = f"billhook {billhook.__version__}" if "--version" in words else ""  # Slow to find.
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Only the chosen command pays for its imports.
            module = import_module(f"billhook.cli.{name.replace('-', '_')}{'_' * iskeyword(name)}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(words or ["--help"])
    try:
        status = arguments.execute(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        drop_output()
        return _READER_LEFT
    except BillhookError as error:
        print(f"billhook: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def drop_output() -> None:
    """After a failed write. Python would try it again on the way out, and then exit with 120."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
