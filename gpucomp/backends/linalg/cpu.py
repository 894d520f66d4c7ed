"""LAPACK's partial eigensolver, where it repays the time that SciPy takes to load."""

import numpy as np

from gpucomp.backends.linalg import LinearAlgebra

_LARGE_SIDE = 1200


class CpuLinearAlgebra(LinearAlgebra):
    def leading_eigen(self, matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        side = len(matrix)
        if side < _LARGE_SIDE or count > side // 5:
            return super().leading_eigen(matrix, count)
        from scipy.linalg import eigh

        wanted = side - count, side - 1
        values, vectors = eigh(matrix.T, subset_by_index=wanted, check_finite=False)
        return values[::-1], np.ascontiguousarray(vectors.T[::-1])
