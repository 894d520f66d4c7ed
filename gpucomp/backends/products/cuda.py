"""Tensor-core products. CuPy's own half-precision `matmul` rounds its result to float16."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.products import Products

# cuBLAS's cublasOperation_t, cudaDataType_t, cublasComputeType_t and cublasGemmAlgo_t.
_AS_IS, _TRANSPOSED = 0, 1
_FLOAT32, _FLOAT16 = 0, 2
_COMPUTE_32F = 68
_ANY_ALGORITHM = -1
_ALIGNMENT = 8  # Tensor cores are at their fastest on rows of a multiple of 16 bytes.


class CudaProducts(CudaPrimitives, Products):
    def narrow(self, rows: Array) -> Array:
        count, width = rows.shape
        padded = self.xp.zeros((count, -(-width // _ALIGNMENT) * _ALIGNMENT), np.float16)
        padded[:, :width] = rows
        return padded

    def multiply(self, left: Array, right: Array) -> Array:
        from cupy_backends.cuda.libs import cublas

        left, right = self.xp.ascontiguousarray(left), self.xp.ascontiguousarray(right)
        (rows, depth), columns = left.shape, len(right)
        result = self.xp.empty((rows, columns), np.float32)
        one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
        if result.size:
            # cuBLAS is column-major, so it is asked for the transpose, right @ left.T.
            cublas.gemmEx(
                self.xp.cuda.device.get_cublas_handle(), _TRANSPOSED, _AS_IS, columns, rows, depth,
                one.ctypes.data, right.data.ptr, _FLOAT16, depth, left.data.ptr, _FLOAT16, depth,
                zero.ctypes.data, result.data.ptr, _FLOAT32, columns, _COMPUTE_32F, _ANY_ALGORITHM,
            )  # fmt: skip
        return result
