"""Integer products and LAPACK's partial eigensolver, for jobs worth loading Numba or SciPy."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.linalg import LinearAlgebra

_LARGE_SIDE = 1200
_LARGE_JOB = 1e10  # Multiply-adds.


class CpuLinearAlgebra(LinearAlgebra):
    tile_values = 4 << 20  # A tile is converted once and multiplied twice, from the last cache.

    def operand(self, tile: Array) -> np.ndarray:
        return self.backend.download(tile)

    def byte_scatter(self, block: np.ndarray, job_rows: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if job_rows * block.shape[1] ** 2 / 2 >= _LARGE_JOB:
            from gpucomp.backends.linalg import integer

            if integer.AVAILABLE:
                return integer.byte_scatter(self.backend, block)
        return super().byte_scatter(block)

    def leading_eigen(self, matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        side = len(matrix)
        if side < _LARGE_SIDE or count > side // 5:
            return super().leading_eigen(matrix, count)
        from scipy.linalg import eigh

        wanted = side - count, side - 1
        values, vectors = eigh(matrix.T, subset_by_index=wanted, check_finite=False)
        return values[::-1], np.ascontiguousarray(vectors.T[::-1])
