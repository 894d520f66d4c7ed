"""A picture's local features, packed into one `bytes` value that needs no vocabulary.

Each feature is a blob's place, scale and angle, and a code of 128 bits for the gradients around it.
Mirroring the picture leaves a code's first 64 bits as they are and inverts the other 64, so nothing
is detected twice. The first feature stands for the whole picture, which finds the copies of
pictures that have too little texture for blobs.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gpucomp.io import npy

#: Names what `describe` computes. Stored values of another version cannot be compared with these.
VERSION = "hessian-128/1"
#: A picture with no side longer than this is a thumbnail.
THUMBNAIL_SIDE = 128
#: The most features that are stored for a picture. Very long pictures have more, in proportion.
MOST = 224
#: Pictures are described at about this many pixels, and very long ones at more.
WORKING_PIXELS = 384 * 288
#: A larger picture may be halved until it has no more pixels than this before it is described.
READ_PIXELS = 500_000
#: The same for `describe_query`, which looks closer.
QUERY_PIXELS = 1_400_000

_HEADER = struct.Struct("<HH")
_PLACE = np.dtype([("x", "<u2"), ("y", "<u2"), ("scale", "u1"), ("angle", "u1")])
_CODE_BYTES = 16
_SCALE_STEPS = 24  # To an octave.
_LEAST_RESPONSE = 0.05
_REACH = 6.0
_CROWD_POWER = 0.4
_ZOOM = 1.5
_LEAST_SIDE = 128
_QUERY_TIMES = 3
_GRID = 6
_WHOLE_SIDE = 18


@dataclass(frozen=True)
class Features:
    """The features of one picture: the whole picture's first, and then the strongest first.

    Attributes:
        size: The width and height of the `working_copy` in which they were found.
        points: (n, 5) float32 rows of x and y, the base-2 logarithm of the scale, the angle in
            radians, and the scale. The picture's corners are at (0, 0) and at `size`.
        codes: (n, 2) uint64.
    """

    size: tuple[int, int]
    points: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def unpack(cls, value: bytes) -> Features:
        """The features in a value from `describe`."""
        codes = codes_in(value).copy()
        points = np.empty((len(codes), 5), np.float32)
        if not value:
            return cls((0, 0), points, codes)
        width, height = _HEADER.unpack_from(value, len(value) - _HEADER.size)
        places = np.frombuffer(value, _PLACE, len(codes), codes.nbytes)
        for column, (name, unit) in enumerate(_units(width, height).items()):
            np.multiply(places[name], np.float32(unit), out=points[:, column])
        np.exp2(points[:, 2], out=points[:, 4])
        return cls((width, height), points, codes)

    def pack(self) -> bytes:
        places = np.empty(len(self), _PLACE)
        for column, (name, unit) in enumerate(_units(*self.size).items()):
            places[name] = np.rint(self.points[:, column] / unit).astype(np.int64)
        return self.codes.tobytes() + places.tobytes() + _HEADER.pack(*self.size)


def _units(width: int, height: int) -> dict[str, float]:
    turn = math.tau / 256
    return {"x": width / 65535, "y": height / 65535, "scale": 1 / _SCALE_STEPS, "angle": turn}


def count_in(value: bytes) -> int:
    """How many features a value from `describe` holds."""
    return len(value) // (_CODE_BYTES + _PLACE.itemsize)


def codes_in(value: bytes) -> np.ndarray:
    """The (n, 2) codes of a value from `describe`, without unpacking the rest."""
    return np.frombuffer(value, "<u8", 2 * count_in(value)).reshape(-1, 2)


def angles_in(value: bytes) -> np.ndarray:
    """The angles of a value from `describe`, in 256ths of a turn."""
    count = count_in(value)
    return np.frombuffer(value, _PLACE, count, count * _CODE_BYTES)["angle"]


def is_thumbnail(pixels: np.ndarray) -> bool:
    return max(pixels.shape[:2]) <= THUMBNAIL_SIDE


def describe(pixels: np.ndarray) -> bytes:
    """The packed features of uint8 `pixels`, grey or RGB. A thumbnail or a blank has none."""
    return b"" if is_thumbnail(pixels) else detect(working_copy(pixels))


def describe_query(pixels: np.ndarray, working: np.ndarray | None = None) -> bytes:
    """As `describe`, but a thumbnail has features too, and a large picture has more of them.

    They are never stored. What a query shows may be a small part of it, amid clutter.
    """
    grey = working_copy(pixels) if working is None else working
    times = min(_QUERY_TIMES, pixels.shape[0] * pixels.shape[1] / grey.size)
    if times < 1.5:
        return detect(grey)
    return detect(working_copy(pixels, int(times * WORKING_PIXELS)), int(times * MOST))


def working_copy(pixels: np.ndarray, area: int = WORKING_PIXELS) -> np.ndarray:
    """`pixels` in grey, at the size at which pictures are described and compared."""
    import cv2

    height, width = pixels.shape[:2]
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    zoom = min(math.sqrt(area * _length(grey) / grey.size), 65535 / max(width, height))
    if zoom > 1:
        zoom = min(zoom, max(_ZOOM, _LEAST_SIDE / max(width, height)))
    if 0.9 < zoom < 1.25 and max(width, height) <= 65535:
        return np.ascontiguousarray(grey)
    return resized(grey, (max(1, round(width * zoom)), max(1, round(height * zoom))))


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`pixels` at another (width, height), without aliasing."""
    import cv2

    if pixels.shape[1::-1] == size:
        return pixels
    shrinks = size[0] * size[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def _length(grey: np.ndarray) -> float:
    """How many ordinary pictures a long one counts as."""
    return min(max(1, max(grey.shape) / min(grey.shape) / 2.5), 8)


def detect(grey: np.ndarray, most: int = MOST) -> bytes:
    """The packed features of a `working_copy`, however small."""
    points, histograms = gradient_histograms(grey, int(most * _length(grey)))
    if not len(points):
        return b""
    projection = _projection()
    signs = root_normalised(histograms) @ projection[:-1] > projection[-1]
    codes = np.packbits(signs, axis=1, bitorder="little").view("<u8")
    return Features((grey.shape[1], grey.shape[0]), points, codes).pack()


def gradient_histograms(grey: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Four columns of the `Features.points` of a `working_copy`, and (n, 128) histograms."""
    from gpucomp.backends.local import keypoints

    octaves = keypoints.scale_space(grey)
    found = [keypoints.blobs(levels, _LEAST_RESPONSE) for levels in octaves]
    if not sum(map(len, found)):
        return np.empty((0, 4), np.float32), np.empty((0, 128), np.float32)
    octave = np.repeat(np.arange(len(found)), [len(part) for part in found])
    blobs = np.concatenate(found)
    places = blobs[:, :2] * np.exp2(octave, dtype=np.float32)[:, None] + 0.5
    scales = octave + blobs[:, 2] / keypoints.STEPS + math.log2(keypoints.BASE_SIGMA)
    chosen = _strongest(places, scales, blobs[:, 3], grey.shape)[: most - 1]

    points = np.zeros((1 + len(chosen), 4), np.float32)
    histograms = np.zeros((len(points), 128), np.float32)
    whole = resized(octaves[min(2, len(octaves) - 1)][0], (_WHOLE_SIDE, _WHOLE_SIDE))
    keypoints.histogram(whole.T.copy(), histograms[0])  # So that its mirror is left to right.
    points[1:, :2], points[1:, 2] = places[chosen], scales[chosen]
    for number, levels in enumerate(octaves):
        rows = np.flatnonzero(octave[chosen] == number)
        points[1 + rows, 3], histograms[1 + rows] = keypoints.describe(
            levels, blobs[chosen[rows]], _REACH
        )
    return points, histograms


def _strongest(
    places: np.ndarray, scales: np.ndarray, responses: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The blobs to keep, the best first.

    Large blobs are favoured, because they outlast shrinking and blurring. Blobs in a crowded part
    of the picture are held back, so that a caption or a page of text cannot take every place.
    """
    strength = 0.5 * np.log2(responses) + scales
    column, row = (places * (_GRID / math.sqrt(shape[0] * shape[1]))).astype(np.int64).T
    cell = row * (column.max() + 1) + column
    order = np.argsort(cell * 100.0 - strength)
    sorted_cells = cell[order]
    stronger_in_cell = np.arange(len(order)) - np.searchsorted(sorted_cells, sorted_cells)
    merit = strength[order] - _CROWD_POWER * np.log2(1 + stronger_in_cell)
    return order[np.argsort(-merit)]


def root_normalised(histograms: np.ndarray) -> np.ndarray:
    """RootSIFT (Arandjelović and Zisserman 2012): the square roots of each row's shares."""
    return np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-9)))


@cache
def _projection() -> np.ndarray:
    """128 hyperplanes as columns, with their thresholds in the last row. See `learning.py`."""
    return np.array(npy.mapped(Path(__file__).with_name("projection.npy")), np.float32)
