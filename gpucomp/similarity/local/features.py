"""A picture's local features, packed into one `bytes` value that needs no vocabulary.

Each feature is a blob's place, scale and angle, and a code of 128 bits for the gradients around it.
Mirroring the picture leaves a code's first 64 bits as they are and inverts the other 64, so nothing
is detected twice. The first feature stands for the whole picture, which finds the copies of
pictures that have too little texture for blobs. The coarse features follow, which are all that
finding copies needs, and then the fine ones, which find small things.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local import Detection
from gpucomp.backends.local.layout import FeatureBatch
from gpucomp.backends.pixels.resampling import GreyPicture, Resampling, resized
from gpucomp.io import npy

#: Names what `describe` computes.
VERSION = "hessian-128/2"
#: The versions whose stored values can be compared with these. The first had no fine features.
COMPARABLE = ("hessian-128/1", VERSION)
#: A picture with no side longer than this is a thumbnail.
THUMBNAIL_SIDE = 128
#: The coarse features are found at about this many pixels, and those of very long pictures at more.
WORKING_PIXELS = 384 * 288
#: A larger picture may be halved until it has no more pixels than this, for its coarse features.
READ_PIXELS = 500_000
#: The same for a query, which is looked at more closely.
QUERY_PIXELS = 1_400_000

_COARSE_COUNT = 224
_CODE_BYTES, _FEATURE_BYTES = 16, 22
_SIZE = struct.Struct("<HH")
_VERSION_BYTE = b"\x02"  # The first version's values end without one.
_MAX_ZOOM, _MIN_SIDE = 1.5, 128  # A small picture is enlarged so far, or else to this side.


class Detail(NamedTuple):
    """How closely pictures are described.

    Attributes:
        features: The most for a picture that is larger than its working copy. Any other has only
            the coarse ones, as more found no more. A very long picture has more, in proportion.
        thumbnails: Whether they get any.
    """

    features: int
    thumbnails: bool = False


#: Enough to find copies.
COARSE = Detail(_COARSE_COUNT, thumbnails=True)
#: A gallery's. With their postings and a signature, these fill 30 KB of an index.
STORED = Detail(610)
#: A query's are never stored. What it shows may be a small part of it, amid clutter.
QUERY = Detail(1200, thumbnails=True)


class Features(NamedTuple):
    """One picture's `value` from `describe`, with its (n, 2) uint64 `codes`."""

    value: bytes
    codes: np.ndarray

    @classmethod
    def unpack(cls, value: bytes) -> Features:
        return cls(value, np.frombuffer(value, "<u8", 2 * count_in(value)).reshape(-1, 2))


def count_in(value: bytes) -> int:
    """How many features a value from `describe` holds."""
    return len(value) // _FEATURE_BYTES


def is_outdated(size: int) -> bool:
    """Whether a value of this many bytes is of the first version, and so may lack fine features."""
    return size > 0 and size % _FEATURE_BYTES == _SIZE.size


def _parts(whole: bytes, most: int | None = None) -> Sequence[memoryview | bytes]:
    """The codes and the places of a value's first features, and its size."""
    count, value = count_in(whole), memoryview(whole)
    kept, middle, end = min(count, most or count), count * _CODE_BYTES, count * _FEATURE_BYTES
    places = value[middle : middle + kept * (_FEATURE_BYTES - _CODE_BYTES)]
    return value[: kept * _CODE_BYTES], places, value[end:][: _SIZE.size] or _SIZE.pack(1, 1)


def has_fine(value: bytes) -> bool:
    """False only if all of a value's features are coarse ones."""
    return count_in(value) > _COARSE_COUNT


def coarse(value: bytes) -> bytes:
    """A value with only its coarse features."""
    if not has_fine(value):
        return value
    end = count_in(value) * _FEATURE_BYTES
    length = _length(_SIZE.unpack_from(value, end))
    return b"".join([*_parts(value, int(_COARSE_COUNT * length)), _VERSION_BYTE])


def batch_of(values: Sequence[bytes]) -> FeatureBatch:
    """The features of some values from `describe`, as the primitives take them."""
    parts = list(map(_parts, values))
    codes, places, sizes = (
        np.frombuffer(bytearray().join([part[at] for part in parts]), kind).reshape(-1, width)
        for at, (kind, width) in enumerate([("<u8", 2), ("<u2", 3), ("<u2", 2)])
    )
    return FeatureBatch(codes, places, np.array(list(map(count_in, values)), np.int64), sizes)


def is_thumbnail(pixels: np.ndarray) -> bool:
    return max(pixels.shape[:2]) <= THUMBNAIL_SIDE


def describe(pixels: np.ndarray, detail: Detail = STORED) -> bytes:
    """The packed features of uint8 `pixels`, grey or RGB. A blank picture has none."""
    return detect([prepared(pixels, detail)], Backend())[0]


def prepared(pixels: np.ndarray, detail: Detail = STORED) -> GreyPicture | None:
    """The host's share of `describe`. It is None for an item that gets no features."""
    if pixels.ndim == 1 or (is_thumbnail(pixels) and not detail.thumbnails):
        return None
    grey = _grey(Backend().download(pixels))
    size = _working_size(grey)
    is_finer = math.prod(size) < grey.size and detail.features > _COARSE_COUNT
    length, count = _length(size), detail.features if is_finer else _COARSE_COUNT
    return GreyPicture(grey, size, is_finer, int(_COARSE_COUNT * length), int(count * length))


def detect(
    pictures: Sequence[GreyPicture | None],
    backend: Backend,
    keep: Callable[[int, np.ndarray], None] | None = None,
) -> list[bytes]:
    """The packed features of some `prepared` pictures.

    Args:
        keep: Is given the number and the `working_copy` of each of them.
    """
    values = [b""] * len(pictures)
    if wanted := {at: picture for at, picture in enumerate(pictures) if picture is not None}:
        copies = backend.use(Resampling).working_copies(list(wanted.values()))
        found = backend.use(Detection).features(copies, _projection())
        if keep:
            greys = backend.download_each([own.coarse for own in copies])
            for at, grey in zip(wanted, greys, strict=True):
                keep(at, grey)
        for at, start, count, size in zip(wanted, found.starts, *found[2:], strict=True):
            if count:
                own = (part[start : start + count].tobytes() for part in found[:2])
                values[at] = b"".join([*own, _SIZE.pack(*size), _VERSION_BYTE])
    return values


def working_copy(pixels: np.ndarray) -> np.ndarray:
    """`pixels` in grey, at the size at which pictures are described and compared."""
    return np.ascontiguousarray(resized(grey := _grey(pixels), _working_size(grey)))


def _grey(pixels: np.ndarray) -> np.ndarray:
    import cv2

    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _working_size(grey: np.ndarray) -> tuple[int, int]:
    height, width = grey.shape
    zoom = min(
        math.sqrt(WORKING_PIXELS * _length(grey.shape) / grey.size), 65535 / max(width, height)
    )
    if zoom > 1:
        zoom = min(zoom, max(_MAX_ZOOM, _MIN_SIDE / max(width, height)))
    if 0.9 < zoom < 1.25 and max(width, height) <= 65535:
        return width, height
    return max(1, round(width * zoom)), max(1, round(height * zoom))


def _length(sides: Sequence[int]) -> float:
    """How many ordinary pictures a long one counts as."""
    return min(max(1, max(sides) / min(sides) / 2.5), 8)


@cache
def _projection() -> np.ndarray:
    """128 hyperplanes as columns, with their thresholds in the last row. See `learning.py`."""
    return np.array(npy.mapped(Path(__file__).with_name("projection.npy")), np.float32)
