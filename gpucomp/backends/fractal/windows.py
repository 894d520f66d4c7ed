"""Square blocks of an image, named by their corners so that none is copied until it is used."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucomp.backends.base import Array, Backend


@dataclass(frozen=True)
class Windows:
    """Blocks of `block` × `block` values, each value the mean of `scale` × `scale` pixels.

    Attributes:
        image: A contiguous float32 array of (height, width).
        corners: Each window's top left pixel, as an int64 index into `image.ravel()`.
    """

    image: Array
    corners: Array
    block: int
    scale: int = 1

    @classmethod
    def grid(cls, xp: Any, image: Array, block: int) -> Windows:
        """The ranges: the whole blocks of the grid from the top left, in row-major order."""
        return cls._every(xp, image, block, block, 1)

    @classmethod
    def reduced(cls, xp: Any, image: Array, block: int, step: int) -> Windows:
        """The domains: windows of twice the side at every `step` pixels, in row-major order."""
        return cls._every(xp, image, block, step, 2)

    @classmethod
    def stack(cls, xp: Any, blocks: Array) -> Windows:
        """The blocks of an array of (count, block, block), as they are."""
        return cls.grid(xp, blocks.reshape(-1, blocks.shape[2]), blocks.shape[2])

    @classmethod
    def _every(cls, xp: Any, image: Array, block: int, step: int, scale: int) -> Windows:
        tops, lefts = (
            xp.arange(places(extent, block * scale, step), dtype=np.int64) * step
            for extent in image.shape
        )
        corners = (tops[:, None] * image.shape[1] + lefts).ravel()
        return cls(xp.ascontiguousarray(image, np.float32), corners, block, scale)

    def __len__(self) -> int:
        return len(self.corners)

    def take(self, which: slice | Array) -> Windows:
        return replace(self, corners=self.corners[which])

    def on(self, backend: Backend) -> Windows:
        return replace(self, image=backend.upload(self.image), corners=backend.upload(self.corners))


def places(extent: int, side: int, step: int) -> int:
    """How many windows of `side` fit along `extent` pixels, one at every `step`."""
    return max(0, (extent - side) // step + 1)
