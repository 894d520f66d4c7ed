"""The running top-k on the device."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.ranking import Ranking

_THREADS = 128
_WARP = 32


class CudaRanking(CudaPrimitives, Ranking):
    def keep_rows(self, best: Array, tile: Array, first: int) -> None:
        self._keep("keep_rows", len(best) * _WARP, best, tile, first)

    def keep_columns(self, best: Array, tile: Array, first: int) -> None:
        self._keep("keep_columns", len(best), best, tile, first)

    def _keep(self, kernel: str, threads: int, best: Array, tile: Array, first: int) -> None:
        tile = self.xp.ascontiguousarray(tile, np.float32)
        sizes = map(np.int32, (*tile.shape, best.shape[1], first))
        grid = (-(-threads // _THREADS),)
        self.backend.launch("ranking", kernel, grid, (_THREADS,), best, tile, *sizes)
