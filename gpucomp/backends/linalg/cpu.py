"""LAPACK's partial eigensolver, for jobs that repay loading it."""

from contextlib import nullcontext

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.threads import blas_threads

_PARTIAL_SIDE = 600
# LAPACK's threads meet after every column. Between these sizes that gains little on an idle
# machine, and on a busy one it is a hundred times slower than one thread.
_ONE_THREAD_SIDES = range(64, 1500)


class CpuLinearAlgebra(LinearAlgebra):
    tile_values = 2 << 20  # A tile is converted once and multiplied twice, from the last cache.

    def operand(self, tile: Array) -> np.ndarray:
        return self.backend.download(tile)

    def leading_eigen(self, matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        side = len(matrix)
        if partial := side >= _PARTIAL_SIDE and count <= side // 5:
            from scipy.linalg import eigh  # Before the limit, which only sees loaded libraries.
        with blas_threads(1) if side in _ONE_THREAD_SIDES else nullcontext():
            if not partial:
                return super().leading_eigen(matrix, count)
            wanted = side - count, side - 1
            values, vectors = eigh(matrix.T, subset_by_index=wanted, check_finite=False)
        return values[::-1], np.ascontiguousarray(vectors.T[::-1])
