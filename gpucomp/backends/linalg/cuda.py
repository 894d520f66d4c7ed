"""Scatter matrices on the tensor cores, and cuSOLVER with its failures made loud."""

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.products import Products


class CudaLinearAlgebra(CudaPrimitives, LinearAlgebra):
    def _products(self) -> Products:
        return self.backend.use(Products)

    def leading_eigen(self, matrix: Array, count: int) -> tuple[Array, Array]:
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return super().leading_eigen(matrix, count)
