"""The file that holds a backup of state on Kafka: one SQLite database for all the shards."""

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from billhook.connectors.state.backup import KAFKA_BACKUP, check_page, verifying
from billhook.connectors.state.checkpoints import Checkpoint, read_blob, restore
from billhook.connectors.state.kafka.changelog import Change
from billhook.connectors.state.kafka.claim import Assembler
from billhook.connectors.state.log import Entry
from billhook.connectors.state.sqlite import FORMAT, Database
from billhook.errors import Lost

SCHEMA = f"""
CREATE TABLE about (shards INTEGER NOT NULL, taken_ms INTEGER NOT NULL);
CREATE TABLE inputs (
    topic TEXT, partition INTEGER, topic_id TEXT NOT NULL, offset INTEGER NOT NULL,
    item INTEGER NOT NULL, PRIMARY KEY (topic, partition)
);
CREATE TABLE blobs (shard INTEGER, name TEXT, blob BLOB NOT NULL, PRIMARY KEY (shard, name));
CREATE TABLE log_messages (
    shard INTEGER, position INTEGER, key BLOB NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (shard, position)
);
CREATE TABLE shard_pages (
    shard INTEGER, journal INTEGER, last INTEGER, page BLOB NOT NULL,
    PRIMARY KEY (shard, journal, last)
);
PRAGMA application_id = {KAFKA_BACKUP};
PRAGMA user_version = {FORMAT};
"""


class ArchivedBlobs(NamedTuple):
    archive: Archive
    shard: int

    def names(self, prefix: str = "") -> list[str]:
        query = "SELECT name FROM blobs WHERE shard = ? AND name GLOB ?"
        return [name for (name,) in self.archive.rows(query, self.shard, f"{prefix}*")]

    def get(self, name: str) -> bytes | None:
        query = "SELECT CAST(blob AS BLOB) FROM blobs WHERE shard = ? AND name = ?"
        return next(iter(self.archive.rows(query, self.shard, name)), [None])[0]


class Archive(Database):
    @property
    def shards(self) -> int:
        return self.rows("SELECT shards FROM about")[0][0]

    def checkpoint(self, shard: int) -> Checkpoint:
        return restore(ArchivedBlobs(self, shard))

    def log_messages(self, shard: int) -> Generator[Any]:
        """Yield each one's position, key and value."""
        query = "SELECT position, key, value FROM log_messages WHERE shard = ? ORDER BY position"
        return self._each(query, shard)

    def pages(self, shard: int) -> Generator[Change]:
        query = "SELECT journal, last, page FROM shard_pages WHERE shard = ? ORDER BY journal, last"
        with closing(self._each(query, shard)) as rows:
            yield from (((journal, last), page) for journal, last, page in rows)

    def change_pages(self, shard: int, changes: Iterable[Change]) -> None:
        put = "REPLACE INTO shard_pages VALUES (?, ?, ?, ?)"
        delete = "DELETE FROM shard_pages WHERE shard = ? AND journal = ? AND last = ?"
        with self.transaction() as connection:
            for place, page in changes:
                if page is None:
                    connection.execute(delete, (shard, *place))
                else:
                    connection.execute(put, (shard, *place, page))

    def _each(self, query: str, *values: Any) -> Generator[Any]:
        with self.transaction() as connection, closing(connection.execute(query, values)) as rows:
            yield from rows


def verify_archive(path: Path, what: str) -> None:
    """Check all that a daemon would read, so that a bad copy is found while there is a good one."""
    with verifying(path, what, of_kafka=True), closing(Archive(path)) as archive:
        for shard in range(archive.shards):
            _verify_shard(archive, shard)


def _verify_shard(archive: Archive, shard: int) -> None:
    for name in archive.checkpoint(shard).blob_names() - {""}:
        read_blob(ArchivedBlobs(archive, shard), name, "part of the checkpoint")
    entries = Assembler()
    with closing(archive.log_messages(shard)) as messages:
        for message in messages:
            entries.add(*message)
            for _, data in entries.take():
                Entry.from_bytes(data)
    if not entries.between_entries:
        raise Lost("a log entry lacks a piece")
    with closing(archive.pages(shard)) as pages:
        for _, page in pages:
            check_page(page or b"")
