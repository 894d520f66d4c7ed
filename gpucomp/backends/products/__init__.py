"""Matrix products that trade precision for speed where the hardware rewards it."""

import numpy as np

from gpucomp.backends.base import Array, Primitives


class Products(Primitives):
    """The plain form keeps float32 throughout. On CUDA the operands are half precision.

    Half precision holds 11 bits and values up to 65,504, so integers up to 2,048 are exact.
    Sums are float32 either way.
    """

    cuda = "gpucomp.backends.products.cuda:CudaProducts"

    def narrow(self, rows: Array) -> Array:
        """A 2-D array as an operand of `multiply`."""
        return rows.astype(np.float32, order="C", copy=False)

    def multiply(self, left: Array, right: Array) -> Array:
        """`left @ right.T` in float32, for operands from `narrow`."""
        return left @ right.T

    def probe(self) -> list[Array]:
        values = np.random.default_rng(0).integers(-128, 128, (12, 37)).astype(np.float32)
        left, right = (self.narrow(self.backend.upload(part)) for part in (values[:5], values[5:]))
        return [self.multiply(left, right)]
