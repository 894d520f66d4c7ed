"""An image as the planes that are coded, and a plane as tiles."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from gpucomp.execution import spans
from gpucomp.io.images import MAX_PIXELS

#: The side of a tile. Domains come from their range's own tile, so time grows only with the area.
TILE = 256

# JPEG's YCbCr. Pillow rounds when it is given a matrix, and truncates in its own conversion.
_TO_YCC = np.array(
    [[0.299, 0.587, 0.114, 0], [-0.168736, -0.331264, 0.5, 128], [0.5, -0.418688, -0.081312, 128]]
)
_TO_RGB = np.linalg.inv(np.vstack([_TO_YCC, [0, 0, 0, 1]]))[:3]


class PlaneTile(NamedTuple):
    plane: int
    area: tuple[slice, slice]
    step: float


@dataclass(frozen=True)
class FileHeader:
    """A file's header.

    Attributes:
        chroma: 0 for a grey image, and else how many times smaller its two chroma planes are.
        step: The quantiser's step for luma.
    """

    width: int
    height: int
    chroma: int
    step: float

    def __post_init__(self) -> None:
        whole = all(type(value) is int for value in (self.width, self.height, self.chroma))
        sized = (
            whole and min(self.width, self.height) > 0 and self.width * self.height <= MAX_PIXELS
        )
        if not (sized and self.chroma in (0, 1, 2) and 1 <= self.step <= 1000):
            raise ValueError("the header is out of range")

    @property
    def scales(self) -> list[int]:
        return [1, self.chroma, self.chroma] if self.chroma else [1]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(-(-self.height // scale), -(-self.width // scale)) for scale in self.scales]

    def tiles(self) -> list[PlaneTile]:
        """In the file's order. An error in a halved plane counts four times, hence its step."""
        return [
            PlaneTile(plane, area, self.step / self.scales[plane])
            for plane, (height, width) in enumerate(self.shapes)
            for area in product(spans(height, TILE), spans(width, TILE))
        ]

    def separate(self, pixels: np.ndarray) -> list[np.ndarray]:
        if not self.chroma:
            return [pixels]
        planes = Image.fromarray(pixels).convert("RGB", tuple(_TO_YCC.flat)).split()
        return [np.asarray(p.reduce(scale)) for p, scale in zip(planes, self.scales, strict=True)]

    def combine(self, planes: list[np.ndarray]) -> np.ndarray:
        if not self.chroma:
            return planes[0]
        size = self.width, self.height
        full = [
            Image.fromarray(plane).resize(
                size, Image.Resampling.BICUBIC, (0, 0, self.width / scale, self.height / scale)
            )
            for plane, scale in zip(planes, self.scales, strict=True)
        ]
        return np.array(Image.merge("RGB", full).convert("RGB", tuple(_TO_RGB.flat)))
