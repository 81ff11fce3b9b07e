"""State in one folder: a single shard, whose log, blobs and input positions share a database.

Its pages are in a second one, so that writing them never holds up the log.
"""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from kafka import TopicPartition

from billhook.connectors.kafka.positions import Position, Share
from billhook.connectors.state.backlog import Backlog
from billhook.connectors.state.log import Entry, Stretch
from billhook.connectors.state.pages import FULL_SYNC, Pages, empty_wal
from billhook.connectors.state.protocols import Advance
from billhook.connectors.state.receipts import Receipt, Receipts
from billhook.errors import ConfigError, Lost, NewerState, Unavailable

FORMAT = 2
DATABASE, PAGES = "state.sqlite", "records.sqlite"
STRETCH_RECORDS = 10_000
STRETCH_BYTES = 8 * 2**20
WAIT_S = 0.2
BUSY_S = 30
UNREADY_S = 5.0
"""How long a failed append is a problem. If it stayed one, a balancer would send no next."""

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "journal_size_limit = 67108864",
    "secure_delete = ON",
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE log (position INTEGER PRIMARY KEY, records INTEGER NOT NULL, entry BLOB NOT NULL);
CREATE TABLE log_end (position INTEGER NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, blob BLOB NOT NULL);
CREATE TABLE inputs (
    topic TEXT, partition INTEGER, topic_id TEXT NOT NULL, offset INTEGER NOT NULL,
    item INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (topic, partition)
);
INSERT INTO log_end VALUES (0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_UPGRADE_1 = f"""
BEGIN;
ALTER TABLE inputs ADD COLUMN item INTEGER NOT NULL DEFAULT 0;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def lock_folder(folder: Path) -> IO[str]:
    """Become the folder's one writer until the returned file is closed or the process dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise ConfigError(f"state={str(folder)!r} cannot be written: {error.strerror}") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise ConfigError(f"state={str(folder)!r} is in use by another daemon") from None
    return lock


class Database:
    """A connection that threads take turns on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        try:
            with suppress(FileExistsError):  # It will hold users' text.
                path.touch(0o600, exist_ok=False)
            self._connection = sqlite3.connect(path, check_same_thread=False, timeout=BUSY_S)
            self._connection.execute(FULL_SYNC)
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(f"{path}: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection:
                yield self._connection
        except sqlite3.Error as error:
            raise Unavailable(f"{self._path}: {error}") from None

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def check_format(self) -> int:
        [(version,)] = self.rows("PRAGMA user_version")
        if version > FORMAT:
            raise NewerState(str(self._path))
        return version

    def close(self) -> None:
        with self._lock:
            self._connection.close()


class SqliteBlobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self, prefix: str = "") -> list[str]:
        found = self._database.rows("SELECT name FROM blobs WHERE name GLOB ?", f"{prefix}*")
        return [name for (name,) in found]

    def get(self, name: str) -> bytes | None:
        found = self._database.rows("SELECT CAST(blob AS BLOB) FROM blobs WHERE name = ?", name)
        return found[0][0] if found else None


class SqliteClaim:
    log_id = ""

    def __init__(
        self, reader: Database, writer: Database, appended: threading.Event, pages: Pages
    ) -> None:
        self.pages = pages
        self._reader, self._writer, self._appended = reader, writer, appended

    def continues(self, log_id: str) -> bool:
        return log_id == self.log_id

    def first_position(self) -> int:
        first = "SELECT coalesce((SELECT min(position) FROM log), position) FROM log_end"
        return self._reader.rows(first)[0][0]

    def read(self, position: int) -> Stretch:
        self._appended.clear()
        stretch = self._read(position)
        if not stretch.entries and self._appended.wait(WAIT_S):
            return self._read(position)
        return stretch

    def _read(self, position: int) -> Stretch:
        entries: list[tuple[int, bytes]] = []
        records = size = 0
        query = "SELECT position, records, CAST(entry AS BLOB) FROM log WHERE position >= ?"
        with (
            self._reader.transaction() as connection,
            closing(connection.execute(f"{query} ORDER BY position", (position,))) as rows,
        ):
            for found, count, entry in rows:
                if found != position + len(entries):
                    raise Lost(f"the log lacks entry {position + len(entries)}")
                entries.append((found, entry))
                records, size = records + count, size + len(entry)
                if records >= STRETCH_RECORDS or size >= STRETCH_BYTES:
                    return Stretch(entries, position + len(entries), is_cut_short=True)
        return Stretch(entries, position + len(entries))

    def write(self, put: Mapping[str, bytes], drop: Collection[str] = ()) -> None:
        with self._writer.transaction() as connection:
            connection.executemany("DELETE FROM blobs WHERE name = ?", zip(drop))
            connection.executemany("REPLACE INTO blobs VALUES (?, ?)", put.items())

    def trim(self, position: int) -> None:
        self._writer.rows("DELETE FROM log WHERE position < ?", position)

    def announce(self, receipts: Sequence[Receipt]) -> None:
        """A folder has only one daemon."""

    def wipe(self) -> None:
        self.pages.wipe()
        with self._reader.transaction(), self._writer.transaction() as connection:
            empty_wal(connection)

    def close(self) -> None:
        """The folder's lock is the claim, and it lasts as long as the state is open."""
        self.pages.close()


class SqliteState:
    def __init__(self, folder: Path) -> None:
        self.backlog, self.receipts, self._folder = Backlog(), Receipts(), folder
        self._lock = lock_folder(folder)
        self._appended = threading.Event()
        self._failure = ("", -UNREADY_S)
        self._writer, self._reader = Database(folder / DATABASE), Database(folder / DATABASE)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        version = self._writer.check_format()
        for pragma in _PRAGMAS:
            self._writer.rows(f"PRAGMA {pragma}")
        if version < FORMAT:
            with self._writer.transaction() as connection:
                connection.executescript(_UPGRADE_1 if version else _SCHEMA)
        for row in self._reader.rows("SELECT position, records, length(entry) FROM log ORDER BY 1"):
            self.backlog.add(0, *row)

    def start(self) -> None:
        """Nothing runs in the background."""

    def problems(self) -> list[str]:
        failure, at = self._failure
        return [failure] if time.monotonic() - at < UNREADY_S else []

    def shard_count(self) -> int:
        return 1

    def owned(self) -> frozenset[int]:
        return frozenset({0})

    def claim(self, shard: int) -> SqliteClaim:
        return SqliteClaim(self._reader, self._writer, self._appended, Pages(self._folder / PAGES))

    def blobs(self, shard: int) -> SqliteBlobs:
        return SqliteBlobs(self._reader)

    def share(self, partitions: Collection[TopicPartition]) -> Share:
        rows = self._reader.rows("SELECT topic, partition, topic_id, offset, item FROM inputs")
        positions = {TopicPartition(*row[:2]): Position(*row[2:]) for row in rows}
        return Share(frozenset(partitions), positions)

    def holds(self, share: Share) -> bool:
        return True

    def append(
        self, entries: Sequence[tuple[int, Entry]], advance: Advance | None = None
    ) -> list[int]:
        try:
            return self._append(entries, advance)
        except Unavailable as error:
            self._failure = f"cannot append to the log: {error}", time.monotonic()
            raise

    def _append(self, entries: Sequence[tuple[int, Entry]], advance: Advance | None) -> list[int]:
        encoded = [(entry.records, entry.to_bytes()) for _, entry in entries]
        inputs = [(*at, *to) for at, to in advance.positions.items()] if advance else []
        # One transaction: a crash between log and inputs would lose records or repeat them.
        with self._writer.transaction() as connection:
            [(end,)] = connection.execute("SELECT position FROM log_end")
            rows = [(position, *each) for position, each in enumerate(encoded, end)]
            connection.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
            connection.execute("UPDATE log_end SET position = ?", (end + len(rows),))
            connection.executemany("REPLACE INTO inputs VALUES (?, ?, ?, ?, ?)", inputs)
        for position, records, entry in rows:
            self.backlog.add(0, position, records, len(entry))
        self._appended.set()
        return [position for position, *_ in rows]

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        self._lock.close()
