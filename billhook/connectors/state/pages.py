"""Pages of entries on local disk, with an index from the entries' keys to their numbers.

A *journal* is a numbered sequence of entries. A *page* holds consecutive entries of one journal,
compressed together. Pages are only ever added at a journal's end, so a checkpoint needs to hold no
more than where each journal ended: whatever lies past that is cut off before the log is replayed.
"""

import sqlite3
import struct
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from billhook.errors import Unavailable

PAGES_TABLES = ("pages", "keys")
PAGES_SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    journal INTEGER, last INTEGER, newest_ms INTEGER, size INTEGER, has_body INTEGER, page BLOB,
    PRIMARY KEY (journal, last)
);
CREATE TABLE IF NOT EXISTS keys (
    key INTEGER, number INTEGER, PRIMARY KEY (key, number)
) WITHOUT ROWID;
"""
_PRAGMAS = "PRAGMA secure_delete = ON; PRAGMA cache_size = -16384;"
FULL_SYNC = "PRAGMA fullfsync = ON;"
"""On macOS a plain fsync leaves data in the drive's cache. Elsewhere this changes nothing."""
_DURABLE = FULL_SYNC + (
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;"
)

_HEADER = struct.Struct("<qqIqII")
# SQLite lets go of the interpreter for each row, and getting it back from a busy thread is slow.
# So many rows go in or out as one JSON value.
_PAIRS = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"


class Page(NamedTuple):
    journal: int
    last: int
    """The number of its last entry."""
    entries: int
    newest_ms: int
    size: int
    """The bytes that it took on disk when it was written, with its part of the index."""
    keys: list[Any]
    """Pairs of a key and the number of an entry that has it."""
    body: bytes
    """Empty once only the keys are kept."""

    def to_bytes(self) -> bytes:
        keys = np.array(self.keys, "<i8").tobytes()
        return b"".join((_HEADER.pack(*self[:5], len(keys)), keys, self.body))

    @classmethod
    def from_bytes(cls, data: bytes) -> Page:
        journal, last, entries, newest_ms, size, key_bytes = _HEADER.unpack_from(data)
        keys = np.frombuffer(data, "<i8", key_bytes // 8, _HEADER.size).reshape(-1, 2).tolist()
        return cls(journal, last, entries, newest_ms, size, keys, data[_HEADER.size + key_bytes :])


class Extent(NamedTuple):
    last: int
    newest_ms: int
    size: int


class Pages:
    """One shard's pages. Any thread may read. Changes last only once `commit` has returned.

    With no `path` they are in a temporary file that has no name, and so dies with the process.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._name, self._lock = path or "the temporary folder (TMPDIR)", threading.RLock()
        try:
            if path:
                path.touch(0o600)  # It will hold users' text.
            self._connection = sqlite3.connect(path or "", check_same_thread=False)
            self._connection.executescript(_DURABLE * bool(path) + _PRAGMAS + PAGES_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(f"{self._name}: {error}") from None

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._connection
        except sqlite3.Error as error:
            raise Unavailable(f"{self._name}: {error}") from None

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._using() as connection:
            return connection.execute(query, values).fetchall()

    def catch_up(self) -> bool:
        """Do some of what has to be done before the pages can be used. Return whether all is."""
        return True

    def put(self, pages: Sequence[Page]) -> None:
        """Add pages, or replace pages that have the same keys."""
        rows = [(e.journal, e.last, e.newest_ms, e.size, bool(e.body), e.to_bytes()) for e in pages]
        keys = orjson.dumps([pair for page in pages for pair in page.keys]).decode()
        with self._using() as connection:
            connection.executemany("REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?)", rows)
            connection.execute(f"INSERT OR IGNORE INTO keys {_PAIRS} ORDER BY 1", (keys,))

    def delete(self, pages: Sequence[Page]) -> None:
        keys = orjson.dumps([pair for page in pages for pair in page.keys]).decode()
        with self._using() as connection:
            places = [page[:2] for page in pages]
            connection.executemany("DELETE FROM pages WHERE journal = ? AND last = ?", places)
            connection.execute(f"DELETE FROM keys WHERE (key, number) IN ({_PAIRS})", (keys,))

    def between(self, journal: int, first: int, stop: int = 2**62, limit: int = 1) -> list[Page]:
        """Return the first pages whose last entries are numbered from `first` up to `stop`."""
        query = "SELECT page FROM pages WHERE journal = ? AND last >= ? AND last < ? ORDER BY last"
        found = self._rows(f"{query} LIMIT ?", journal, first, stop, limit)
        return [Page.from_bytes(data) for (data,) in found]

    def extents(self, journal: int, first: int) -> Iterator[Extent]:
        """Describe the pages from the one that holds entry `first` on, without reading them."""
        query = "SELECT last, newest_ms, size FROM pages WHERE journal = ? AND last >= ?"
        limit = 1
        while found := self._rows(f"{query} ORDER BY last LIMIT ?", journal, first, limit):
            yield from map(Extent._make, found)
            first, limit = found[-1][0] + 1, min(4 * limit, 1_024)

    def first_with_body(self, journal: int, stop: int) -> int:
        """Return the number after the last page before `stop` that is only keys."""
        query = "SELECT last + 1 FROM pages WHERE journal = ? AND last < ? AND NOT has_body"
        return next(iter(self._rows(f"{query} ORDER BY last DESC LIMIT 1", journal, stop)), [0])[0]

    def ends(self) -> dict[int, int]:
        """Return the number after each journal's last entry."""
        return dict(self._rows("SELECT journal, max(last) + 1 FROM pages GROUP BY journal"))

    def latest(self, keys: Iterable[int]) -> list[int | None]:
        """Return the highest number that each key has."""
        newest = "SELECT max(number) FROM keys WHERE keys.key = wanted.value"
        query = f"SELECT json_group_array(({newest})) FROM json_each(?) AS wanted"
        return orjson.loads(self._rows(query, orjson.dumps(list(keys)).decode())[0][0])

    def numbers(self, key: int) -> list[int]:
        [(found,)] = self._rows("SELECT json_group_array(number) FROM keys WHERE key = ?", key)
        return sorted(orjson.loads(found))

    def commit(self) -> None:
        """After a failure nothing since the last commit can be relied on."""
        with self._using() as connection:
            connection.commit()

    def roll_back(self) -> None:
        with self._using() as connection:
            connection.rollback()

    def wipe(self) -> None:
        """Empty the write-ahead file, which holds copies of pages that have gone."""
        with self._using() as connection:
            if not connection.in_transaction:
                empty_wal(connection)

    def close(self) -> None:
        with self._lock:
            self._connection.close()


def empty_wal(connection: sqlite3.Connection) -> None:
    """A backup in progress is not waited for."""
    [(wait_ms,)] = connection.execute("PRAGMA busy_timeout")
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        connection.execute(f"PRAGMA busy_timeout = {wait_ms}")
