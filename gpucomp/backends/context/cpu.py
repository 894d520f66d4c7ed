"""Counting contexts in Numba.

A plane is flat, with a one-pixel border, so that a neighbour is a fixed offset away. Symbols are
made for a run of rows by loops that vectorise, and only then counted, which cannot.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import int16, uint8, uint16, uint32

from gpucomp.backends.context import Contexts, pack
from gpucomp.backends.context.signature import (
    ARC_LENGTH,
    ARC_NUMBER,
    BYTES,
    FULL_SCALE,
    HASH_MULTIPLIER,
    HASH_SHIFT,
    IMAGES,
    NEUTRAL,
    SHAPE_TOLERANCE,
    THUMBNAIL,
    Specification,
)
from gpucomp.backends.jit import Scalar, helper, inline, kernel, read_only

Plane = np.ndarray

_PATTERN, _HALF_PATTERN, _ERRORS, _SHADING, _BY_GREY, _BY_ROW, _GREY, _CHROMA = IMAGES.starts[:8]
_SHAPES, _EDGES, _WIDTH = IMAGES.starts[8:]
_BYTE_STARTS = BYTES.starts
_SMALL = THUMBNAIL // 2
# The chroma level of twice a colour difference, from −510 to 510.
_TINTS = np.digitize(np.arange(-510, 511) >> 1, [-39, -19, -8, -2, 3, 9, 20, 40]).astype(uint8)
_PACKED_BYTES = 1 << 20  # Items and counts that stay in the cache. A larger item is not copied.
_RUN = 8192  # Samples whose symbols are held at once.


@inline
def _luma(red: Scalar, green: Scalar, blue: Scalar) -> uint8:
    return uint8(uint16(77 * red + 150 * green + 29 * blue + 128) >> 8)


@helper
def _bordered(plane: Plane, height: int, width: int) -> None:
    stride = width + 2
    for y in range(1, height + 1):
        plane[y * stride] = plane[y * stride + 1]
        plane[y * stride + width + 1] = plane[y * stride + width]
    top, bottom, second, last = (
        plane,
        plane[(height + 1) * stride :],
        plane[stride:],
        plane[height * stride :],
    )
    for x in range(stride):
        top[x], bottom[x] = second[x], last[x]


@helper
def _grey(pixels: np.ndarray, height: int, width: int, channels: int) -> Plane:
    plane = np.empty((height + 2) * (width + 2), uint8)
    for y in range(height):
        row, out = pixels[y * width * channels :], plane[(y + 1) * (width + 2) + 1 :]
        if channels == 1:
            for x in range(width):
                out[x] = row[x]
        else:
            for x in range(width):
                out[x] = _luma(row[3 * x], row[3 * x + 1], row[3 * x + 2])
    _bordered(plane, height, width)
    return plane


@helper
def _halved(plane: Plane, height: int, width: int) -> Plane:
    """An odd last row or column pairs with its copy in the border."""
    rows, columns, stride = (height + 1) // 2, (width + 1) // 2, width + 2
    half = np.empty((rows + 2) * (columns + 2), uint8)
    for y in range(rows):
        upper, lower = plane[(2 * y + 1) * stride + 1 :], plane[(2 * y + 2) * stride + 1 :]
        out = half[(y + 1) * (columns + 2) + 1 :]
        for x in range(columns):
            out[x] = (
                uint16(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
            )
    _bordered(half, rows, columns)
    return half


@inline
def _box(index: int, extent: int) -> tuple[int, int]:
    """Where a thumbnail's row or column starts and stops in the image."""
    start = index * extent // THUMBNAIL
    return start, max(start + 1, (index + 1) * extent // THUMBNAIL)


@helper
def _running_sums(values: np.ndarray, channels: int, out: np.ndarray) -> None:
    """For each channel, the sum before each pixel. It may wrap round, as differences undo that."""
    red = green = blue = uint32(0)
    if channels == 1:
        for x in range(len(values)):
            out[x + 1] = red = uint32(red + values[x])
        return
    for x in range(len(values) // 3):
        out[3 * x + 3] = red = uint32(red + values[3 * x])
        out[3 * x + 4] = green = uint32(green + values[3 * x + 1])
        out[3 * x + 5] = blue = uint32(blue + values[3 * x + 2])


@helper
def _thumbnail(pixels: np.ndarray, height: int, width: int, channels: int) -> np.ndarray:
    across, size = THUMBNAIL * channels, width * channels
    if height == width == THUMBNAIL:
        return pixels[: THUMBNAIL * across]
    out = np.empty(THUMBNAIL * across, uint8)
    columns, running = np.empty(size, uint32), np.zeros(size + channels, uint32)
    firsts, lasts = np.empty(across, uint32), np.empty(across, uint32)
    totals, widths = np.empty(across, np.int32), np.empty(across, np.int32)
    for i in range(across):
        left, right = _box(i // channels, width)
        firsts[i], lasts[i] = left * channels + i % channels, right * channels + i % channels
        widths[i] = right - left
    for y in range(THUMBNAIL):
        top, bottom = _box(y, height)
        for x in range(size):
            columns[x] = 0
        for source in range(top, bottom):
            row = pixels[source * size :]
            for x in range(size):
                columns[x] += row[x]
        _running_sums(columns, channels, running)
        for i in range(across):
            totals[i] = running[lasts[i]] - running[firsts[i]]
        means = out[y * across :]
        for i in range(across):  # Floats divide in vectors, and these are too small to round.
            area = np.int32(widths[i] * (bottom - top))
            means[i] = np.int32(np.float64(np.int32(totals[i] + (area >> 1))) / np.float64(area))
    return out


@helper
def _patterns(plane: Plane, stride: int, count: int, tolerance: int, out: np.ndarray) -> None:
    """`out[i]` is for the sample that has `plane[i]` to its north-west, here and below."""
    above, level, below = plane, plane[stride:], plane[2 * stride :]
    for i in range(count):
        bar = uint8(min(uint16(level[i + 1] + uint8(tolerance)), uint16(255)))
        out[i] = (
            (level[i] > bar)
            | (above[i] > bar) << 1
            | (above[i + 1] > bar) << 2
            | (above[i + 2] > bar) << 3
            | (level[i + 2] > bar) << 4
            | (below[i + 2] > bar) << 5
            | (below[i + 1] > bar) << 6
            | (below[i] > bar) << 7
        )


@helper
def _contrasts(plane: Plane, stride: int, count: int, out: np.ndarray) -> None:
    a, m, b = plane, plane[stride:], plane[2 * stride :]
    for i in range(count):
        high = max(a[i], a[i + 1], a[i + 2], m[i], m[i + 2], b[i], b[i + 1], b[i + 2])
        low = min(a[i], a[i + 1], a[i + 2], m[i], m[i + 2], b[i], b[i + 1], b[i + 2])
        spread = uint8(high - low)
        out[i] = (spread >= 4) + (spread >= 12) + (spread >= 36)


@inline
def _error(other: int, own: int) -> Scalar:
    """Everything stays in bytes, so that a vector holds many samples."""
    higher = max(other, own)
    over, under = uint8(higher - own), uint8(higher - other)
    return uint8((under < 8) + (under < 2) + (over >= 2) + (over >= 8))


@helper
def _errors(one: Plane, own: Plane, other: Plane, count: int, out: np.ndarray) -> None:
    """The errors of predicting each sample from two opposite neighbours, as one of 25."""
    for i in range(count):
        out[i] = _error(one[i], own[i]) * 5 + _error(other[i], own[i])


@inline
def _slope(one: int, other: int) -> Scalar:
    size = uint8(max(one, other) - min(one, other))
    return (size >= 4) + (size >= 8) + (size >= 16) + (size >= 32) + (size >= 64)


@helper
def _count_full(plane: Plane, height: int, width: int, counts: np.ndarray) -> None:
    stride = width + 2
    band = max(1, _RUN // stride)
    patterns = np.empty(band * stride, uint8)
    # Flat areas repeat one symbol. Four tallies keep each increment from waiting for the last.
    tallies = np.zeros((4, 256), uint32)
    for top in range(0, height, band):
        rows = min(band, height - top)
        _patterns(plane[top * stride :], stride, rows * stride - 2, 0, patterns)
        for y in range(rows):
            row = patterns[y * stride :]
            for x in range(width // 4):
                for lane in range(4):
                    tallies[lane, row[4 * x + lane]] += 1
            for x in range(width // 4 * 4, width):
                tallies[0, row[x]] += 1
    for lane in range(4):
        for symbol in range(256):
            counts[_PATTERN + symbol] += tallies[lane, symbol]


@helper
def _count_half(plane: Plane, height: int, width: int, counts: np.ndarray) -> None:
    stride = width + 2
    band = max(1, _RUN // stride)
    patterns, shades = np.empty(band * stride, uint8), np.empty(band * stride, uint8)
    sideways, upright = np.empty(band * stride, uint8), np.empty(band * stride, uint8)
    for top in range(0, height, band):
        rows = min(band, height - top)
        count, above = rows * stride - 2, plane[top * stride :]
        own = above[stride + 1 :]
        _patterns(above, stride, count, 0, patterns)
        _contrasts(above, stride, count, shades)
        _errors(above[stride:], own, own[1:], count, sideways)
        _errors(above[1:], own, own[stride:], count, upright)
        for i in range(count):
            shades[i] += uint8(own[i] >> 5 << 2)
        for y in range(rows):
            for i in range(np.uint64(y * stride), np.uint64(y * stride + width)):
                counts[_HALF_PATTERN + patterns[i]] += 1
                counts[_ERRORS + sideways[i] * 25 + upright[i]] += 1
                counts[_SHADING + shades[i] * 10 + ARC_LENGTH[patterns[i]]] += 1


@helper
def _count_thumbnail(plane: Plane, counts: np.ndarray) -> None:
    stride = THUMBNAIL + 2
    above, level, below = plane, plane[stride:], plane[2 * stride :]
    slopes = np.empty(THUMBNAIL * stride - 2, uint8)
    for i in range(len(slopes)):
        slopes[i] = _slope(level[i], level[i + 2]) * 6 + _slope(above[i + 1], below[i + 1])
    # Column by column, since samples in one row would wait on the same counts.
    for x in range(THUMBNAIL):
        for y in range(THUMBNAIL):
            slope, grey = slopes[y * stride + x], level[y * stride + x + 1]
            counts[_BY_GREY + (grey >> 5) * 36 + slope] += 1
            counts[_BY_ROW + (y >> 3) * 36 + slope] += 1
            counts[_GREY + (y >> 2) * 16 + (grey >> 4)] += 1


@helper
def _count_chroma(pixels: np.ndarray, counts: np.ndarray) -> None:
    for i in range(THUMBNAIL * THUMBNAIL):
        red, green, blue = int16(pixels[3 * i]), int16(pixels[3 * i + 1]), int16(pixels[3 * i + 2])
        orange, leaf = uint16(red - blue + 510), uint16(2 * green - red - blue + 510)
        chroma = _TINTS[orange] * 9 + _TINTS[leaf]
        counts[
            uint16(_CHROMA + chroma + (chroma != NEUTRAL) * (_luma(red, green, blue) >> 6) * 81)
        ] += 1


@helper
def _count_small(plane: Plane, counts: np.ndarray) -> None:
    stride = _SMALL + 2
    count = _SMALL * stride - 2
    patterns, contrasts, edges = (
        np.empty(count, uint8),
        np.empty(count, uint8),
        np.empty(count, uint8),
    )
    above, level, below = plane, plane[stride:], plane[2 * stride :]
    _patterns(plane, stride, count, SHAPE_TOLERANCE, patterns)
    _contrasts(plane, stride, count, contrasts)
    for i in range(count):
        across = int16(int16(level[i + 2]) - int16(level[i]))
        down = int16(int16(below[i + 1]) - int16(above[i + 1]))
        strength = abs(across) + abs(down)
        edge = (strength >= 32) * 8 + (across < 0) * 4 + (down < 0) * 2 + (abs(across) < abs(down))
        edges[i] = 16 if strength < 8 else edge
    for x in range(_SMALL):
        for y in range(_SMALL):
            i = y * stride + x
            counts[_SHAPES + contrasts[i] * 59 + ARC_NUMBER[patterns[i]]] += 1
            counts[_EDGES + ((y >> 2) * 3 + x * 3 // _SMALL) * 17 + edges[i]] += 1


@kernel
def _count_images(data: np.ndarray, layout: np.ndarray, counts: np.ndarray) -> None:
    for n in range(len(layout)):
        pixels, height, width, channels = (
            data[layout[n, 0] :],
            layout[n, 1],
            layout[n, 2],
            layout[n, 3],
        )
        full = _grey(pixels, height, width, channels)
        _count_full(full, height, width, counts[n])
        _count_half(_halved(full, height, width), (height + 1) // 2, (width + 1) // 2, counts[n])
        side: Scalar = np.int64(THUMBNAIL)
        thumbnail = _thumbnail(pixels, height, width, channels)
        grey = _grey(thumbnail, side, side, channels)
        _count_thumbnail(grey, counts[n])
        _count_small(_halved(grey, side, side), counts[n])
        if channels == 3:
            _count_chroma(thumbnail, counts[n])
        else:
            counts[n, _CHROMA + NEUTRAL] = THUMBNAIL * THUMBNAIL


@kernel
def _count_bytes(data: np.ndarray, layout: np.ndarray, counts: np.ndarray) -> None:
    for n in range(len(layout)):
        recent = 0
        for at, byte in enumerate(data[layout[n, 0] : layout[n, 0] + layout[n, 1]]):
            recent = (recent & 0xFFFFFF) << 8 | byte
            counts[n, byte] += 1
            for older in range(1, min(at, 3) + 1):
                run = recent & ((256 << 8 * older) - 1)
                counts[n, _BYTE_STARTS[older] + (uint32(run * HASH_MULTIPLIER) >> HASH_SHIFT)] += 1


@kernel
def _roots(counts: np.ndarray, bounds: np.ndarray, signatures: np.ndarray) -> None:
    for n in range(len(counts)):
        for table in range(len(bounds) - 1):
            part, out = counts[n, bounds[table] : bounds[table + 1]], signatures[n, bounds[table] :]
            total = 0
            for i in range(len(part)):
                total += part[i]
            for i in range(len(part)):
                out[i] = np.int32(np.rint(np.sqrt(part[i] / max(total, 1)) * FULL_SCALE))


class CpuContexts(Contexts):
    def image_signatures(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return self._sign(_count_images, images, IMAGES)

    def byte_signatures(self, texts: Sequence[np.ndarray]) -> np.ndarray:
        return self._sign(_count_bytes, texts, BYTES)

    def _sign(
        self, count: Callable[..., None], items: Sequence[np.ndarray], spec: Specification
    ) -> np.ndarray:
        bounds = np.array(spec.starts)
        signatures = np.empty((len(items), spec.width), uint16)

        def compute(start: int, stop: int) -> None:
            step = max(1, _PACKED_BYTES // (items[start].size + 4 * spec.width))
            for first in range(start, stop, step):
                run = slice(first, min(first + step, stop))
                data, layout = pack(self.backend, items[run])
                counts = np.zeros((len(layout), spec.width), uint32)
                count(read_only(data), layout, counts)
                _roots(counts, bounds, signatures[run])

        self.backend.split(compute, len(items))
        return signatures
