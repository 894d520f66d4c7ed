"""Cross-coding costs from signatures.

With f a symbol's frequency, w its table's weight and l = log2(f + smoothing), the distance is

    d(a, b) = Σ w (f_a − f_b)(l_a − l_b) = t_a + t_b − Σ w (f_a l_b + l_a f_b),   t = Σ w f l

which is the dot product of a left operand made from a and a right operand made from b.
"""

from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives, placed_like
from gpucomp.backends.context.signature import FULL_SCALE

#: Frequencies are multiplied by this, which brings them into half precision's normal range.
#: Logarithms are divided by it, and taken of the same multiple, which centres them near zero.
GAIN = 256.0
#: An operand's last columns: t as a half-precision part and the rest, and two ones.
EXTRA = 4


class CodingModel(NamedTuple):
    """The float32 weight of each column of a signature, on the backend, and the smoothing."""

    weights: Array
    smoothing: float


class Coding(Primitives):
    cpu = "gpucomp.backends.coding.cpu:CpuCoding"
    cuda = "gpucomp.backends.coding.cuda:CudaCoding"

    def operand(self, signatures: Array, model: CodingModel, left: bool) -> Array:
        """(n, width) signatures as a float32 operand of (n, 2 width + 4)."""
        shares, logs = self._expanded(signatures, model)
        shares, logs = shares * model.weights * GAIN, logs / GAIN
        own = (shares * logs).sum(axis=1, keepdims=True)
        coarse, ones = own.astype(np.float16).astype(np.float32), self.xp.ones_like(own)
        if left:
            return self.xp.concatenate([-shares, -logs, coarse, own - coarse, ones, ones], axis=1)
        return self.xp.concatenate([logs, shares, ones, ones, coarse, own - coarse], axis=1)

    def paired(self, left: Array, right: Array, model: CodingModel) -> Array:
        """The (m, c) distances of each of m `left` rows to its own c consecutive `right` rows.

        Nothing cancels in this form: it is precise at any distance, and 0 for equal items.
        """
        f_a, l_a = self._expanded(left[:, None], model)
        f_b, l_b = self._expanded(right.reshape(len(left), -1, right.shape[1]), model)
        return (model.weights * (f_a - f_b) * (l_a - l_b)).sum(axis=2)

    def listed(
        self, left: Array, these: np.ndarray, right: Array, those: np.ndarray, model: CodingModel
    ) -> Array:
        """As `paired`, the distance of each of `these` left rows to its partner among `those`.

        `right` may be on the host, and only the listed rows of it are touched.
        """
        theirs = self.backend.upload(right[placed_like(those, right)])
        return self.paired(left[self.backend.upload(these)], theirs, model)[:, 0]

    def _expanded(self, signatures: Array, model: CodingModel) -> tuple[Array, Array]:
        shares = self.xp.square(signatures.astype(np.float32) / FULL_SCALE)
        return shares, self.xp.log2((shares + model.smoothing) * GAIN)

    def probe(self) -> list[Array]:
        rng = np.random.default_rng(0)
        rows = self.backend.upload(rng.integers(0, 12000, (6, 150), np.uint16))
        model = CodingModel(self.backend.upload(rng.random(150, np.float32)), 1e-4)
        products = self.operand(rows, model, True) @ self.operand(rows, model, False).T
        return [products, self.paired(rows[:2], rows, model)]
