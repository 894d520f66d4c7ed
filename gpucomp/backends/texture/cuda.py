"""The texture primitives on the device, a thread to a cell."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.texture import CELL, MOMENTS, WIDE, Network, Texture

_THREADS = 128


class CudaTexture(CudaPrimitives, Texture):
    def _launch(self, kernel: str, threads: int, *args: Array | int) -> None:
        whole = self.xp.ascontiguousarray
        values = [np.int32(arg) if isinstance(arg, int) else whole(arg) for arg in args]
        self.backend.launch("texture", kernel, (-(-threads // _THREADS),), (_THREADS,), *values)

    def _empty(self, *shape: int) -> Array:
        return self.xp.empty(shape, np.float32)

    def cells(self, pixels: Array) -> tuple[Array, Array]:
        bands, rows, columns = len(pixels), pixels.shape[1] // CELL, pixels.shape[2] // CELL
        luma, means = self._empty(*pixels.shape[1:]), self._empty(bands, rows, columns)
        self._launch("cells", rows * columns, pixels, bands, rows, columns, luma, means)
        return luma, means

    def moments(self, luma: Array) -> tuple[Array, Array]:
        rows, columns = (size // CELL for size in luma.shape)
        planes, half = self._empty(MOMENTS, rows, columns), self._empty(2 * rows, 2 * columns)
        self._launch("moments", rows * columns, luma, rows, columns, planes, half)
        return planes, half

    def shrink(self, planes: Array, weights: Array) -> tuple[Array, Array]:
        rows, columns = ((size + 1) // 2 for size in weights.shape)
        both = self._empty(len(planes) + 1, rows, columns)
        self._launch("shrink", rows * columns, planes, weights, *planes.shape, both)
        return both[:-1], both[-1]

    def _first(self, planes: Array, share: Array, coarser: Array) -> tuple[Array | int, ...]:
        # The sums are stored as planes, so that neighbouring threads read neighbouring values.
        return planes, *planes.shape, share, coarser.transpose(2, 0, 1), *coarser.shape[:2]

    def _spread(self, planes: Array, share: Array, coarser: Array) -> Array:
        sums = self._empty(WIDE, *planes.shape[1:])
        self._launch("spread", planes[0].size, *self._first(planes, share, coarser), sums)
        return sums.transpose(1, 2, 0)

    def _finish(self, planes: Array, share: Array, coarser: Array, network: Network) -> Array:
        outputs = self._empty(len(network.last_bias), *planes.shape[1:])
        first = self._first(planes, share, coarser)
        self._launch("finish", planes[0].size, *first, *network[2:], len(outputs), outputs)
        return outputs

    def smooth(self, planes: Array, guide: Array, weights: Array, steps: Sequence[int]) -> Array:
        for step in steps:
            source, planes = planes, self._empty(*planes.shape)
            sizes = len(guide), *source.shape, step
            self._launch("smooth", weights.size, source, guide, weights, *sizes, planes)
        return planes

    def decide(self, scores: Array) -> Array:
        _, rows, columns = scores.shape
        planes = self.xp.empty((2, rows * CELL, columns * CELL), np.uint8)
        self._launch("decide", rows * CELL * columns, scores, *scores.shape, planes)
        return planes
