"""The work of `billhook evaluate --only-mistakes`."""

import argparse
import json
from collections.abc import Callable, Iterator
from typing import Any

from billhook.cli.flags import settings_from
from billhook.cli.reading import Rejections, input_name, reading
from billhook.connectors.files import numbered_records
from billhook.connectors.files.source import Source
from billhook.connectors.records import Record
from billhook.errors import BillhookError, ConfigError
from billhook.evaluation.mistakes import DELAY, Site, Users, play, tally


def evaluate_mistakes(arguments: argparse.Namespace) -> int:
    for flag in ("compare", "chart", "scores"):
        if getattr(arguments, flag):
            raise ConfigError(f"--{flag} cannot be used with --only-mistakes")
    settings, rejections = settings_from(arguments), Rejections(input_name(arguments))
    users = Users(delay=arguments.delay or DELAY, good_label=settings.verdicts.good_label)
    site, seed = Site(settings.model, settings.verdicts), settings.model.seed
    with reading(arguments, settings.layout, rejections, "billhook") as (source, advance):
        records = _records(source, seed if arguments.shuffle else None, advance)
        result = tally(play(site, records, users, seed, arguments.batch))
    if not (result["good"] and result["spam"]):
        raise BillhookError(
            f"after the first {users.first_load:,} records, which are only learned, there must be "
            f"some labelled {users.good_label!r} and some others; see --good-label and --shuffle"
        )
    result |= {"rejected": rejections.count, "skipped": rejections.skipped}
    print(json.dumps(result) if arguments.json else _as_text(result, users))
    return 0


def _records(source: Source, seed: int | None, advance: Callable[[int], None]) -> Iterator[Record]:
    for _, record in numbered_records(source, seed):
        advance(1)
        yield record


def _as_text(n: dict[str, Any], users: Users) -> str:
    lines = [
        f"The first {users.first_load:,} messages were learned. After that, users reported "
        f"{users.missed:.0%} of missed spam\nand {users.lost:.0%} of lost good mail, "
        f"{users.delay:,} messages late: {n['reported']:,} reports in all.\n",
        f"good mail lost   {n['good_lost_share']:7.2%}   {n['good_lost']:,} of {n['good']:,}",
        f"spam missed      {n['spam_missed_share']:7.2%}   {n['spam_missed']:,} of {n['spam']:,}",
    ]
    if n["withheld"]:
        lines.append(
            f"\n{n['withheld']:,} messages got no verdict and were delivered, because the filter "
            "had learned too little good mail or no spam. Try --shuffle."
        )
    return "\n".join(lines)
