"""From a grey picture to the working copies in which its local features are found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.local.detection import PATCH, WorkingCopies

#: The blurs before the two halvings that lead to the patch of a whole picture: sigma and radius.
HALVINGS = (1.2, 4), (2.3, 9)
WHOLE_SIDE = PATCH + 2


class GreyPicture(NamedTuple):
    """uint8 pixels on the host, and the `WorkingCopies` that are wanted of them.

    Attributes:
        size: The width and height of the coarse copy.
    """

    pixels: np.ndarray
    size: tuple[int, int]
    has_fine: bool
    coarse_count: int
    full_count: int


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`pixels` at another (width, height), without aliasing."""
    import cv2

    if pixels.shape[1::-1] == size:
        return pixels
    ratios = [old / new for old, new in zip(pixels.shape[1::-1], size, strict=True)]
    is_grey = pixels.ndim == 2 and pixels.dtype == np.uint8
    if is_grey and min(ratios) >= 1 and any(ratio % 1 for ratio in ratios):
        from gpucomp.backends.pixels.resampling_cpu import shrunk

        return shrunk(pixels, size)
    shrinks = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


class Resampling(Primitives):
    cuda = "gpucomp.backends.pixels.cuda:CudaResampling"
    tolerance = 1.5 / 255

    def working_copies(self, pictures: Sequence[GreyPicture]) -> list[WorkingCopies]:
        import cv2

        def halved(pixels: np.ndarray, sigma: float, radius: int) -> np.ndarray:
            return cv2.GaussianBlur(pixels, (2 * radius + 1,) * 2, sigma)[::2, ::2]

        found = []
        for grey, (width, height), has_fine, *counts in pictures:
            coarse, fine = np.ascontiguousarray(resized(grey, (width, height))), None
            if has_fine:  # The scale space's first blur removes what this aliases.
                fine = cv2.resize(grey, (2 * width, 2 * height), interpolation=cv2.INTER_CUBIC)
            quarter = halved(halved(coarse, *HALVINGS[0]).astype(np.float32), *HALVINGS[1])
            # It is transposed, so that its mirror image is left to right.
            whole = np.ascontiguousarray(resized(quarter, (WHOLE_SIDE, WHOLE_SIDE)).T)
            found.append(WorkingCopies(coarse, fine, whole, *counts))
        return found

    def probe(self) -> list[Array]:
        grey = np.random.default_rng(0).integers(0, 256, (23, 31), np.uint8)
        (copies,) = self.working_copies([GreyPicture(grey, (19, 14), True, 0, 0)])
        return [plane.astype(np.float32) for plane in copies[:3] if plane is not None]
