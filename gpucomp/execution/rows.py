"""The row store: a matrix kept on the backend, on the host or in a file, as the budget allows."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpucomp.backends import Array, Backend, placed_like
from gpucomp.errors import GpucompError
from gpucomp.execution.resuming import Rows, joined
from gpucomp.execution.runtime import Runtime
from gpucomp.execution.tiles import fitting, spans

#: Some of a store's rows.
Selection: TypeAlias = slice | np.ndarray

ALL = slice(None)
_WINDOW_BYTES, _WINDOW_ROWS = 32 << 20, 1024
_MEMORY_SHARE = 0.4  # The rest is for the tiles.
_MAPPING = threading.Lock()  # Mapping an open file moves its position.


class FileRows:
    """Chosen rows of a matrix in a file, indexed as `[rows]` or `[rows, slice of columns]`.

    Each read maps the file afresh, since the pages of a lasting map would all count as resident.

    Args:
        file: A path, or an open file that is closed with this store.
        slots: Where each row is among the file's rows, which start at the byte `offset`.
    """

    def __init__(
        self,
        file: Path | IO[bytes],
        dtype: DTypeLike,
        width: int,
        slots: np.ndarray,
        offset: int = 0,
    ) -> None:
        self.file, self.dtype, self.slots, self.offset = file, np.dtype(dtype), slots, offset
        self.shape = len(slots), width
        self._file_shape = int(slots.max(initial=0)) + 1, width
        if not isinstance(file, Path):
            weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return len(self.slots)

    def _mapped(self) -> np.ndarray:
        with _MAPPING:
            return np.memmap(self.file, self.dtype, "r", self.offset, self._file_shape)

    def in_place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._mapped(), self.slots[rows]

    def __getitem__(self, key: Selection | tuple[Selection, slice]) -> np.ndarray:
        rows, columns = key if isinstance(key, tuple) else (key, ALL)
        slots = self.slots[rows]
        found = np.empty((len(slots), len(range(self.shape[1])[columns])), self.dtype)
        for span in windows(self, len(slots)):
            mapped = self._mapped()
            if columns == ALL:
                np.take(mapped, slots[span], axis=0, out=found[span], mode="clip")
            else:
                found[span] = mapped[slots[span], columns]
        return found


class Spliced:
    """Chosen `rows` of two stores, uncopied. Those of `second` are numbered on from the `first`."""

    def __init__(self, first: Store, second: Store, rows: np.ndarray) -> None:
        self.first, self.second, self.rows = first, second, rows
        self.shape: tuple[int, int] = len(rows), first.shape[1]
        self.dtype: np.dtype = first.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: Selection) -> np.ndarray:
        rows = self.rows[selection]
        found, later = np.empty((len(rows), self.shape[1]), self.dtype), rows >= len(self.first)
        found[~later] = take(self.first, rows[~later], Backend())
        found[later] = take(self.second, rows[later] - len(self.first), Backend())
        return found

    def in_place(self, rows: np.ndarray) -> tuple[Array, np.ndarray]:
        if (self.rows[rows] < len(self.first)).all():
            return in_place(self.first, self.rows[rows])
        return self[rows], np.arange(len(rows))


#: `Spliced` rows serve as one too, wherever whole rows are taken.
Store: TypeAlias = Array | FileRows


def windows(store: Store, count: int) -> list[slice]:
    """`count` rows of `store` in runs that are small enough to hold beside any other work."""
    return spans(count, fitting(_WINDOW_BYTES, store.shape[1] * store.dtype.itemsize, _WINDOW_ROWS))


def take(store: Store, rows: Selection, backend: Backend) -> Array:
    """Rows of a store, on `backend`."""
    return backend.upload(store[rows if isinstance(rows, slice) else placed_like(rows, store)])


def in_place(store: Store, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """An array that holds a few thousand of the store's `rows`, uncopied, and their places."""
    return store.in_place(rows) if hasattr(store, "in_place") else (store, rows)


def _home(runtime: Runtime, size: int) -> Backend | None:
    """The fastest memory in which `size` bytes leave room for the tiles, if there is one."""
    if size <= _MEMORY_SHARE * runtime.memory:
        return runtime.backend
    return Backend() if size <= _MEMORY_SHARE * runtime.host_memory else None


def resident(store: Store, runtime: Runtime) -> Store:
    """`store` in the fastest memory that holds it."""
    home = _home(runtime, len(store) * store.shape[1] * store.dtype.itemsize)
    if home is None or isinstance(store, home.xp.ndarray | runtime.backend.xp.ndarray):
        return store
    return copied(store, runtime)


def copied(store: Store, runtime: Runtime) -> Store:
    """The same rows in a store of their own."""
    collector = Collector(runtime, len(store))
    for span in windows(store, len(store)):
        collector.append(store[span])
    return collector.store()


class Collector:
    """Gathers up to `most` rows into a store."""

    def __init__(self, runtime: Runtime, most: int) -> None:
        self.runtime, self.most, self.count = runtime, most, 0
        self._home: Backend | None = None
        self._target: Array = None

    def append(self, rows: Array) -> None:
        if self._target is None:
            self._width, self._dtype = rows.shape[1], rows.dtype.newbyteorder("=")
            self._home = _home(self.runtime, self.most * self._width * rows.dtype.itemsize)
            if self._home is None:  # The file has no name, and goes when the process does.
                self._target = tempfile.TemporaryFile()  # noqa: SIM115
                self._closing = weakref.finalize(self, self._target.close)
            else:
                self._target = self._home.xp.empty((self.most, self._width), self._dtype)
        if self._home is None:
            _spill(self._target, Backend().upload(rows).astype(self._dtype, copy=False))
        else:
            self._target[self.count : self.count + len(rows)] = self._home.upload(rows)
        self.count += len(rows)

    def store(self) -> Store:
        if self._home is not None:
            return self._target[: self.count]
        self._closing.detach()
        return FileRows(self._target, self._dtype, self._width, np.arange(self.count))


class Spool:
    """Gathers `Rows` on the host. Beyond a share of the budget, they go to temporary files."""

    def __init__(self, runtime: Runtime) -> None:
        self._room = runtime.tuning.spool_share * runtime.host_memory
        self._held: list[Rows] = []
        self._files: list[IO[bytes]] = []

    def append(self, part: Rows) -> Rows:
        """Returns `part`, so that a caller can use each as it passes."""
        self._held.append(part)
        self._room -= sum(array.nbytes for array in part)
        if self._room < 0:
            if not self._files:
                self._files = [tempfile.TemporaryFile() for _ in part]  # noqa: SIM115
                for file in self._files:
                    weakref.finalize(self, file.close)
            for held in self._held:
                for file, array in zip(self._files, held, strict=True):
                    _spill(file, array)
            self._held = [tuple(array[:0].copy() for array in part)]  # Their types and shapes.
        return part

    def filled(self, last: Iterable[Rows] = ()) -> Rows:
        """All the parts joined, once the `last` have been appended. Those in files are mapped."""
        for part in last:
            self.append(part)
        if not self._files:
            return joined(self._held)
        return tuple(
            np.memmap(file, like.dtype, "c").reshape(-1, *like.shape[1:])
            for file, like in zip(self._files, self._held[0], strict=True)
        )


def _spill(file: IO[bytes], rows: np.ndarray) -> None:
    try:
        file.write(np.ascontiguousarray(rows).data)
        file.flush()
    except OSError as error:
        raise GpucompError(
            f"{tempfile.gettempdir()}: {error.strerror} for what does not fit in memory; "
            "set TMPDIR to a larger disk, or raise `memory`"
        ) from error
