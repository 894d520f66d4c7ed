"""The black or white margin around a survey, which its file often fails to declare as no-data."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import product

import numpy as np

from gpucomp.geo.boxes import Box, strips

_CORNER = 64
_SOLID = 0.9  # The share of a corner's plain pixels that hang together. Stripes are no collar.
_JPEG_NOISE = 12
_MARK = -9999  # And any value below it.

#: The (bands, height, width) values in a box, and where they are data if not all are.
Read = Callable[[Box], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class Collar:
    """All that is reached from an edge, along a row or a column, without leaving the plain value.

    So a black shadow or a white roof within the survey is still data.

    Attributes:
        rows: (2, height): the first column of data in each row, and the one after its last.
        columns: (2, width): likewise, the rows of data in each column.
        corners: The value at each corner that is plain, by the corner's row and column.
    """

    rows: np.ndarray
    columns: np.ndarray
    corners: dict[tuple[int, int], float]

    @classmethod
    def find(
        cls, read: Read, shape: tuple[int, int], lossy: bool, values: Container[float] | None
    ) -> Collar | None:
        """Look at the four corners, and only if one is plain read the whole raster."""
        (height, width), plain = shape, _plain_corners(read, shape).items()
        corners = {at: value for at, value in plain if values is None or value in values}
        if not corners:
            return None
        rows = np.zeros((2, height), np.int32)
        columns = np.array([[height], [0]], np.int32).repeat(width, axis=1)
        for strip in strips(shape):
            pixels, valid = read(strip)
            data = np.ones(strip.shape, bool) if valid is None else valid.copy()
            for value in set(corners.values()):
                data &= _differs(pixels, value, _JPEG_NOISE * lossy)
            rows[:, strip.top : strip.bottom] = _spans(data, 1)
            first, last = _spans(data, 0)
            np.minimum(columns[0], strip.top + first, out=columns[0], where=last > 0)
            np.maximum(columns[1], strip.top + last, out=columns[1], where=last > 0)
        return cls(rows, columns, corners)

    def inside(self, box: Box) -> np.ndarray:
        """Where `box` is clear of the collar."""
        y = np.arange(box.top, box.bottom, dtype=np.int32)[:, None]
        x = np.arange(box.left, box.right, dtype=np.int32)
        (left, right), (top, bottom) = self.rows[:, y], self.columns[:, x]
        return (x >= left) & (x < right) & (y >= top) & (y < bottom)


def _spans(data: np.ndarray, axis: int) -> np.ndarray:
    """Where the true values along `axis` start and stop; both 0 where there are none."""
    stops = data.shape[axis] - np.flip(data, axis).argmax(axis)
    return np.stack([data.argmax(axis), stops]) * data.any(axis)


def _differs(pixels: np.ndarray, value: float, slack: int = 0) -> np.ndarray:
    if not slack:
        return np.asarray((pixels != value).any(axis=0))
    if value > slack:
        return np.asarray(pixels.min(axis=0) < value - slack)
    return np.asarray(pixels.max(axis=0) > slack)


def _plain_corners(read: Read, shape: tuple[int, int]) -> dict[tuple[int, int], float]:
    """The corners from which black or white runs, unbroken, for some way along an edge."""
    corners = {}
    for y, x in product((0, shape[0]), (0, shape[1])) if min(shape) >= _CORNER else ():
        pixels, valid = read(Box(y, x, y, x).grown(_CORNER, shape))
        pixels = pixels[:, :: -1 if y else 1, :: -1 if x else 1]
        value, dtype = pixels[0, 0, 0].item(), pixels.dtype
        # Exports use 1 or 254 to keep clear of a value that means no-data.
        extremes = (
            (0, 1, np.iinfo(dtype).max - 1, np.iinfo(dtype).max) if dtype.kind == "u" else (0,)
        )
        declared = valid is not None and not valid[-bool(y), -bool(x)]
        if declared or not (value in extremes or value <= _MARK):
            continue
        plain = ~_differs(pixels, value)
        if (plain[0].all() or plain[:, 0].all()) and _is_solid(plain):
            corners[y, x] = value
    return corners


def _is_solid(plain: np.ndarray) -> bool:
    from scipy.ndimage import label

    pieces, _ = label(plain)
    return bool((pieces == pieces[0, 0]).sum() >= _SOLID * plain.sum())
