"""Journals: sequences of JSON entries on disk, which are found by number or by name.

Entries are appended and never changed. They go from the old end, or by being erased. What a journal
holds depends on the log alone; how it is cut into pages does not, and must never show.
"""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import orjson
import zstandard

from billhook.connectors.state.log import now_ms
from billhook.connectors.state.pages import Page, Pages

PAGE_BYTES = 64 * 1024
"""Before compression. Larger pages shrink more, and take longer to read one entry from."""
UNWRITTEN_BYTES = 8 * 2**20
CACHED_PAGES = 32
_ERASED = b"null"
_PAGE_OVERHEAD, _KEY_OVERHEAD = 100, 40
"""About the bytes on disk for a page beyond its body, and for a key in the page and the index."""


@dataclass
class Journal:
    """All that a checkpoint holds of one. Its entries are those from `start` up to `end`."""

    number: int
    start: int = 0
    end: int = 0
    known_from: int = 0
    """The entries from here up to `start` have gone, but their names are still recognised."""
    size: int = 0
    """Bytes on disk."""
    erased: set[int] = field(default_factory=set)
    """Entries that count as gone, and may not yet have been overwritten."""

    def __len__(self) -> int:
        return self.end - self.start


@dataclass
class _OpenPage:
    journal: Journal
    first: int
    lines: list[bytes] = field(default_factory=list)
    keys: list[tuple[int, int]] = field(default_factory=list)
    size: int = 0
    newest_ms: int = 0


class Journals:
    """A shard's journals. Only its learner may use them, but any thread may call `walk` and
    `newest`."""

    def __init__(self, pages: Pages, on_loss: Callable[[str], None]) -> None:
        self.pages, self._on_loss = pages, on_loss
        self.written_bytes = self.read_bytes = 0
        self.on_disk: set[int] = set()
        """The journals that have pages."""
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._open: dict[int, _OpenPage] = {}
        self._full: list[_OpenPage] = []
        self._unwritten: dict[tuple[int, int], bytes] = {}
        self._unwritten_bytes = 0
        self._latest: dict[tuple[int, str], tuple[int, int | None]] = {}
        """Each name's key and its newest entry, for the names that were used since the last
        write."""
        self._cached: dict[tuple[int, int], list[bytes]] = {}
        """The lines of the pages that were read lately, by journal and first entry."""

    def append(self, journal: Journal, entry: Any, names: Iterable[str], timestamp_ms: int) -> None:
        """Add an entry under some names. Its number is what `journal.end` was."""
        line, number = orjson.dumps(entry, default=tuple), journal.end
        if (page := self._open.get(journal.number)) is None:
            page = self._open[journal.number] = _OpenPage(journal, number)
        for name in names:
            known = self._latest.get((journal.number, name))
            key = known[0] if known else _key(journal, name)
            self._latest[journal.number, name] = key, number
            page.keys.append((key, number))
        page.lines.append(line)
        page.size, page.newest_ms = page.size + len(line), max(page.newest_ms, timestamp_ms)
        journal.end, self._unwritten[journal.number, number] = number + 1, line
        if page.size >= PAGE_BYTES:
            self._full.append(self._open.pop(journal.number))
        self._unwritten_bytes += len(line)
        if self._unwritten_bytes >= UNWRITTEN_BYTES:
            self.write()

    def write(self) -> None:
        """Put all that was appended into pages."""
        if sealed := [self._sealed(page) for page in (*self._full, *self._open.values())]:
            self.pages.put(sealed)
        self._open, self._full, self._unwritten, self._latest = {}, [], {}, {}
        self._unwritten_bytes = 0

    def _sealed(self, page: _OpenPage) -> Page:
        body = self._compressor.compress(b"\n".join(page.lines))
        size = len(body) + _PAGE_OVERHEAD + _KEY_OVERHEAD * len(page.keys)
        page.journal.size += size
        self.written_bytes += size
        self.on_disk.add(page.journal.number)
        # A page that was stamped in the future would keep all later ones from expiring.
        newest_ms, count = min(page.newest_ms, now_ms()), len(page.lines)
        return Page(
            page.journal.number, page.first + count - 1, count, newest_ms, size, page.keys, body
        )

    def look_up(self, wanted: Iterable[tuple[Journal, str]]) -> None:
        """Find many names at once, so that `latest` need not ask for each."""
        keys = {
            (journal.number, name): _key(journal, name)
            for journal, name in wanted
            if (journal.number, name) not in self._latest
        }
        if keys:
            found = zip(keys.values(), self.pages.latest(keys.values()), strict=True)
            self._latest.update(zip(keys, found, strict=True))

    def latest(self, journal: Journal, name: str) -> int | None:
        """Return the number of the newest entry with this name, even if that entry has gone."""
        if (journal.number, name) not in self._latest:
            self.look_up([(journal, name)])
        number = self._latest[journal.number, name][1]
        return None if number is None or number < journal.known_from else number

    def named(self, journal: Journal, name: str) -> Iterator[tuple[int, Any]]:
        """Yield each entry that has this name with its number, oldest first."""
        if (newest := self.latest(journal, name)) is not None:
            if (journal.number, newest) in self._unwritten:
                self.write()
            for number in self.pages.numbers(_key(journal, name)):
                if (entry := self.read(journal, number)) is not None:
                    yield number, entry

    def read(self, journal: Journal, number: int | None) -> Any:
        """Return an entry, or None if it has gone."""
        if number is None or number < journal.start or number in journal.erased:
            return None
        if line := self._unwritten.get((journal.number, number)):
            return self._parse(line)
        for (owner, first), lines in reversed(self._cached.items()):
            if owner == journal.number and 0 <= number - first < len(lines):
                return self._parse(lines[number - first])
        for page in self.pages.between(journal.number, number):
            first, lines = page.last + 1 - page.entries, self._lines(page)
            self._cached[journal.number, first] = lines
            if len(self._cached) > CACHED_PAGES:
                del self._cached[next(iter(self._cached))]
            if number >= first:
                return self._parse(lines[number - first])
        return None

    def walk(self, journal: Journal, first: int, stop: int) -> Iterator[list[tuple[int, Any]]]:
        """Yield the written entries from `first` up to `stop` with their numbers, some at a
        time."""
        first, limit = max(first, journal.start), min(8, stop - first)
        while first < stop and (pages := self.pages.between(journal.number, first, limit=limit)):
            yield [
                (number, self._parse(line))
                for page in pages
                for number, line in enumerate(self._lines(page), page.last + 1 - page.entries)
                if first <= number < stop and line != _ERASED and number not in journal.erased
            ]
            first = pages[-1].last + 1

    def newest(self, journal: Journal, name: str) -> Iterator[Any]:
        """Yield the written entries that have this name, newest first."""
        for number in reversed(self.pages.numbers(_key(journal, name))):
            for entries in self.walk(journal, number, number + 1):
                yield from (entry for _, entry in entries)

    def _parse(self, line: bytes) -> Any:
        self.read_bytes += len(line)
        return orjson.loads(line)

    def _lines(self, page: Page) -> list[bytes]:
        try:
            return zstandard.decompress(page.body).split(b"\n") if page.body else _blank(page)
        except zstandard.ZstdError:
            self._on_loss(f"a page of {page.entries:,} kept records or labels is damaged")
            return _blank(page)

    def drop_before(self, journal: Journal, number: int) -> None:
        self.write()
        for last, _, size in self.pages.extents(journal.number, journal.start):
            if last >= number:
                break
            journal.size -= size
        journal.start = max(journal.start, number)

    def overwrite(self, journal: Journal, numbers: Sequence[int]) -> None:
        """Take the text of erased entries off the disk. `numbers` is sorted."""
        at = 0
        while at < len(numbers) and (found := self.pages.between(journal.number, numbers[at])):
            [page] = found
            lines, stop = self._lines(page), bisect(numbers, page.last)
            for number in numbers[at:stop]:
                if number > page.last - page.entries:
                    lines[number - page.last - 1] = _ERASED
            body = page.body and self._compressor.compress(b"\n".join(lines))
            self.pages.put([page._replace(body=body)])
            at = stop
        self._cached.clear()


def _key(journal: Journal, name: str) -> int:
    """Names may be addresses, and outlive their entries, so only this hash of each is kept."""
    digest = blake2b(name.encode(), digest_size=8, salt=journal.number.to_bytes(8)).digest()
    return int.from_bytes(digest, signed=True)


def _blank(page: Page) -> list[bytes]:
    return [_ERASED] * page.entries
