"""What readers have worked out about an index's items, kept in its folder for the next run.

Any record can be computed again. So a cache that cannot be read counts as empty, and one that
cannot be written, as on a read-only or a full disk, stops nothing.
"""

from __future__ import annotations

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

_BUSY_SECONDS = 10
_SCHEMA = """CREATE TABLE IF NOT EXISTS records (
    kind TEXT, key BLOB, value BLOB, checksum INTEGER, UNIQUE (kind, key)
)"""


@dataclass(frozen=True)
class Cache:
    """The records of one `kind`, whose name must change with whatever changes their values."""

    path: Path
    kind: str

    def get(self, keys: Iterable[bytes]) -> Iterator[bytes | None]:
        """The value of each key, or None if it is missing or damaged."""
        asked = iter(keys)
        query = "SELECT value, checksum FROM records WHERE kind = ? AND key = ?"
        with suppress(sqlite3.Error), closing(self._connect("rw")) as sql:
            for key in asked:
                record = None
                with suppress(sqlite3.DatabaseError):
                    record = sql.execute(query, (self.kind, key)).fetchone()
                value, checksum = record or (b"", None)
                is_whole = isinstance(value, bytes) and zlib.crc32(key + value) == checksum
                yield zlib.decompress(value) if is_whole else None
        yield from (None for _ in asked)

    @contextmanager
    def writing(self, save_seconds: float) -> Iterator[Callable[[bytes, bytes], None]]:
        """Gives `put(key, value)`. Records are committed that often, and however the block ends."""
        records: list[tuple[str, bytes, bytes, int]] = []
        since, works = time.monotonic(), True

        def put(key: bytes, value: bytes) -> None:
            nonlocal since, works
            if works:
                value = zlib.compress(value, 1)
                records.append((self.kind, key, value, zlib.crc32(key + value)))
                if time.monotonic() - since >= save_seconds:
                    works, since = self._commit(records), time.monotonic()
                    records.clear()

        try:
            yield put
        finally:
            if records:
                self._commit(records)

    def _commit(self, records: list[tuple[str, bytes, bytes, int]], may_clear: bool = True) -> bool:
        try:
            with closing(self._connect("rwc")) as sql, sql:
                sql.execute(_SCHEMA)
                sql.executemany("REPLACE INTO records VALUES (?, ?, ?, ?)", records)
        except sqlite3.Error as error:
            if may_clear and error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with suppress(OSError):
                    self.path.unlink()
                return self._commit(records, may_clear=False)
            log.info("the matches are not kept in %s: %s", self.path.parent, error)
            return False
        return True

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(address, _BUSY_SECONDS, uri=True, check_same_thread=False)
