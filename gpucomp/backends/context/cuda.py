"""Counting contexts on the device."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.context import Contexts, pack
from gpucomp.backends.context.signature import (
    ARC_LENGTH,
    ARC_NUMBER,
    BYTES,
    DEFINES,
    IMAGES,
    Specification,
)
from gpucomp.backends.cuda import CudaPrimitives

_BLOCK = (256,)
_SAMPLES_A_BLOCK = 1 << 16
_MOST_BLOCKS_AN_ITEM = 256


class CudaContexts(CudaPrimitives, Contexts):
    def image_signatures(self, images: Sequence[Array]) -> Array:
        grid, arguments = self._prepared(images, IMAGES)
        lengths, numbers = self.backend.upload(np.stack([ARC_LENGTH, ARC_NUMBER]))
        self._launch("count_image", grid, *arguments, lengths)
        self._launch("count_thumbnail", grid[:1], *arguments, numbers)
        return self.roots(arguments[-1], IMAGES)

    def byte_signatures(self, texts: Sequence[Array]) -> Array:
        grid, arguments = self._prepared(texts, BYTES)
        self._launch("count_bytes", grid, *arguments)
        return self.roots(arguments[-1], BYTES)

    def _launch(self, kernel: str, grid: tuple[int, ...], *arguments: Array) -> None:
        self.backend.launch("context", kernel, grid, _BLOCK, *arguments, defines=DEFINES)

    def _prepared(
        self, items: Sequence[Array], spec: Specification
    ) -> tuple[tuple[int, int], list[Array]]:
        """A grid of items by blocks to share each, and the data, layout and zeroed counts."""
        flat, layout = pack(self.backend, items)
        largest = int((layout[:, 1] * layout[:, 2]).max())
        grid = len(layout), min(_MOST_BLOCKS_AN_ITEM, 1 + largest // _SAMPLES_A_BLOCK)
        counts = self.xp.zeros((len(layout), spec.width), np.uint32)
        return grid, [flat, self.backend.upload(layout), counts]
