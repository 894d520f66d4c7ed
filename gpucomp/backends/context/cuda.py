"""Counting contexts on the device."""

from collections.abc import Sequence

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.context import Contexts, pack
from gpucomp.backends.context.tables import (
    ARC_LENGTH,
    ARC_NUMBER,
    BYTE_TABLES,
    IMAGE_TABLES,
    Table,
    starts,
)
from gpucomp.backends.cuda import CudaPrimitives

_BLOCK = (256,)
_SAMPLES_A_BLOCK = 1 << 16
_MOST_BLOCKS_AN_ITEM = 256


class CudaContexts(CudaPrimitives, Contexts):
    def sign_images(self, images: Sequence[Array]) -> Array:
        grid, arguments = self._prepared(images, IMAGE_TABLES)
        lengths, numbers = self.backend.upload(np.stack([ARC_LENGTH, ARC_NUMBER]))
        self.backend.launch("context", "count_image", grid, _BLOCK, *arguments, lengths)
        self.backend.launch("context", "count_thumbnail", grid[:1], _BLOCK, *arguments, numbers)
        return self.roots(arguments[-1], IMAGE_TABLES)

    def sign_bytes(self, texts: Sequence[Array]) -> Array:
        grid, arguments = self._prepared(texts, BYTE_TABLES)
        self.backend.launch("context", "count_bytes", grid, _BLOCK, *arguments)
        return self.roots(arguments[-1], BYTE_TABLES)

    def _prepared(
        self, items: Sequence[Array], tables: tuple[Table, ...]
    ) -> tuple[tuple[int, int], list[Array]]:
        """A grid of items by blocks to share each, and the data, layout and zeroed counts."""
        flat, layout = pack(items)
        largest = int((layout[:, 1] * layout[:, 2]).max())
        grid = len(layout), min(_MOST_BLOCKS_AN_ITEM, 1 + largest // _SAMPLES_A_BLOCK)
        counts = self.xp.zeros((len(layout), starts(tables)[-1]), np.uint32)
        return grid, [self.backend.upload(flat), self.backend.upload(layout), counts]
