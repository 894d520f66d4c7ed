"""Warping one picture onto a window of another, and comparing their detail cell by cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives

#: The side of a cell. A window's sides are multiples of it.
CELL = 8
#: The blurs that bound the band of detail: sigma and radius.
FINE, COARSE = (1.0, 2), (2.5, 6)


class CellMoments(NamedTuple):
    """Means over each cell of a window, row by row. Ours is its detail, and theirs the warp's.

    Attributes:
        gradients: Gives seven more rows, which the CPU computes only if asked. With x and y the
            gradients of theirs, they are of xx, xy, yy, x ours, y ours, x theirs and y theirs.
    """

    our_variance: np.ndarray
    their_variance: np.ndarray
    covariance: np.ndarray
    gradients: Callable[[], np.ndarray]


def warped(second: np.ndarray, transform: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`second` in a frame of (width, height), from whose pixels `transform` leads to its own."""
    import cv2

    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(second, transform, size, None, flags, cv2.BORDER_REPLICATE)


class DetailBand:
    """A window's band of detail, on the host."""

    def __init__(self, window: np.ndarray) -> None:
        import cv2

        values = window.astype(np.float32)
        fine, coarse = (cv2.GaussianBlur(values, (2 * r + 1,) * 2, s) for s, r in (FINE, COARSE))
        self.values = fine - coarse
        self.variance = _means(self.values, self.values)

    def compared_with(self, shown: np.ndarray) -> CellMoments:
        """`shown` is the other picture in this window."""
        theirs = DetailBand(shown)
        gradients = partial(_gradient_moments, self.values, theirs.values)
        covariance = _means(self.values, theirs.values)
        return CellMoments(self.variance, theirs.variance, covariance, gradients)


def _means(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    import cv2

    grid = a.shape[1] // CELL, a.shape[0] // CELL
    return cv2.resize(a * b, grid, interpolation=cv2.INTER_AREA).ravel()


def _gradient_moments(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    import cv2

    x, y = (cv2.Sobel(theirs, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1)))
    pairs = (x, x), (x, y), (y, y), (x, ours), (y, ours), (x, theirs), (y, theirs)
    return np.array([_means(*pair) for pair in pairs])


class Photometry(Primitives):
    """A pair is a uint8 window of one picture, and the whole of another."""

    cuda = "gpucomp.backends.pixels.cuda:CudaPhotometry"
    tolerance = 0.02  # Older versions of OpenCV round a warp's places to a 32nd of a pixel.

    def loaded(self, windows: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> Any:
        """Some pairs, as `compare` takes them."""
        return list(zip(map(DetailBand, windows), others, strict=True))

    def compare(
        self, pairs: Any, chosen: Sequence[int], transforms: np.ndarray
    ) -> list[CellMoments]:
        """Warp the `chosen` pairs, by (n, 3, 3) `transforms` from the windows' pixels."""
        return [
            ours.compared_with(warped(other, transform, ours.values.shape[::-1]))
            for (ours, other), transform in zip(
                (pairs[at] for at in chosen), transforms, strict=True
            )
        ]

    def probe(self) -> list[Array]:
        other = np.random.default_rng(0).integers(0, 256, (23, 31), np.uint8)
        pairs = self.loaded([other[3:19, 2:26]], [other])
        transform = np.array([[[1.01, 0.02, 2.2], [-0.01, 0.98, 3.1], [1e-3, 0, 1]]])
        ((*moments, gradients),) = self.compare(pairs, [0], transform)
        return [np.array(moments), gradients()]
