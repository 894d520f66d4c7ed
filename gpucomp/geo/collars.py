"""The black or white margin around a survey, which its file often fails to declare as no-data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpucomp.geo.boxes import Box, grid

_CORNER = 64
_SOLID = 0.9  # The share of a corner's plain pixels that hang together. Stripes are no collar.
_JPEG_NOISE = 12
_MARK = -9999  # And any value below it.
_STRIP_PIXELS = 4_000_000

#: The (bands, height, width) values in a box, and where they are data if not all are.
Read = Callable[[Box], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class Collar:
    """All that is reached from an edge, along a row or a column, without leaving the plain value.

    So a black shadow or a white roof within the survey is still data.

    Attributes:
        rows: (2, height): the first column of data in each row, and the one after its last.
        columns: (2, width): likewise, the rows of data in each column.
    """

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def find(cls, read: Read, shape: tuple[int, int], lossy: bool) -> Collar | None:
        """Look at the four corners, and only if one is plain read the whole raster."""
        (height, width), values = shape, _corner_values(read, shape)
        if not values:
            return None
        rows = np.zeros((2, height), np.int32)
        columns = np.array([[height], [0]], np.int32).repeat(width, axis=1)
        for strip in grid(shape, max(1, _STRIP_PIXELS // width), width):
            pixels, valid = read(strip)
            data = np.ones(strip.shape, bool) if valid is None else valid.copy()
            for value in values:
                data &= _differs(pixels, value, _JPEG_NOISE * lossy)
            rows[:, strip.top : strip.bottom] = _spans(data, 1)
            first, last = _spans(data, 0)
            np.minimum(columns[0], strip.top + first, out=columns[0], where=last > 0)
            np.maximum(columns[1], strip.top + last, out=columns[1], where=last > 0)
        return cls(rows, columns)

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
    return np.asarray(pixels.min(axis=0) < value - slack if value else pixels.max(axis=0) > slack)


def _corner_values(read: Read, shape: tuple[int, int]) -> set[float]:
    """The plain values that run from a corner, unbroken, for some way along one of its edges."""
    values: set[float] = set()
    if min(shape) < _CORNER:
        return values
    for bottom, right in np.ndindex(2, 2):
        corner = Box(*(bottom * shape[0], right * shape[1]) * 2).grown(_CORNER, shape)
        pixels, valid = read(corner)
        pixels = pixels[:, :: -1 if bottom else 1, :: -1 if right else 1]
        value, kind = pixels[0, 0, 0].item(), pixels.dtype.kind
        white = np.iinfo(pixels.dtype).max if kind == "u" else 0
        declared = valid is not None and not valid[-bottom, -right]
        if declared or not (value in (0, white) or value <= _MARK):
            continue
        plain = ~_differs(pixels, value)
        if (plain[0].all() or plain[:, 0].all()) and _is_solid(plain):
            values.add(value)
    return values


def _is_solid(plain: np.ndarray) -> bool:
    from scipy.ndimage import label

    pieces, _ = label(plain)
    return bool((pieces == pieces[0, 0]).sum() >= _SOLID * plain.sum())
