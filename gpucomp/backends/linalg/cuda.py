"""cuSOLVER, with its failures made loud."""

from gpucomp.backends.base import Array, Backend
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.linalg import LinearAlgebra

_HOST_SIDE = 400  # cuSOLVER is slow to start, and most cards are slow in float64.


class CudaLinearAlgebra(CudaPrimitives, LinearAlgebra):
    def leading_eigen(self, matrix: Array, count: int) -> tuple[Array, Array]:
        import cupyx

        if len(matrix) <= _HOST_SIDE:
            host = Backend().use(LinearAlgebra)
            values, vectors = host.leading_eigen(self.backend.download(matrix), count)
            return self.backend.upload(values), self.backend.upload(vectors)
        with cupyx.errstate(linalg="raise"):
            return super().leading_eigen(matrix, count)

    def solve(self, matrices: Array, targets: Array) -> Array:
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return super().solve(matrices, targets)
