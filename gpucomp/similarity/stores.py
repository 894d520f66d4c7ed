"""Where signatures are kept: on the backend, on the host or in a file, as the budget allows."""

from __future__ import annotations

import tempfile
import threading
import weakref
from typing import IO, TypeAlias

import numpy as np

from gpucomp.backends import Array, Backend, placed_like
from gpucomp.errors import GpucompError
from gpucomp.execution import Runtime, spans

#: Some of a store's rows.
Rows: TypeAlias = slice | np.ndarray

_ROWS_A_MAP = 1024


class FileRows:
    """Chosen rows of a matrix in an open file, indexed like an array. It closes the file.

    Each read maps the file afresh, since the pages of a lasting map would all count as resident.
    """

    def __init__(self, file: IO[bytes], dtype: np.dtype, width: int, slots: np.ndarray) -> None:
        self.file, self.dtype, self.slots = file, np.dtype(dtype), slots
        self.shape = len(slots), width
        self._mapped_shape = int(slots.max(initial=0)) + 1, width
        self._lock = threading.Lock()  # Mapping moves the file's position.
        weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, rows: Rows) -> np.ndarray:
        slots = self.slots[rows]
        found = np.empty((len(slots), self.shape[1]), self.dtype)
        for span in spans(len(slots), _ROWS_A_MAP):
            with self._lock:
                mapped = np.memmap(self.file, self.dtype, "r", shape=self._mapped_shape)
            np.take(mapped, slots[span], axis=0, out=found[span], mode="clip")
        return found


Store: TypeAlias = Array | FileRows


def take(store: Store, rows: Rows, backend: Backend) -> Array:
    """Rows of a store, on `backend`."""
    return backend.upload(store[rows if isinstance(rows, slice) else placed_like(rows, store)])


def _home(runtime: Runtime, size: int) -> Backend | None:
    """The fastest memory in which `size` bytes leave room for the tiles, if there is one."""
    if size <= 0.4 * runtime.memory:
        return runtime.backend
    return Backend() if size <= 0.4 * runtime.host_memory else None


def resident(store: FileRows, runtime: Runtime) -> Store:
    """`store`, moved to the fastest memory that holds it."""
    row_bytes = store.shape[1] * store.dtype.itemsize
    if _home(runtime, len(store) * row_bytes) is None:
        return store
    collector = Collector(runtime, len(store))
    for span in spans(len(store), 8 * _ROWS_A_MAP):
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
            self._width, self._dtype = rows.shape[1], rows.dtype
            self._home = _home(self.runtime, self.most * self._width * rows.dtype.itemsize)
            if self._home is None:  # The file has no name, and goes when the process does.
                self._target = tempfile.TemporaryFile()  # noqa: SIM115
            else:
                self._target = self._home.xp.empty((self.most, self._width), self._dtype)
        if self._home is None:
            try:
                self._target.write(Backend().upload(rows).data)
            except OSError as error:
                raise GpucompError(
                    f"{tempfile.gettempdir()}: {error.strerror} for the signatures; "
                    "set TMPDIR to a larger disk, or raise --memory"
                ) from error
        else:
            self._target[self.count : self.count + len(rows)] = self._home.upload(rows)
        self.count += len(rows)

    def store(self) -> Store:
        if self._home is not None:
            return self._target[: self.count]
        self._target.flush()
        return FileRows(self._target, self._dtype, self._width, np.arange(self.count))
