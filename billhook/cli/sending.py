"""The work of `billhook send`: read, rename, batch and pace the records."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import fields
from itertools import chain, islice

from billhook.cli.flags import settings_from
from billhook.cli.reading import Rejections, input_name, reading, say
from billhook.connectors.files import numbered_records
from billhook.connectors.files.source import Source
from billhook.connectors.json_text import to_json
from billhook.connectors.records import DEFAULT_TENANT, Layout, write_record
from billhook.connectors.senders import HttpSender, KafkaSender, Outgoing
from billhook.daemon.settings import Settings
from billhook.errors import BadRecord, BillhookError, ConfigError

_BATCH_RECORDS = 1_000
_BATCH_BYTES = 2**20
_BATCHES_PER_S = 20


def send(arguments: argparse.Namespace) -> int:
    if bool(arguments.kafka or arguments.topic or arguments.create_topic) and arguments.url:
        raise ConfigError("give either --url, or --kafka and --topic, not both")
    settings = settings_from(arguments)
    if not arguments.url and len(settings.topics) != 1:
        raise ConfigError("give --url URL, or --kafka HOST:PORT and one --topic NAME")
    wire, rejections, sent = _wire_layout(arguments, settings), Rejections(input_name(arguments)), 0
    seed = settings.model.seed if arguments.shuffle else None
    try:
        with (
            reading(arguments, settings.layout, rejections, "sending") as (source, advance),
            closing(_sender(arguments, settings)) as sender,
        ):
            records = _outgoing(source, seed, wire)
            if arguments.tenant:
                records = _with_tenants(records, arguments.tenant)
            for batch in paced(records, arguments.rate):
                refused = sender.send(batch)
                sent += len(batch) - len(refused)
                for line, reason in refused:
                    rejections(line, reason)
                advance(len(batch))
    except BillhookError, KeyboardInterrupt:
        if sent:
            say(f"stopped after {sent:,} confirmed records; the batch after them may have arrived")
        raise
    count = rejections.skipped
    skipped = f"; {count:,} skipped as deleted or not mail" if count else ""
    print(f"sent {sent:,} records; {rejections.count:,} rejected{skipped}")
    return 1 if rejections.count else 0


def _wire_layout(arguments: argparse.Namespace, settings: Settings) -> Layout:
    """Flags describe the file. Variables and the TOML file describe the daemon as well."""
    if arguments.keep_names:
        return settings.layout
    no_layout_flags = vars(arguments) | dict.fromkeys(each.name for each in fields(Layout))
    wire = settings_from(argparse.Namespace(**no_layout_flags)).layout
    if wire.label != settings.layout.label:
        say(f"sending {settings.layout.label!r} as {wire.label!r}; --keep-names leaves it as it is")
    return wire


def _sender(arguments: argparse.Namespace, settings: Settings) -> HttpSender | KafkaSender:
    if arguments.url:
        return HttpSender(arguments.url, timeout_s=arguments.timeout, notify=say)
    create, timeout_s = arguments.create_topic, arguments.timeout
    return KafkaSender(settings.access, settings.topics[0], create=create, timeout_s=timeout_s)


def _outgoing(source: Source, seed: int | None, wire: Layout) -> Iterator[Outgoing]:
    for line, record in numbered_records(source, seed):
        try:
            yield Outgoing(line, record.tenant, to_json(write_record(record, wire)))
        except BadRecord as error:
            source.reject(line, f"{error}; rename it, or see --keep-names")


def _with_tenants(records: Iterator[Outgoing], field: str) -> Iterator[Outgoing]:
    """`export --tenant ann` names a tenant. Meant so here, it would train the wrong model."""
    first = list(islice(records, _BATCH_RECORDS))
    if {record.tenant for record in first} == {DEFAULT_TENANT}:
        raise ConfigError(
            f"--tenant names a field, and the first {len(first):,} records have no tenant in "
            f"{field!r}; to send them all to one tenant, give --tenant-as"
        )
    return chain(first, records)


def paced(
    records: Iterable[Outgoing],
    rate: float | None,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[list[Outgoing]]:
    """Yield batches at `rate` records a second. Time lost to a stall is not made up in a burst."""
    if rate is None:
        yield from _batches(records, _BATCH_RECORDS)
        return
    due = clock()
    for batch in _batches(records, max(1, min(_BATCH_RECORDS, int(rate / _BATCHES_PER_S)))):
        due = max(due + len(batch) / rate, clock())
        sleep(max(0, due - clock()))
        yield batch


def _batches(records: Iterable[Outgoing], most: int) -> Iterator[list[Outgoing]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.json)
        if len(batch) == most or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
