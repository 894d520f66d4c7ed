"""Scatter matrices of 8-bit data, and the eigenvectors and equations of symmetric matrices."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.products import Products

#: What `byte_scatter` takes from every value.
MIDDLE = 128
#: Products of bytes less 128 are at most 2¹⁴, so float32 adds this many without rounding.
EXACT_TERMS = 1024


class LinearAlgebra(Primitives):
    cpu = "gpucomp.backends.linalg.cpu:CpuLinearAlgebra"
    cuda = "gpucomp.backends.linalg.cuda:CudaLinearAlgebra"
    tolerance = 1e-9
    #: How many values a tile should have, for its products to run at full speed.
    tile_values = 128 << 20

    def operand(self, tile: Array) -> Array:
        """`tile` as an array of this backend, with any strides."""
        return self.backend.upload(tile)

    def byte_scatter(self, block: Array) -> tuple[Array, Array]:
        """The column sums of B and the matrix BᵀB, where B is the uint8 `block` less 128.

        Both are float64 and exact, at the speed of single or half precision.
        """
        products, side = self.backend.use(Products), block.shape[1]
        sums, scatter = self.xp.zeros(side), self.xp.zeros((side, side))
        for start in range(0, len(block), EXACT_TERMS):
            run = block[start : start + EXACT_TERMS].T.astype(np.float32)
            run -= MIDDLE
            operand = products.narrow(run)
            sums += run.sum(axis=1)
            scatter += products.multiply(operand, operand)
        return sums, scatter

    def leading_eigen(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """A symmetric matrix's `count` largest eigenvalues, falling, and their vectors as rows."""
        values, vectors = self.xp.linalg.eigh(matrix)
        return values[::-1][:count], self.xp.ascontiguousarray(vectors.T[::-1][:count])

    def solve(self, matrices: Array, targets: Array) -> Array:
        """X with `matrices @ X == targets`, over any leading axes. A singular matrix raises."""
        return self.xp.linalg.solve(matrices, targets)

    def solver(self, matrix: Array) -> Callable[[Array], Array]:
        """Gives X in `matrix` X = B for any B. The symmetric `matrix` may be overwritten."""
        return partial(self.solve, matrix)

    def probe(self) -> list[Array]:
        block = np.random.default_rng(0).integers(0, 256, (EXACT_TERMS + 37, 11), np.uint8)
        block[:, :2] = 0, 255  # The largest sums, where a short accumulator would round.
        sums, scatter = self.byte_scatter(self.backend.upload(block))
        found = [sums.astype(np.int64), scatter.astype(np.int64)]
        # A tuned form may hand so small a matrix to the host, and leave cuSOLVER unloaded.
        for form in (type(self), LinearAlgebra):
            values, vectors = form.leading_eigen(self, scatter, 3)
            found += [values, abs(vectors)]
        rest = scatter[2:, 2:]  # The first two columns are constant, which makes it singular.
        return [
            *found,
            self.solve(rest, rest[:, :2] + 1e6),
            self.solve(rest[None], rest[None] + 1e6),
        ]
