"""The black or white margin around a survey, which its file often fails to declare as no-data."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass

import numpy as np

from gpucomp.geo.boxes import Box, strips

_CORNER = 64
_SOLID = 0.9  # The share of a corner's plain pixels that hang together. Stripes are no collar.
_NOTCH = 48  # The least length of a notch along its edge, in pixels. A car is shorter.
_ABRUPT = 0.5  # The step at a notch's rim, as a share of that to the ground around it.
_MOST_CANDIDATES = 32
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
        seeds: By its row and column, the value at each corner that is plain, and at each notch.
    """

    rows: np.ndarray
    columns: np.ndarray
    seeds: dict[tuple[int, int], float]

    @classmethod
    def find(
        cls,
        read: Read,
        shape: tuple[int, int],
        lossy: bool,
        values: Container[float] | None,
        sequential: bool,
    ) -> Collar | None:
        """Look along the edges, and only if they are plain somewhere read the whole raster."""
        (height, width), plain = shape, _seeds(read, shape, _JPEG_NOISE * lossy, sequential).items()
        seeds = {at: value for at, value in plain if values is None or value in values}
        if not seeds:
            return None
        rows = np.zeros((2, height), np.int32)
        columns = np.array([[height], [0]], np.int32).repeat(width, axis=1)
        for strip in strips(shape):
            pixels, valid = read(strip)
            data = np.ones(strip.shape, bool) if valid is None else valid.copy()
            for value in set(seeds.values()):
                data &= _differs(pixels, value, _JPEG_NOISE * lossy)
            rows[:, strip.top : strip.bottom] = _spans(data, 1)
            first, last = _spans(data, 0)
            np.minimum(columns[0], strip.top + first, out=columns[0], where=last > 0)
            np.maximum(columns[1], strip.top + last, out=columns[1], where=last > 0)
        return cls(rows, columns, seeds)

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


def _seeds(
    read: Read, shape: tuple[int, int], slack: int, sequential: bool
) -> dict[tuple[int, int], float]:
    """The places from which black or white runs, unbroken, for some way along an edge."""
    (height, width), seeds = shape, dict[tuple[int, int], float]()
    if min(shape) < _CORNER:
        return seeds
    step, candidates = _CORNER // 2, list[tuple[int, int]]()

    def search_row(y: int) -> None:
        seeds.update(_plain_corners(read, shape, y))
        blank = _is_blank(*read(Box(y - bool(y), 0, y + (not y), width)))[0]
        candidates.extend((y, x) for x in range(step, width - step, step) if blank[x])

    search_row(0)
    # From the top down, which is the only quick way through a PNG or a JPEG.
    rows = range(step, height - step, step)
    for some in [[y] for y in rows] if sequential else [list(rows)] * bool(rows):
        for x, column in (0, 0), (width, width - 1):
            blank = _is_blank(*read(Box(some[0], column, some[-1] + 1, column + 1)))
            candidates.extend((y, x) for y in some if blank[y - some[0], 0])
    search_row(height)
    for y, x in sorted(candidates[:: 1 + len(candidates) // _MOST_CANDIDATES]):
        if (value := _notch(read, shape, y, x, slack)) is not None:
            seeds[y, x] = value
    return seeds


def _is_blank(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """Where all the bands have a value that exports fill with, and no mark says so."""
    first, dtype = pixels[0], pixels.dtype
    blank = (first == 0) | (first <= _MARK)
    if dtype.kind == "u":  # Exports use 1 or 254 to keep clear of a value that means no-data.
        blank = (first <= 1) | (first >= np.iinfo(dtype).max - 1)
    return np.asarray(blank & (pixels == first).all(axis=0) & (valid is None or valid))


def _plain_corners(read: Read, shape: tuple[int, int], y: int) -> dict[tuple[int, int], float]:
    corners = {}
    for x in 0, shape[1]:
        pixels, valid = read(Box(y, x, y, x).grown(_CORNER, shape))
        if _is_blank(pixels, valid)[-bool(y), -bool(x)]:
            pixels = pixels[:, :: -1 if y else 1, :: -1 if x else 1]
            value = pixels[0, 0, 0].item()
            plain = ~_differs(pixels, value)
            if (plain[0].all() or plain[:, 0].all()) and _is_solid(plain, 0):
                corners[y, x] = value
    return corners


def _notch(read: Read, shape: tuple[int, int], y: int, x: int, slack: int) -> float | None:
    """The value of a notch at this place on an edge, if it is one.

    A fill ends abruptly. A glaring roof or a deep shadow fades out through values close to its own.
    """
    box = Box(y, x, y, x).grown(2 * _CORNER, shape)
    pixels, along = read(box)[0], x - box.left
    if x in (0, shape[1]):
        pixels, along = pixels.swapaxes(1, 2), y - box.top
    pixels = pixels[:, ::-1] if y == shape[0] or x == shape[1] else pixels  # The edge is row 0.
    value = pixels[0, 0, along].item()
    plain = ~_differs(pixels, value, slack)
    ends = np.flatnonzero(np.concatenate([[True], ~plain[0], [True]]))
    after = np.searchsorted(ends, along + 1)
    if ends[after] - ends[after - 1] <= _NOTCH or not _is_solid(plain, along):
        return None
    if plain.all():
        return float(value)
    from scipy.ndimage import binary_dilation

    gaps = np.nan_to_num(np.abs(pixels - np.float32(value)).max(axis=0))
    rim = binary_dilation(plain) & ~plain
    return float(value) if np.median(gaps[rim]) >= _ABRUPT * np.median(gaps[~plain]) else None


def _is_solid(plain: np.ndarray, column: int) -> bool:
    from scipy.ndimage import label

    pieces, _ = label(plain)
    return bool((pieces == pieces[0, column]).sum() >= _SOLID * plain.sum())
