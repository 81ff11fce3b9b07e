"""A backup is one database with all that a folder held at one instant."""

import fcntl
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import zstandard

from billhook.connectors.state.checkpoints import read_blob, restore
from billhook.connectors.state.log import Entry
from billhook.connectors.state.pages import PAGES_SCHEMA, PAGES_TABLES, Page
from billhook.connectors.state.sqlite import DATABASE, PAGES, Database, SqliteBlobs, lock_folder
from billhook.errors import BillhookError, ConfigError, Lost, Unavailable

KAFKA_BACKUP = int.from_bytes(b"bhkf")
"""SQLite's `application_id` in a backup of state on Kafka."""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There fsync leaves data in the drive's cache.
            with suppress(OSError):  # A network volume lacks this.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft, which takes the place of `path` only once it is whole and on disk."""
    try:
        with tempfile.TemporaryDirectory(prefix=".billhook-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            _sync(draft)
            draft.replace(path)
        _sync(path.parent)  # Or a power cut could undo the rename.
    except OSError as error:
        raise BillhookError(f"cannot write {path}: {error.strerror}") from None


def back_up(folder: Path, path: Path) -> None:
    if not (folder / DATABASE).is_file():
        raise ConfigError(f"state={str(folder)!r} holds no state")
    if path.resolve().parent == folder.resolve():
        raise ConfigError("a backup must go outside the state folder")
    with replacing(path) as draft, closing(Database(folder / DATABASE)) as database:
        database.rows("VACUUM INTO ?", str(draft))
        # Second, because pages are written before the checkpoint that counts on them.
        if (folder / PAGES).is_file():
            _copy_pages(folder / PAGES, draft)
        _verify(draft, f"the state in {folder}")


def _copy_pages(source: Path, target: Path) -> None:
    with closing(Database(target)) as database, database.transaction() as connection:
        connection.executescript(PAGES_SCHEMA)
        connection.execute("ATTACH ? AS source", (str(source),))
        for table in PAGES_TABLES:
            connection.execute(f"INSERT INTO main.{table} SELECT * FROM source.{table}")


def _split_pages(draft: Path, path: Path) -> None:
    """Move a backup's pages into a file of their own."""
    with closing(Database(draft)) as database:
        if database.rows("SELECT 1 FROM sqlite_master WHERE name = 'pages'"):
            with replacing(path) as pages:
                _copy_pages(draft, pages)
            for table in PAGES_TABLES:
                database.rows(f"DROP TABLE {table}")
            database.rows("VACUUM")


def check_readable(path: Path) -> None:
    if not os.access(path, os.R_OK) or not path.is_file():
        raise BillhookError(f"cannot read {path}")


def restore_backup(path: Path, folder: Path, forget_positions: bool = False) -> None:
    check_readable(path)
    with lock_folder(folder):
        if any(folder.glob("*.sqlite*")):
            raise ConfigError(f"state={str(folder)!r} already holds state; move it away first")
        with replacing(folder / DATABASE) as draft:
            shutil.copyfile(path, draft)
            _verify(draft, str(path))
            _split_pages(draft, folder / PAGES)
            if forget_positions:
                with closing(Database(draft)) as database:
                    database.rows("DELETE FROM inputs")


@contextmanager
def verifying(path: Path, what: str, *, of_kafka: bool) -> Iterator[None]:
    """Check a backup's database, and put any loss that the caller then finds into plain words."""
    try:
        with closing(Database(path)) as database:
            if not database.check_format() or database.rows("PRAGMA quick_check") != [("ok",)]:
                raise Lost("not a whole database")
            if (database.rows("PRAGMA application_id") == [(KAFKA_BACKUP,)]) != of_kafka:
                kind = "a folder" if of_kafka else "state on Kafka"
                raise ConfigError(
                    f"{what} is a backup of {kind}, and can only be restored as that; "
                    "billhook export and import move models from one kind of state to the other"
                )
        yield
    except Lost, Unavailable:
        raise BillhookError(f"{what} is damaged, or is not billhook's") from None


def check_page(data: bytes) -> None:
    try:
        if body := Page.from_bytes(data).body:
            zstandard.decompress(body)
    except struct.error, ValueError, zstandard.ZstdError:
        raise Lost("a page of kept records is damaged") from None


def _verify(path: Path, what: str) -> None:
    """Check all that a daemon would read, so that a bad copy is found while there is a good one."""
    with verifying(path, what, of_kafka=False), closing(Database(path)) as database:
        blobs = SqliteBlobs(database)
        for name in restore(blobs).blob_names() - {""}:
            read_blob(blobs, name, "part of the checkpoint")
        with database.transaction() as connection:
            for (entry,) in connection.execute("SELECT CAST(entry AS BLOB) FROM log"):
                Entry.from_bytes(entry)
