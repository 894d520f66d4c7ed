"""An index's signatures as a row store."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.execution.rows import FileRows, Selection
from gpucomp.io.files import stamp
from gpucomp.similarity.index import catalogue
from gpucomp.similarity.index.catalogue import Meta
from gpucomp.similarity.index.listing import CHECKSUM, SLOT


class Signatures(FileRows):
    """The entries' signatures, each checked the first time that it is read."""

    def __init__(self, folder: Path, meta: Meta, numbers: np.ndarray) -> None:
        path = catalogue.data_file(folder, meta.generation, "signatures")
        if stamp(path)[0] < meta.slots * meta.signature_bytes:
            raise catalogue.damaged(folder, f"{path.name} is missing or cut short")
        slots = numbers[:, SLOT].clip(0, meta.slots - 1)
        # The open file outlives its name, should a writer move on to the next generation.
        super().__init__(path.open("rb"), catalogue.SIGNATURE_TYPE, meta.specification.width, slots)
        self.folder, self.checksums = folder, numbers[:, CHECKSUM]
        self.unchecked = np.ones(len(slots), bool)

    def __getitem__(self, rows: Any) -> np.ndarray:
        found = super().__getitem__(rows)
        self._check(rows, found, np.arange(len(found)))
        return found

    def in_place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mapped, places = super().in_place(rows)
        self._check(rows, np.asarray(mapped), places)
        return mapped, places

    def _check(self, rows: Selection, found: np.ndarray, places: np.ndarray) -> None:
        due = self.unchecked[rows].copy()  # A slice is a view, which other threads change.
        if due.any():
            checksums = [zlib.crc32(found[place].data) for place in places[due].tolist()]
            if checksums != self.checksums[rows][due].tolist():
                raise catalogue.damaged(self.folder, "a signature is wrong")
            self.unchecked[rows] = False


class Corrected:
    """Some `rows` of a store, of which those at `replaced` are the rows of `fresh` instead."""

    def __init__(
        self, store: FileRows, rows: np.ndarray, replaced: np.ndarray, fresh: np.ndarray
    ) -> None:
        self.store, self.rows, self.fresh = store, rows, fresh
        self.fresh_rows = np.full(len(rows), -1)
        self.fresh_rows[replaced] = np.arange(len(replaced))
        self.shape, self.dtype = (len(rows), store.shape[1]), store.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Selection) -> np.ndarray:
        found, fresh_rows = self.store[self.rows[rows]], self.fresh_rows[rows]
        found[fresh_rows >= 0] = self.fresh[fresh_rows[fresh_rows >= 0]]
        return found

    def in_place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (self.fresh_rows[rows] < 0).all():
            return self.store.in_place(self.rows[rows])
        return self[rows], np.arange(len(rows))
