"""An index's signatures as a row store."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.execution.rows import FileRows, Selection
from gpucomp.similarity.index import catalogue
from gpucomp.similarity.index.catalogue import Meta
from gpucomp.similarity.index.listing import CHECKSUM, SLOT


class Signatures(FileRows):
    """The entries' signatures, each checked the first time that it is read."""

    def __init__(self, folder: Path, meta: Meta, numbers: np.ndarray) -> None:
        path = catalogue.data_file(folder, meta.generation, "signatures")
        slots = numbers[:, SLOT].clip(0, meta.slots - 1)
        # The open file outlives its name, should a writer move on to the next generation.
        super().__init__(path.open("rb"), catalogue.SIGNATURE_TYPE, meta.specification.width, slots)
        self.path, self.checksums = path, numbers[:, CHECKSUM]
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
                raise catalogue.damaged(
                    self.path.parent, f"a signature in {self.path.name} is wrong"
                )
            self.unchecked[rows] = False
