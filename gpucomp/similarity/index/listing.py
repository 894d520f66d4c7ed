"""What an index derives from its catalogue, so that opening it takes no longer as it grows.

After each change a writer publishes an edition: the entries in order, and the arrays of the search
structures. A reader that finds none up to date works from the catalogue and the last edition.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import blobs
from gpucomp.execution.mapped import Mapped
from gpucomp.io import npy
from gpucomp.io.files import replacing
from gpucomp.io.folders import INDEX_STEM
from gpucomp.similarity.index.catalogue import Entry, Meta

#: The columns of the `entries` structure's array `numbers`.
SLOT, CHECKSUM, FEATURES = 0, 1, slice(2, 4)

Arrays = dict[str, dict[str, np.ndarray]]

_CHUNK = 1 << 24


class Edition(NamedTuple):
    """The entries, read when they are asked for, their `numbers_of`, and the search structures."""

    entries: Sequence[Entry]
    numbers: np.ndarray
    structures: Arrays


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
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            crc = zlib.crc32(chunk, crc)
    return crc


def read(folder: Path, meta: Meta) -> Edition | None:
    """The last edition, mapped. There is none before the first, or if any file cannot be opened."""
    arrays: Arrays = defaultdict(dict)
    try:
        for name in meta.derived.keys() - {"entries"}:
            structure, part = name.split(".")
            arrays[structure][part] = np.asarray(npy.mapped(file_of(folder, meta.edition, name)))
        own = arrays.pop("entries")
        file = file_of(folder, meta.edition, "entries").open("rb")
    except Exception:  # noqa: BLE001  NumPy fails in many ways on a damaged header.
        return None
    message = f"{folder}: its list of items is damaged; `index add` writes it again"
    lines = blobs.Blobs(file, own["places"], partial(InputError, message))
    entries = Mapped(lambda line: Entry._make(json.loads(line.decode())), lines)
    return Edition(entries, own["numbers"], dict(arrays))
