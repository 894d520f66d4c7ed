"""Each sample's place in each table, as whole-array code. This defines what the kernels count."""

from typing import Any

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.context import signature
from gpucomp.backends.context.signature import THUMBNAIL


def of_image(xp: Any, image: Array) -> list[Array]:
    """For each of `IMAGES`, a plane of indices into it. Planes differ in size."""
    pixels = image.astype(np.int32)
    if pixels.ndim == 2:
        pixels = xp.stack([pixels] * 3, axis=2)
    full, thumbnail = _luma(pixels), _thumbnail(xp, pixels)
    return [
        _pattern(full, _ring(xp, full)),
        *_of_half(xp, _halved(xp, full)),
        *_of_thumbnail(xp, thumbnail),
        *_of_small(xp, _halved(xp, _luma(thumbnail))),
    ]


def of_bytes(xp: Any, data: Array) -> list[Array]:
    """For each of `BYTES`, the index of the run that ends at each byte that can end one."""
    runs = [data.astype(np.int64)]
    for length in (2, 3, 4):
        runs.append(runs[-1][:-1] << 8 | runs[0][length - 1 :])
    hashed = [run.astype(np.uint32) * np.uint32(signature.HASH_MULTIPLIER) for run in runs[1:]]
    return [runs[0], *((run >> signature.HASH_SHIFT).astype(np.int64) for run in hashed)]


def _of_half(xp: Any, grey: Array) -> list[Array]:
    west, _, north, _, east, _, south, _ = ring = _ring(xp, grey)
    w, e, n, s = (_signed(xp, other - grey, 2, 8) for other in (west, east, north, south))
    pattern = _pattern(grey, ring)
    arc = xp.asarray(signature.ARC_LENGTH)[pattern]
    return [
        pattern,
        ((w * 5 + e) * 5 + n) * 5 + s,
        ((grey >> 5) * 4 + _contrast(xp, ring)) * 10 + arc,
    ]


def _of_thumbnail(xp: Any, pixels: Array) -> list[Array]:
    grey = _luma(pixels)
    west, _, north, _, east, _, south, _ = _ring(xp, grey)
    slopes = _level(abs(east - west), 4, 8, 16, 32, 64) * 6
    slopes += _level(abs(south - north), 4, 8, 16, 32, 64)
    row = xp.arange(THUMBNAIL)[:, None]
    red, green, blue = (pixels[..., channel] for channel in range(3))
    orange, leaf = (red - blue) >> 1, (2 * green - red - blue) >> 1
    chroma = _signed(xp, orange, 3, 9, 20, 40) * 9 + _signed(xp, leaf, 3, 9, 20, 40)
    return [
        (grey >> 5) * 36 + slopes,
        (row >> 3) * 36 + slopes,
        (row >> 2) * 16 + (grey >> 4),
        xp.where(chroma == signature.NEUTRAL, chroma, (grey >> 6) * 81 + chroma),
    ]


def _of_small(xp: Any, grey: Array) -> list[Array]:
    west, _, north, _, east, _, south, _ = ring = _ring(xp, grey)
    shape = xp.asarray(signature.ARC_NUMBER)[_pattern(grey + signature.SHAPE_TOLERANCE, ring)]
    across, down = east - west, south - north
    strength = abs(across) + abs(down)
    edge = (strength >= 32) * 8 + (across < 0) * 4 + (down < 0) * 2 + (abs(across) < abs(down))
    at = xp.arange(len(grey))
    cell = (at[:, None] >> 2) * 3 + at * 3 // len(grey)
    return [_contrast(xp, ring) * 59 + shape, cell * 17 + xp.where(strength < 8, 16, edge)]


def _luma(pixels: Array) -> Array:
    return (77 * pixels[..., 0] + 150 * pixels[..., 1] + 29 * pixels[..., 2] + 128) >> 8


def _halved(xp: Any, grey: Array) -> Array:
    even = xp.pad(grey, [(0, extent % 2) for extent in grey.shape], mode="edge")
    return (even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2] + 2) >> 2


def _thumbnail(xp: Any, pixels: Array) -> Array:
    """Rounded means over boxes of whole pixels. A small image repeats its pixels."""
    sums, area = pixels, 1
    for axis in (0, 1):
        cuts = xp.arange(THUMBNAIL + 1) * sums.shape[axis] // THUMBNAIL
        first, last = cuts[:-1], xp.maximum(cuts[1:], cuts[:-1] + 1)
        running = xp.cumsum(sums, axis=axis, dtype=np.int64)
        before = xp.take(running, first, axis=axis) - xp.take(sums, first, axis=axis)
        sums = xp.take(running, last - 1, axis=axis) - before
        area = area * (last - first).reshape((-1, 1, 1) if axis == 0 else (1, -1, 1))
    return ((sums + area // 2) // area).astype(np.int32)


def _ring(xp: Any, grey: Array) -> list[Array]:
    """The eight neighbours, clockwise from the west. The border repeats outwards."""
    padded, (height, width) = xp.pad(grey, 1, mode="edge"), grey.shape
    corners = ((1, 0), (0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0))
    return [padded[y : y + height, x : x + width] for y, x in corners]


def _pattern(grey: Array, ring: list[Array]) -> Array:
    return sum((other > grey).astype(np.int32) << bit for bit, other in enumerate(ring))


def _contrast(xp: Any, ring: list[Array]) -> Array:
    stacked = xp.stack(ring)
    return _level(stacked.max(axis=0) - stacked.min(axis=0), 4, 12, 36)


def _level(size: Array, *cuts: int) -> Array:
    return sum((size >= cut).astype(np.int32) for cut in cuts)


def _signed(xp: Any, value: Array, *cuts: int) -> Array:
    return len(cuts) + xp.sign(value) * _level(abs(value), *cuts)
