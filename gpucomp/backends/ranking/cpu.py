"""The running top-k in Numba."""

import numpy as np

from gpucomp.backends.jit import Scalar, inline, kernel
from gpucomp.backends.ranking import Ranking

# Almost no value beats a ranking's last, so a whole run is tested at once, which vectorises.
_RUN = 64


@inline
def _ordered(bits: np.int32) -> np.int32:
    return np.int32(-(bits & 0x7FFFFFFF) if bits < 0 else bits)


@inline
def _offer(ranking: np.ndarray, bits: np.int32, index: int) -> np.int32:
    """Insert one candidate if it is good enough, and return the value to beat from now on."""
    key = (np.int64(_ordered(bits)) << 32) | index
    place = len(ranking) - 1
    if key < ranking[place] and _ordered(bits) < 0x7F800000:
        while place > 0 and ranking[place - 1] > key:
            ranking[place] = ranking[place - 1]
            place -= 1
        ranking[place] = key
    return np.int32(ranking[-1] >> 32)


@kernel
def _keep_rows(best: np.ndarray, tile: np.ndarray, first: int) -> None:
    for r in range(len(tile)):
        ranking = best[r]
        bar = np.int32(ranking[-1] >> 32)
        for start in range(0, tile.shape[1], _RUN):
            run = tile[r, start : start + _RUN]
            hit: Scalar = False
            for c in range(len(run)):
                hit |= _ordered(run[c]) <= bar
            if hit:
                for c in range(len(run)):
                    if _ordered(run[c]) <= bar:
                        bar = _offer(ranking, run[c], first + start + c)


@kernel
def _keep_columns(best: np.ndarray, tile: np.ndarray, first: int, bars: np.ndarray) -> None:
    for r in range(len(tile)):
        for start in range(0, tile.shape[1], _RUN):
            run, bar = tile[r, start : start + _RUN], bars[start : start + _RUN]
            hit: Scalar = False
            for c in range(len(run)):
                hit |= _ordered(run[c]) <= bar[c]
            if hit:
                for c in range(len(run)):
                    if _ordered(run[c]) <= bar[c]:
                        bar[c] = _offer(best[start + c], run[c], first + r)


class CpuRanking(Ranking):
    def keep_rows(self, best: np.ndarray, tile: np.ndarray, first: int) -> None:
        bits = np.ascontiguousarray(tile, np.float32).view(np.int32)
        self.backend.split(lambda a, b: _keep_rows(best[a:b], bits[a:b], first), len(tile), 256)

    def keep_columns(self, best: np.ndarray, tile: np.ndarray, first: int) -> None:
        bits = np.ascontiguousarray(tile, np.float32).view(np.int32)
        _keep_columns(best, bits, first, (best[:, -1] >> 32).astype(np.int32))
