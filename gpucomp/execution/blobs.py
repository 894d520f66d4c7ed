"""Values of bytes of any length, kept in a file and read one at a time."""

from __future__ import annotations

import io
import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

import numpy as np

from gpucomp.errors import GpucompError

_CHECKSUM_BYTES = 4


def append(file: IO[bytes], value: bytes) -> tuple[int, int]:
    """Write `value` and its checksum, and give its start and size. An empty one takes no room."""
    start = file.tell()
    if value:
        file.write(value + zlib.crc32(value).to_bytes(_CHECKSUM_BYTES))
    return start, len(value)


class Blobs(Sequence[bytes]):
    """The values that `append` wrote. The file is closed once nothing refers to them.

    Args:
        places: (n, 2) starts and sizes. A size of 0 or less is an empty value.
        damaged: Makes the error for a value that fails its checksum.
    """

    def __init__(
        self,
        file: IO[bytes],
        places: np.ndarray,
        damaged: Callable[[], Exception] = lambda: GpucompError("a temporary file is damaged"),
    ) -> None:
        self.places, self._file, self._damaged = places, file, damaged
        self._lock, self._size = threading.Lock(), file.seek(0, os.SEEK_END)
        weakref.finalize(self, file.close)

    @classmethod
    def of(cls, values: Iterable[bytes], memory: int) -> Blobs:
        """In memory up to `memory` bytes, and beyond that in a file that has no name."""
        file = tempfile.SpooledTemporaryFile(memory)  # noqa: SIM115
        places = np.fromiter((append(file, value) for value in values), (np.int64, 2))
        return cls(file, places)

    @classmethod
    def blank(cls, count: int) -> Blobs:
        """`count` empty values."""
        return cls(io.BytesIO(), np.zeros((count, 2), np.int64))

    def any(self) -> bool:
        """Whether any value is not empty, without reading them."""
        return bool((self.places[:, 1] > 0).any())

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[row] for row in range(len(self))[at]]
        start, size = self.places[at].tolist()
        if size <= 0:
            return b""
        if not 0 <= start < start + size < self._size:
            raise self._damaged()
        stored = self._read(start, size + _CHECKSUM_BYTES)
        if zlib.crc32(stored[:size]).to_bytes(_CHECKSUM_BYTES) != stored[size:]:
            raise self._damaged()
        return stored[:size]

    def _read(self, start: int, size: int) -> bytes:
        # Forked processes share the position in a file, unless it is only in memory.
        if self._file.name is not None and hasattr(os, "pread"):
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
