"""The running top-k: each row's k least values, kept while tiles of a matrix stream past.

A candidate is one int64 key, with its float32 value in the high half and its index in the low.
Keys sort by value and then by index, so ties go to the lower index in whatever order tiles come.
"""

import numpy as np

from gpucomp.backends.base import Array, Primitives

#: The key of a place that no candidate has taken: a value of infinity and an index of -1.
VACANT = (0x7F800000 << 32) | 0xFFFFFFFF


class Ranking(Primitives):
    cpu = "gpucomp.backends.ranking.cpu:CpuRanking"
    cuda = "gpucomp.backends.ranking.cuda:CudaRanking"

    def vacant(self, count: int, k: int) -> Array:
        """`count` empty rankings of `k` places each."""
        return self.xp.full((count, k), VACANT, np.int64)

    def keep_rows(self, best: Array, tile: Array, first: int) -> None:
        """Merge row r of the float32 `tile` into `best[r]`. Column c has the index `first + c`.

        Infinite values never enter a ranking, which is how a caller leaves a pair out.
        """
        indices = self.xp.arange(first, first + tile.shape[1], dtype=np.int64)
        self.merge(best, self.keys(tile, indices))

    def keep_columns(self, best: Array, tile: Array, first: int) -> None:
        """Merge column c of `tile` into `best[c]`. Row r has the index `first + r`."""
        Ranking.keep_rows(self, best, tile.T, first)

    def merge(self, best: Array, keys: Array) -> None:
        """Merge row r of `keys`, in any order, into `best[r]`."""
        both = self.xp.concatenate([best, keys], axis=1)
        best[...] = self.xp.sort(both, axis=1)[:, : best.shape[1]]

    def keys(self, values: Array, indices: Array) -> Array:
        xp = self.xp
        bits = xp.ascontiguousarray(values, np.float32).view(np.int32).astype(np.int64)
        ordered = xp.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        return xp.where(values < np.inf, (ordered << 32) | indices, VACANT)

    def unpack(self, keys: Array) -> tuple[Array, Array]:
        """The float32 values and the int64 indices in `keys`."""
        xp = self.xp
        ordered = (keys >> 32).astype(np.int32)
        size = xp.abs(ordered).view(np.float32)
        return xp.where(ordered < 0, -size, size), xp.where(keys == VACANT, -1, keys & 0xFFFFFFFF)

    def probe(self) -> list[Array]:
        values = np.random.default_rng(0).integers(-9, 9, (5, 70)).astype(np.float32)
        tile, rows, columns = self.backend.upload(values), self.vacant(5, 35), self.vacant(70, 3)
        self.keep_rows(rows, tile, 3)
        self.keep_columns(columns, tile, 4)
        return [rows, columns, *self.unpack(rows)]
