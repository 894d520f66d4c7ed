"""Scatter matrices with little work beside BLAS, and LAPACK's partial eigensolver."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.linalg import EXACT_TERMS, MIDDLE, LinearAlgebra
from gpucomp.backends.threads import blas_threads

_PARTIAL_SIDE = 600
_COPIED_SIDE = 1448  # NumPy solves in a copy. Up to here that is 16 MB, and saves importing SciPy.
# LAPACK's threads meet after every column. Between these sizes that gains little on an idle
# machine, and on a busy one it is a hundred times slower than one thread.
_ONE_THREAD_SIDES = range(64, 1500)


class CpuLinearAlgebra(LinearAlgebra):
    tile_values = 2 << 20  # A tile is converted once and multiplied twice, from the last cache.

    def operand(self, tile: Array) -> np.ndarray:
        return self.backend.download(tile)

    def byte_scatter(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In three quarters of the matrix, as NumPy is slow to mirror a symmetric product."""
        side = block.shape[1]
        half = side // 32 * 16  # Whole vectors.
        sums, first, second = np.zeros(side), np.zeros((half, half)), np.zeros((side - half,) * 2)
        across = np.zeros((half, side - half))
        for start in range(0, len(block), EXACT_TERMS):
            signed = (block[start : start + EXACT_TERMS] - np.uint8(MIDDLE)).view(np.int8)
            run = signed.astype(np.float32)
            left, right = run[:, :half], run[:, half:]
            sums += np.ones(len(run), np.float32) @ run
            first += left.T @ left
            across += left.T @ right
            second += right.T @ right
        return sums, np.block([[first, across], [across.T, second]])

    def solver(self, matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if len(matrix) <= _COPIED_SIDE:
            return super().solver(matrix)
        from scipy.linalg import lu_factor, lu_solve

        factors = lu_factor(matrix.T, overwrite_a=True, check_finite=False)
        return lambda columns: lu_solve(factors, columns, check_finite=False)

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
