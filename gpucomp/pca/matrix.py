"""The data matrix, a row for each image, handed out in tiles from memory or from a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.errors import InputError
from gpucomp.execution import Runtime, even_size, fitting, spans
from gpucomp.execution.rows import ALL, FileRows, Store, resident, windows

R = TypeVar("R")

_STRIP_BYTES = 16 << 10  # Columns of a file cost a page fault a row, however few they are.
LEAST_DEPTH = 256  # Thinner products run well under the speed of BLAS.


@dataclass(frozen=True)
class Rows:
    """A (count, width) matrix of numbers: a NumPy array, a CuPy array or a file."""

    store: Store

    @classmethod
    def of(cls, array: Array) -> Rows:
        """The rows of a 2-D array, or the flattened images of a stack."""
        if array.ndim < 2 or 0 in array.shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"PCA needs a row of numbers for each sample, not {array.dtype} of shape "
                f"{array.shape}"
            )
        return cls(array.reshape(len(array), -1))

    def __len__(self) -> int:
        return int(self.store.shape[0])

    @property
    def width(self) -> int:
        return int(self.store.shape[1])

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.store.dtype)

    def every(self, step: int, axis: int = 0) -> Array:
        """Every `step`th row, or column if `axis` is 1."""
        every = slice(None, None, step)
        return self.store[(ALL, every) if axis else (every, ALL)]

    def resident(self, runtime: Runtime) -> Rows:
        """These rows in the backend's own memory if they fit, so that they are fetched once."""
        return self if runtime.cluster else Rows(resident(self.store, runtime))

    def map(
        self,
        work: Callable[[Backend, Array], R],
        runtime: Runtime,
        label: str,
        *,
        axis: int = 0,
        depth: int = LEAST_DEPTH,
        result_bytes: int = 0,
    ) -> Iterator[R]:
        """Yield `work(backend, tile)` for each run of whole rows, or of whole columns.

        Args:
            depth: The rows or columns that a tile should have at least, memory allowing.
            result_bytes: What `work` needs beside its tile, whatever the tile's size.
        """
        length, across = self.store.shape[axis], self.store.shape[1 - axis]
        if axis and isinstance(self.store, FileRows):
            depth = max(depth, _STRIP_BYTES)
        # The pool keeps two results a lane, and they share the budget with the running total.
        in_turn = 8 * result_bytes > runtime.tile_memory
        values = runtime.backend.use(LinearAlgebra).tile_values
        memory = runtime.memory if in_turn else runtime.tile_memory
        each = across * (3 * self.dtype.itemsize + 8)  # Tiles in waiting, and one as floats.
        share = max(LEAST_DEPTH, -(-length // (1 if in_turn else runtime.backend.lanes)))
        size = fitting(memory // 3, each, min(share, max(depth, values // across)))
        size = even_size(length, size)
        keys = [(ALL, span) if axis else (span, ALL) for span in spans(length, size)]
        store = self.store
        if isinstance(store, FileRows) and (isinstance(store.file, Path) or not runtime.cluster):
            return runtime.map(work, keys, label, load=store.__getitem__, in_turn=in_turn)
        tiles: Iterator[Any] = (store[key] for key in keys)
        if runtime.cluster:
            tiles = map(runtime.backend.download, tiles)
        return runtime.map(work, tiles, label, total=len(keys), in_turn=in_turn)

    def non_finite_error(self) -> InputError:
        """The error for rows whose sums came out NaN or infinite."""
        for span in windows(self.store, len(self)):
            block = Backend().download(self.store[span, ALL])
            if len(bad := np.flatnonzero(~np.isfinite(block).all(axis=1))):
                cause = "NaN" if np.isnan(block[bad[0]]).any() else "infinity"
                return InputError(
                    f"sample {span.start + bad[0]} contains {cause}: fill it in or leave it out"
                )
        return InputError(f"the values are too large to square in {self.dtype}: scale them down")


def on_backend(backend: Backend, tile: Array) -> Array:
    """`tile` where the backend can use it, and not copied if it is there already."""
    return backend.use(LinearAlgebra).operand(tile)
