"""A backup is one database with all that a folder held at one instant."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from billhook.connectors.state.checkpoints import read_blob, restore
from billhook.connectors.state.log import Entry
from billhook.connectors.state.pages import PAGES_SCHEMA, PAGES_TABLES
from billhook.connectors.state.sqlite import DATABASE, PAGES, Database, SqliteBlobs, lock_folder
from billhook.errors import BillhookError, ConfigError, Lost, Unavailable


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft, which takes the place of `path` only once it is whole and on disk."""
    try:
        with tempfile.TemporaryDirectory(prefix=".billhook-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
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


def restore_backup(path: Path, folder: Path) -> None:
    if not os.access(path, os.R_OK) or not path.is_file():
        raise BillhookError(f"cannot read {path}")
    with lock_folder(folder):
        if any(folder.glob("*.sqlite*")):
            raise ConfigError(f"state={str(folder)!r} already holds state; move it away first")
        with replacing(folder / DATABASE) as draft:
            shutil.copyfile(path, draft)
            _verify(draft, str(path))
            _split_pages(draft, folder / PAGES)


def _verify(path: Path, what: str) -> None:
    """Check all that a daemon would read, so that a bad copy is found while there is a good one."""
    try:
        with closing(Database(path)) as database:
            if not database.check_format() or database.rows("PRAGMA quick_check") != [("ok",)]:
                raise Lost("not a whole database")
            blobs = SqliteBlobs(database)
            for name in restore(blobs).blob_names() - {""}:
                read_blob(blobs, name, "part of the checkpoint")
            with database.transaction() as connection:
                for (entry,) in connection.execute("SELECT CAST(entry AS BLOB) FROM log"):
                    Entry.from_bytes(entry)
    except (Lost, Unavailable):
        raise BillhookError(f"{what} is damaged, or is not billhook's") from None
