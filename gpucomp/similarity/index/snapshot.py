"""An index as it stood at one moment, for reading."""

from __future__ import annotations

import hashlib
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution.rows import FileRows, Selection
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.items import Collection, Reading, StackItem
from gpucomp.io.labels import Labels, labels_for
from gpucomp.io.stacks import StackFile
from gpucomp.similarity.index import catalogue
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Catalogue, Entry, Meta


class Signatures(FileRows):
    """The entries' signatures, each checked the first time that it is read."""

    def __init__(self, folder: Path, meta: Meta, entries: list[Entry]) -> None:
        path = catalogue.signature_file(folder, meta.generation)
        if stamp(path)[0] < meta.slots * meta.signature_bytes:
            raise catalogue.damaged(folder, f"{path.name} is missing or cut short")
        slots = np.array([entry.slot for entry in entries], np.int64)
        # The open file outlives its name, should a writer move on to the next generation.
        super().__init__(path.open("rb"), catalogue.SIGNATURE_TYPE, meta.width, slots)
        self.folder, self.entries = folder, entries
        self.unchecked = np.ones(len(entries), bool)

    def __getitem__(self, rows: Selection) -> np.ndarray:  # type: ignore[override]
        found = super().__getitem__(rows)
        numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        for at in np.flatnonzero(self.unchecked[rows]):
            if (
                zlib.crc32(found[at].data)
                != (entry := self.entries[numbers[at]]).signature_checksum
            ):
                raise catalogue.damaged(self.folder, f"the signature of {entry.name} is wrong")
        self.unchecked[rows] = False
        return found


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    meta: Meta
    entries: list[Entry]
    signatures: Signatures

    @classmethod
    def of(cls, path: PathLike) -> Snapshot:
        folder = Path(path)
        with Catalogue.open(folder) as opened:
            meta, stored = opened.contents()
            entries = catalogue.followed(folder, meta, stored)
            return cls(folder, meta, entries, Signatures(folder, meta, entries))

    def collection(self, asked: Reading) -> Collection:
        """The indexed items where they lie, read as they were indexed and as `asked` besides."""
        if not self.entries:
            raise InputError(f"{self.folder}: the index is empty; fill it with `gpucomp index add`")
        return collection_of(self.entries, self.meta, asked.over(self.meta.reading))

    def serves(self, reading: Reading) -> bool:
        """Whether the stored signatures are those of the items read this way."""
        return not self.meta.are_images or reading.conversions() == self.meta.reading

    def labels(self, source: Labels) -> list[str]:
        if source is not None:
            return labels_for(list(map(full_name, self.entries)), source)
        if bare := next((entry.name for entry in self.entries if not entry.label), None):
            raise InputError(f"{bare} has no label in {self.folder}: give --labels")
        return [entry.label for entry in self.entries]

    def paths(self) -> list[str]:
        own = map(os.fspath, self.folder.iterdir())
        return [*own, *{entry.path for entry in self.entries if entry.row != IN_MEMORY}]

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for entry in self.entries:
            digest.update(repr((entry.name, entry.signature_checksum, stamp(entry.path))).encode())
        return digest.hexdigest()


def full_name(entry: Entry) -> str:
    return entry.path if entry.row < 0 else f"{entry.path}[{entry.row}]"


def shown_name(entry: Entry, here: str) -> str:
    """The path as given if it still leads to the item from `here`, and else the whole one."""
    leads_to = os.path.normpath(os.path.join(here, entry.name))  # noqa: PTH118  Ten times as fast.
    return (
        entry.name if entry.row == IN_MEMORY or leads_to == full_name(entry) else full_name(entry)
    )


def collection_of(entries: list[Entry], meta: Meta, reading: Reading) -> Collection:
    here = os.fspath(Path.cwd())
    stacks = {path: StackFile(path) for path in {e.path for e in entries if e.row >= 0}}

    def source(entry: Entry) -> Any:
        if entry.row >= 0:
            return StackItem(stacks[entry.path], entry.row)
        return entry.path if entry.row == WHOLE_FILE else None

    files = frozenset(entry.path for entry in entries if entry.row == WHOLE_FILE)
    names, are_images = (
        [shown_name(entry, here) for entry in entries],
        meta.are_images and not reading.raw,
    )
    return Collection(names, list(map(source, entries)), are_images, files, reading, meta.scale)
