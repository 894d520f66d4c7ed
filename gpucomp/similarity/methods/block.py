"""Some of a gallery's items: one side of a tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import spans
from gpucomp.execution.rows import Selection, Store, take

_HASHED_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of a store of signatures, fetched by the thread that needs them.

    Pickled for a Dask worker, it carries its own rows and not the whole store.

    Attributes:
        read: Gives the item of a row of the store, if the method needs the items themselves.
        operands: The method's `operands` of every row of the store, if they have been kept.
    """

    store: Store
    rows: Selection
    read: Callable[[int], np.ndarray] | None = None
    operands: Array | None = None

    @property
    def _numbers(self) -> range | np.ndarray:
        return range(len(self.store))[self.rows] if isinstance(self.rows, slice) else self.rows

    @property
    def width(self) -> int:
        return int(self.store.shape[1])

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, span: slice) -> Block:
        rows = self._numbers[span]
        return replace(self, rows=slice(rows.start, rows.stop) if isinstance(rows, range) else rows)

    def at(self, offsets: np.ndarray) -> Block:
        rows = self._numbers
        return replace(
            self, rows=rows.start + offsets if isinstance(rows, range) else rows[offsets]
        )

    def signatures(self, backend: Backend) -> Array:
        return take(self.store, self.rows, backend)

    def hashes(self) -> np.ndarray:
        """A number for each row, the same for equal signatures."""
        parts = (self[span].signatures(Backend()) for span in spans(len(self), _HASHED_AT_ONCE))
        digests = (blake2b(row.data, digest_size=8).digest() for part in parts for row in part)
        return np.frombuffer(b"".join(digests), np.int64)

    def items(self) -> list[np.ndarray]:
        assert self.read is not None
        return [self.read(int(row)) for row in self._numbers]

    def __reduce__(self) -> tuple[Any, ...]:
        read = self.read and self.items().__getitem__
        return Block, (self.signatures(Backend()), slice(None), read)
