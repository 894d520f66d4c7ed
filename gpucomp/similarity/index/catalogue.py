"""The index's format. `docs/formats.md` describes it.

A writer appends descriptors, flushes them, and only then commits the rows that point to them. Rows
never point to bytes that may change, so a reader's snapshot stays right whatever happens next.
"""

from __future__ import annotations

import json
import os
import re
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.context.signature import BYTES, IMAGES, SPECIFICATIONS, Specification
from gpucomp.errors import GpucompError, InputError
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.folders import INDEX_STEM
from gpucomp.io.images.depth import Scale
from gpucomp.io.items import Reading

VERSION = 2
SIGNATURE_TYPE = np.dtype("<u2")
#: An entry's `row` if it is a whole file, and if it was added from memory under a name.
WHOLE_FILE, IN_MEMORY = -1, -2

_CATALOGUE = f"{INDEX_STEM}sqlite"
_BUSY_SECONDS = 60
_VERSION_1_FIELDS = 8
_LATER_COLUMNS = ("content BLOB", "features_start INTEGER", "features_size INTEGER")
_SCHEMA = f"""
CREATE TABLE meta (document BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE items (
    place BLOB PRIMARY KEY, path BLOB, row INTEGER, name BLOB, label BLOB,
    size INTEGER, modified INTEGER, slot INTEGER, signature_checksum INTEGER, checksum INTEGER,
    {", ".join(_LATER_COLUMNS)}
) WITHOUT ROWID;
"""


class Entry(NamedTuple):
    """One item.

    Attributes:
        path: Absolute. `row` is the item's place in a stack, and `label` may be empty.
        slot: Where its signature is among all.
        content: The file's `content_hash`, or empty if that is not known.
        features_size: The length of its local features, or −1 if they have not been looked for.
    """

    path: str
    row: int
    name: str
    label: str
    size: int
    modified: int
    slot: int = -1
    signature_checksum: int = 0
    content: str = ""
    features_start: int = 0
    features_size: int = -1

    @property
    def key(self) -> tuple[str, int]:
        return self.path, self.row

    @property
    def stamp(self) -> tuple[int, int]:
        return self.size, self.modified

    @property
    def full_name(self) -> str:
        return self.path if self.row < 0 else f"{self.path}[{self.row}]"

    @property
    def descriptors(self) -> tuple[Any, ...]:
        """The fields from `slot` on, which reading the item gives."""
        return self[6:]

    def with_descriptors(self, *descriptors: Any) -> Entry:
        return Entry._make(self[:6] + descriptors)

    def place(self) -> bytes:
        """The stored key. Keys sort as a folder is walked, so ties break as they would there."""
        parts = map(_sort_key, self.path.split(os.sep))  # noqa: PTH206  The root is a part.
        return b"".join(parts) + (self.row - IN_MEMORY).to_bytes(5, "big")


@lru_cache(64)
def _sort_key(name: str) -> bytes:
    """Of one part of a path. The cache holds a file's folders, which the next file may share."""

    def number(digits: re.Match[bytes]) -> bytes:
        significant = digits[0].lstrip(b"0")
        return bytes([1, min(len(significant), 255)]) + significant

    part = _encoded(name)
    return b"%b\0%b\0" % (re.sub(rb"\d+", number, part), part)


@dataclass(frozen=True)
class Meta:
    """What holds for the whole index.

    Attributes:
        signature, features: The ids of what its two kinds of descriptor hold.
        generation: Numbers the files of descriptors, which are written afresh to reclaim space.
        slots, feature_bytes: How much those files hold, that of removed items included.
        serial: How many items have been added from memory, which names the next.
        home: Where the index was when files were last added, from which a move is noticed.
        edition, derived: The number of the last `listing`, and its files' checksums.
        published: Whether that listing is of the entries as they are now.
    """

    version: int = VERSION
    items: int = 0
    signature: str = IMAGES.id
    features: str = ""
    reading: Reading = field(default_factory=Reading)
    scale: Scale = field(default_factory=Scale)
    generation: int = 0
    slots: int = 0
    feature_bytes: int = 0
    serial: int = 0
    home: str = ""
    edition: int = 0
    derived: dict[str, int] = field(default_factory=dict)
    published: bool = False

    @property
    def specification(self) -> Specification:
        return SPECIFICATIONS[self.signature]

    @property
    def are_images(self) -> bool:
        return self.specification != BYTES

    @property
    def signature_bytes(self) -> int:
        return self.specification.width * SIGNATURE_TYPE.itemsize


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _decoded(value: Any) -> Any:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def is_index(path: PathLike) -> bool:
    return os.path.isfile(os.path.join(path, _CATALOGUE))  # noqa: PTH113, PTH118  Forgives odd names.


def catalogue_file(folder: Path) -> Path:
    return folder / _CATALOGUE


def data_file(folder: Path, generation: int, kind: str) -> Path:
    return folder / f"{INDEX_STEM}{generation}.{kind}"


def committed_sizes(folder: Path, meta: Meta) -> dict[Path, int]:
    """The bytes that count in the file of signatures, and in that of local features if any."""
    sizes = {"signatures": meta.slots * meta.signature_bytes}
    if meta.features:
        sizes["features"] = meta.feature_bytes
    return {data_file(folder, meta.generation, kind): size for kind, size in sizes.items()}


def damaged(folder: PathLike, cause: object) -> InputError:
    return InputError(
        f"{folder}: this index is damaged ({cause}); delete it and add the items again"
    )


def create(folder: Path) -> None:
    """Make an empty index in one step, unless `folder` is one already."""
    is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if is_index(folder):  # Asked second, since another process may make it at any moment.
        return
    if is_taken:
        raise InputError(f"{folder}: not an index, and not empty; give a new name for the index")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (fresh := Path(scratch, "index")).mkdir()
        data_file(fresh, 0, "signatures").touch()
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
            # A writer hands it from one thread to another, and no two use it at once.
            opened = sqlite3.connect(
                folder / _CATALOGUE, timeout=_BUSY_SECONDS, check_same_thread=False
            )
            with closing(opened) as connection:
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
            values["signature"] = "images/1" if values.pop("are_images") else "bytes/1"
        if values["signature"] not in SPECIFICATIONS:
            raise InputError(
                f"{self.folder}: its signatures are of the kind {values['signature']}, which this "
                "gpucomp does not know; upgrade gpucomp"
            )
        reading = Reading(**values["reading"])
        return Meta(**values | {"reading": reading, "scale": Scale.from_meta(values["scale"])})

    def stamp(self) -> tuple[int, int]:
        return stamp(self.folder / _CATALOGUE)

    def begin(self) -> Meta:
        """The description. No writer can commit until this connection closes or rolls back."""
        self.connection.execute("BEGIN")
        meta = self.meta()
        for path, size in committed_sizes(self.folder, meta).items():
            if stamp(path)[0] < size:
                raise damaged(self.folder, f"{path.name} is missing or cut short")
        return meta

    def entries(self, meta: Meta) -> list[Entry]:
        """Every entry in order, checked."""
        entries = []
        for _, *columns in self.connection.execute("SELECT * FROM items ORDER BY place"):
            checksum = columns.pop(_VERSION_1_FIELDS)
            stored = [value for value in columns if value is not None]
            if _checksum(stored) != checksum:
                raise damaged(self.folder, "an item's entry is wrong")
            entries.append(Entry(*map(_decoded, stored)))
        if len({entry.slot for entry in entries}) != len(entries) or len(entries) != meta.items:
            raise damaged(self.folder, "entries are missing")
        return entries

    def upgraded(self, meta: Meta) -> Meta:
        """Bring a catalogue of version 1 to today's, in one transaction."""
        if meta.version == 1:
            self.connection.execute("BEGIN")
            for column in _LATER_COLUMNS:
                self.connection.execute(f"ALTER TABLE items ADD COLUMN {column}")
            self.commit(meta := replace(meta, version=VERSION))
        return meta

    def commit(self, meta: Meta, put: Iterable[Entry] = (), drop: Iterable[Entry] = ()) -> None:
        """Change the description and the entries in one transaction."""
        text = json.dumps(asdict(meta)).encode()
        with self.connection as sql:
            sql.executemany("DELETE FROM items WHERE place = ?", ([e.place()] for e in drop))
            sql.executemany(f"REPLACE INTO items VALUES (?{',?' * 12})", map(_stored, put))
            sql.execute("DELETE FROM meta")
            sql.execute("INSERT INTO meta VALUES (?, ?)", (text, zlib.crc32(text)))


def _stored(entry: Entry) -> list[object]:
    fields = [_encoded(value) if isinstance(value, str) else value for value in entry]
    first, later = fields[:_VERSION_1_FIELDS], fields[_VERSION_1_FIELDS:]
    return [entry.place(), *first, _checksum(fields), *later]


def _checksum(fields: Sequence[object]) -> int:
    return zlib.crc32(repr(fields).encode())


def follower(folder: Path, meta: Meta) -> Callable[[Entry], Entry]:
    """Gives an entry its new path if its file has moved along with the index."""
    home = os.fspath(folder.resolve())

    @lru_cache(1)
    def path_now(path: str, size: int) -> str:
        if Path(path).anchor != Path(meta.home).anchor:
            return path
        beside = os.path.normpath(Path(home, os.path.relpath(path, meta.home)))
        found = stamp(beside)[0]
        return beside if found == size or (found >= 0 and not Path(path).exists()) else path

    def follow(entry: Entry) -> Entry:
        if meta.home in ("", home) or entry.row == IN_MEMORY:
            return entry
        return entry._replace(path=path_now(entry.path, entry.size))

    return follow
