"""The index's format. `docs/formats.md` describes it.

A writer appends signatures, flushes them, and only then commits the rows that point to them. Rows
never point to bytes that may change, so a reader's snapshot stays right whatever happens next.
"""

from __future__ import annotations

import json
import os
import re
import sqlite3
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.backends.context.tables import BYTE_TABLES, IMAGE_TABLES, starts
from gpucomp.errors import GpucompError, InputError
from gpucomp.io.depth import Scale
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.folders import INDEX_STEM
from gpucomp.io.items import Reading

VERSION = 2
SIGNATURE_TYPE = np.dtype("<u2")
#: An entry's `row` if it is a whole file, and if it was added from memory under a name.
WHOLE_FILE, IN_MEMORY = -1, -2

_CATALOGUE = f"{INDEX_STEM}sqlite"
_BUSY_SECONDS = 60
_SCHEMA = """
CREATE TABLE meta (document BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE items (
    place BLOB PRIMARY KEY, path BLOB, row INTEGER, name BLOB, label BLOB,
    size INTEGER, modified INTEGER, slot INTEGER, signature_checksum INTEGER, checksum INTEGER
) WITHOUT ROWID;
"""


class Entry(NamedTuple):
    """One item. `path` is absolute, `row` is its place in a stack, and `label` may be empty."""

    path: str
    row: int
    name: str
    label: str
    size: int
    modified: int
    slot: int = -1
    signature_checksum: int = 0

    def place(self) -> bytes:
        """The item's key. Keys sort as a folder is walked, so ties break as they would there."""

        def number(digits: re.Match[bytes]) -> bytes:
            significant = digits[0].lstrip(b"0")
            return bytes([1, min(len(significant), 255)]) + significant

        parts = _encoded(self.path).split(os.sep.encode())
        keys = (re.sub(rb"\d+", number, part) + b"\0" + part + b"\0" for part in parts)
        return b"".join(keys) + (self.row - IN_MEMORY).to_bytes(5, "big")


@dataclass(frozen=True)
class Meta:
    """What holds for the whole index.

    Attributes:
        generation: Numbers the file of signatures, which is written afresh to reclaim space.
        slots: The signatures in that file, those of removed items included.
        serial: How many items have been added from memory, which names the next.
        home: Where the index was when files were last added, from which a move is noticed.
    """

    version: int = VERSION
    items: int = 0
    are_images: bool = True
    reading: Reading = field(default_factory=Reading)
    scale: Scale = field(default_factory=Scale)
    generation: int = 0
    slots: int = 0
    serial: int = 0
    home: str = ""

    @property
    def width(self) -> int:
        return starts(IMAGE_TABLES if self.are_images else BYTE_TABLES)[-1]

    @property
    def signature_bytes(self) -> int:
        return self.width * SIGNATURE_TYPE.itemsize


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_index(path: PathLike) -> bool:
    return os.path.isfile(os.path.join(path, _CATALOGUE))  # noqa: PTH113, PTH118  Forgives odd names.


def signature_file(folder: Path, generation: int) -> Path:
    return folder / f"{INDEX_STEM}{generation}.signatures"


def damaged(folder: PathLike, cause: object) -> InputError:
    return InputError(
        f"{folder}: this index is damaged ({cause}); delete it and add the items again"
    )


def create(folder: Path) -> None:
    """Make an empty index in one step, unless `folder` is one already."""
    if is_index(folder):
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: not an index, and not empty; give a new name for the index")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (fresh := Path(scratch, "index")).mkdir()
        signature_file(fresh, 0).touch()
        (fresh / _CATALOGUE).touch()
        with Catalogue.open(fresh) as catalogue:
            catalogue.connection.executescript(_SCHEMA)
            catalogue.commit(Meta())
        try:
            fresh.replace(folder)
        except OSError:
            if not is_index(folder):  # Otherwise another process has just made it.
                raise


class Catalogue:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self.connection = folder, connection

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Catalogue]:
        if not is_index(folder):
            raise InputError(f"{folder}: not an index; make one with `gpucomp index add`")
        try:
            with closing(sqlite3.connect(folder / _CATALOGUE, _BUSY_SECONDS)) as connection:
                connection.text_factory = bytes
                yield cls(folder, connection)
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise damaged(folder, error) from error
            raise GpucompError(f"{folder}: {error}") from error
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged schema.
            raise damaged(folder, "its tables are wrong") from error

    def meta(self) -> Meta:
        found = self.connection.execute("SELECT document, checksum FROM meta").fetchall()
        if (
            len(found) != 1
            or not isinstance(found[0][0], bytes)
            or zlib.crc32(found[0][0]) != found[0][1]
        ):
            raise damaged(self.folder, "its description is wrong")
        values = json.loads(found[0][0])
        if values["version"] > VERSION:
            raise InputError(
                f"{self.folder}: this index has format version {values['version']}, and this "
                f"gpucomp reads up to {VERSION}; upgrade gpucomp"
            )
        if values["version"] == 1:
            grey, raw, size = values["reading"]
            whole = {"full_size": True, "as_stored": True}
            values["reading"] = {"grey": grey, "raw": raw, "size": size, **whole}
            values["scale"] = {"extents": values.pop("depth")}
        reading = Reading(**values["reading"])
        return Meta(**values | {"reading": reading, "scale": Scale.from_meta(values["scale"])})

    def contents(self) -> tuple[Meta, list[Entry]]:
        """Everything, checked. No writer can commit until this connection closes or commits."""
        self.connection.execute("BEGIN")
        meta, entries = self.meta(), []
        for _, *stored, checksum in self.connection.execute("SELECT * FROM items ORDER BY place"):
            if _checksum(stored) != checksum:
                raise damaged(self.folder, "an item's entry is wrong")
            fields = (
                v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for v in stored
            )
            entries.append(Entry._make(fields))
        if len({entry.slot for entry in entries}) != len(entries) or len(entries) != meta.items:
            raise damaged(self.folder, "entries are missing")
        return meta, entries

    def commit(self, meta: Meta, put: Iterable[Entry] = (), drop: Iterable[Entry] = ()) -> None:
        """Change the description and the entries in one transaction."""
        text = json.dumps(asdict(meta) | {"version": VERSION}).encode()
        with self.connection as sql:
            sql.executemany("DELETE FROM items WHERE place = ?", ([e.place()] for e in drop))
            sql.executemany("REPLACE INTO items VALUES (?,?,?,?,?,?,?,?,?,?)", map(_stored, put))
            sql.execute("DELETE FROM meta")
            sql.execute("INSERT INTO meta VALUES (?, ?)", (text, zlib.crc32(text)))


def _stored(entry: Entry) -> list[object]:
    fields = [_encoded(value) if isinstance(value, str) else value for value in entry]
    return [entry.place(), *fields, _checksum(fields)]


def _checksum(fields: Sequence[object]) -> int:
    return zlib.crc32(repr(fields).encode())


def followed(folder: Path, meta: Meta, entries: list[Entry]) -> list[Entry]:
    """The entries, in the same order, with new paths for the files that moved with the index."""
    home = os.fspath(folder.resolve())
    if meta.home in ("", home):
        return entries

    def follow(entry: Entry) -> Entry:
        if entry.row == IN_MEMORY or Path(entry.path).anchor != Path(meta.home).anchor:
            return entry
        path = os.path.normpath(Path(home, os.path.relpath(entry.path, meta.home)))
        size = stamp(path)[0]
        is_it = size == entry.size or (size >= 0 and not Path(entry.path).exists())
        return entry._replace(path=path) if is_it else entry

    return list(map(follow, entries))
