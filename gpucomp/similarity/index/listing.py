"""What an index derives from its catalogue, so that opening it takes no longer as it grows.

After each change a writer publishes an edition: the entries in order, and the arrays of the search
structures. A reader that finds none up to date works from the catalogue and the last edition.

A structure's files are held to their checksums when it is first asked for, and a damaged one counts
as absent. Only a large file that nothing has written since the catalogue is taken on trust, so
whatever indexes memory with its numbers must still check their range.
"""

from __future__ import annotations

import json
import logging
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import blobs
from gpucomp.execution.mapped import Mapped
from gpucomp.io import npy
from gpucomp.io.files import checksum, replacing
from gpucomp.io.folders import INDEX_STEM
from gpucomp.similarity.index.catalogue import Entry, Meta, catalogue_file

log = logging.getLogger(__name__)

#: The columns of the `entries` structure's array `numbers`.
SLOT, CHECKSUM, FEATURES = 0, 1, slice(2, 4)

Arrays = dict[str, dict[str, np.ndarray]]

#: Files of up to this many bytes are always checked, which takes two milliseconds.
ALWAYS_CHECKED = 1 << 24


class Edition(NamedTuple):
    """The entries, read when they are asked for, their `numbers_of`, and the search structures."""

    entries: Sequence[Entry]
    numbers: np.ndarray
    structures: Structures


def numbers_of(entries: Sequence[Entry]) -> np.ndarray:
    rows = ((e.slot, e.signature_checksum, e.features_start, e.features_size) for e in entries)
    return np.fromiter(rows, (np.int64, 4), len(entries))


def file_of(folder: Path, edition: int, name: str) -> Path:
    return folder / f"{INDEX_STEM}{edition}.{name}.derived"


def write(folder: Path, edition: int, entries: Sequence[Entry], arrays: Arrays) -> dict[str, int]:
    """Write an edition, and give the checksum of each of its files."""
    with replacing(file_of(folder, edition, "entries")) as new, new.open("wb") as file:
        lines = (blobs.append(file, json.dumps(entry).encode()) for entry in entries)
        places = np.fromiter(lines, (np.int64, 2), len(entries))
    names, own = ["entries"], {"places": places, "numbers": numbers_of(entries)}
    for structure, parts in (arrays | {"entries": own}).items():
        for part, array in parts.items():
            names.append(f"{structure}.{part}")
            with replacing(file_of(folder, edition, names[-1])) as new, new.open("wb") as file:
                np.save(file, array, allow_pickle=False)
    return {name: _checksum(file_of(folder, edition, name)) for name in names}


def is_intact(folder: Path, meta: Meta) -> bool:
    """Whether the last edition's files are as they were written. It reads them whole."""
    files = {file_of(folder, meta.edition, name): crc for name, crc in meta.derived.items()}
    return all(path.is_file() and _checksum(path) == crc for path, crc in files.items())


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        return checksum(file)


def _mapped(path: Path) -> np.ndarray:
    """An array whose header is damaged is empty. Its checksum or its shape will tell."""
    try:
        return np.asarray(npy.mapped(path))
    except OSError:
        raise
    except Exception:  # noqa: BLE001  NumPy fails in many ways on such a header.
        return np.empty(0)


class Structures(Mapping[str, dict[str, np.ndarray]]):
    """The mapped arrays of an edition's intact structures. Its files outlive their names."""

    def __init__(self, folder: Path, meta: Meta) -> None:
        self._written = catalogue_file(folder).stat().st_mtime_ns
        self._arrays: Arrays = defaultdict(dict)
        self._unchecked: dict[str, list[tuple[IO[bytes], int]]] = defaultdict(list)
        self._lock = threading.Lock()
        for name, crc in meta.derived.items():
            structure, _, part = name.partition(".")
            file = file_of(folder, meta.edition, name).open("rb")
            weakref.finalize(self, file.close)
            self._unchecked[structure].append((file, crc))
            if part:
                self._arrays[structure][part] = _mapped(Path(file.name))

    def _is_intact(self, file: IO[bytes], crc: int) -> bool:
        status = os.fstat(file.fileno())
        is_trusted = status.st_size > ALWAYS_CHECKED and status.st_mtime_ns <= self._written
        if is_trusted or checksum(file) == crc:
            return True
        log.warning("%s is damaged, so it is not used; `index add` writes it again", file.name)
        return False

    def __getitem__(self, structure: str) -> dict[str, np.ndarray]:
        with self._lock:
            if not all(starmap(self._is_intact, self._unchecked.pop(structure, ()))):
                del self._arrays[structure]
        return dict(self._arrays)[structure]

    def __iter__(self) -> Iterator[str]:
        return (structure for structure in list(self._arrays) if structure in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def read(folder: Path, meta: Meta) -> Edition | None:
    """The last edition. There is none before the first, or if a file or its entries are lost."""
    path = file_of(folder, meta.edition, "entries")
    try:
        structures = Structures(folder, meta)
        places, numbers = structures["entries"]["places"], structures["entries"]["numbers"]
        if (places.shape, numbers.shape) != ((len(places), 2), (len(places), 4)):
            return None
        file = path.open("rb")
    except (OSError, KeyError):
        return None
    damaged = partial(InputError, f"{path} is damaged; `index add` writes it again")

    def entry(line: bytes) -> Entry:
        if not line:
            raise damaged()
        return Entry._make(json.loads(line.decode()))

    return Edition(Mapped(entry, blobs.Blobs(file, places, damaged)), numbers, structures)
