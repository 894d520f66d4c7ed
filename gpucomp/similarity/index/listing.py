"""What an index derives from its catalogue, so that opening it takes no longer as it grows.

After each change a writer publishes an edition: the entries in order, and the arrays of the search
structures. A reader that finds none up to date works from the catalogue and the last edition.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import blobs
from gpucomp.io import npy
from gpucomp.io.files import replacing, stamp
from gpucomp.io.folders import INDEX_STEM
from gpucomp.similarity.index.catalogue import Entry, Meta

T = TypeVar("T")

#: The columns of the `entries` structure's array `numbers`.
SLOT, CHECKSUM, FEATURES = 0, 1, slice(2, 4)

Arrays = dict[str, dict[str, np.ndarray]]

_CHUNK = 1 << 24


class Mapped(Sequence[T]):
    """`function` of each of `values`, computed when it is asked for. It pickles as a list."""

    def __init__(self, function: Callable[[Any], T], values: Sequence[Any]) -> None:
        self.function, self.values = function, values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return list(map(self.function, self.values[at]))
        return self.function(self.values[at])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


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
    names = ["entries"]
    for structure, parts in (
        arrays | {"entries": {"places": places, "numbers": numbers_of(entries)}}
    ).items():
        for part, array in parts.items():
            names.append(f"{structure}.{part}")
            with replacing(file_of(folder, edition, names[-1])) as new, new.open("wb") as file:
                np.save(file, array, allow_pickle=False)
    return checksums(folder, edition, names)


def checksums(folder: Path, edition: int, names: Iterable[str]) -> dict[str, int]:
    """The CRC-32 of each file that can be read."""
    found = {}
    for name in names:
        with suppress(OSError), file_of(folder, edition, name).open("rb") as file:
            found[name] = 0
            for chunk in iter(partial(file.read, _CHUNK), b""):
                found[name] = zlib.crc32(chunk, found[name])
    return found


def read_arrays(folder: Path, meta: Meta) -> Arrays:
    """The last edition's arrays, mapped. There are none if any of its files cannot be opened."""
    arrays: Arrays = {}
    try:
        for name in meta.derived:
            path = file_of(folder, meta.edition, name)
            if "." in name:
                structure, part = name.split(".")
                arrays.setdefault(structure, {})[part] = np.asarray(npy.mapped(path))
            elif stamp(path)[0] < 0:
                return {}
    except Exception:  # noqa: BLE001  NumPy fails in many ways on a damaged header.
        return {}
    return arrays


def read_entries(folder: Path, meta: Meta, arrays: Mapping[str, np.ndarray]) -> Sequence[Entry]:
    def damaged() -> InputError:
        return InputError(f"{folder}: its list of items is damaged; `index add` writes it again")

    file = file_of(folder, meta.edition, "entries").open("rb")
    lines = blobs.Blobs(file, arrays["places"], damaged)
    return Mapped(lambda line: Entry._make(json.loads(line.decode())), lines)
