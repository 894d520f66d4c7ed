"""Numba kernels for the cells' statistics and the pyramid. Each does the rows `start` to `stop`."""

from typing import Any

import numpy as np

from gpucomp.backends.jit import inline, strict
from gpucomp.backends.simd import LANES, convert, fma, load, splat, sqrt, store, total
from gpucomp.backends.texture import CELL, MOMENTS, NOISE, WIDEST_STEP

_AREA = CELL * CELL


@strict
def cells(
    pixels: np.ndarray,
    weights: np.ndarray,
    luma: np.ndarray,
    means: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        top = CELL * row
        for band in range(len(pixels)):
            weight, mean = weights[band], means[band, row]
            for y in range(top, top + CELL if band < 3 else top):
                source, target = pixels[band, y], luma[y]
                for x in range(len(target)):
                    target[x] = weight * source[x] + (target[x] if band else np.float32(0))
            at, width = (band * pixels.shape[1] + top) * pixels.shape[2], pixels.shape[2]
            for x in range(len(mean)):
                mean[x] = _cell_sum(pixels, at + CELL * x, width) * np.float32(1 / _AREA)


@inline
def _cell_sum(pixels: np.ndarray, at: int, width: int) -> Any:
    sums = splat(np.int16(0), CELL)
    for y in range(CELL):
        sums += convert(load(pixels, at + y * width, CELL), np.int16)
    return np.float32(total(sums))


@inline
def _pixels(phases: np.ndarray, y: int, x: int, cell: int) -> Any:
    """Pixel (y, x) of each of a vector of cells, with y and x from -1 to 4."""
    return load(phases, ((y + 1) * CELL + (x & 3)) * phases.shape[2] + cell + 1 + (x >> 2), LANES)


@strict
def moments(
    luma: np.ndarray,
    phases: np.ndarray,
    row: np.ndarray,
    planes: np.ndarray,
    half: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Rows are dealt into `phases` by column modulo 4, so that a vector runs across cells."""
    width, stride = planes.shape[2], row.shape[1]
    for top in range(start, stop):
        for y in range(CELL + 2):
            line = luma[min(max(CELL * top + y - 1, 0), len(luma) - 1)]
            p0, p1, p2, p3 = phases[y, 0], phases[y, 1], phases[y, 2], phases[y, 3]
            for x in range(width):
                p0[x + 1], p1[x + 1] = line[4 * x], line[4 * x + 1]
                p2[x + 1], p3[x + 1] = line[4 * x + 2], line[4 * x + 3]
            p3[0], p0[width + 1] = line[0], line[-1]
        for cell in range(0, width, LANES):
            edges = cos2 = sin2 = cos4 = sin4 = splat(np.float32(0), LANES)
            ripples = signed = square = mean = edges
            high = low = _pixels(phases, 0, 0, cell)
            for at in range(_AREA):
                y, x = at >> 2, at & 3
                own = _pixels(phases, y, x, cell)
                up, down = _pixels(phases, y - 1, x, cell), _pixels(phases, y + 1, x, cell)
                left, right = _pixels(phases, y, x - 1, cell), _pixels(phases, y, x + 1, cell)
                falling = _pixels(phases, y + 1, x + 1, cell) - _pixels(phases, y - 1, x - 1, cell)
                rising = _pixels(phases, y - 1, x + 1, cell) - _pixels(phases, y + 1, x - 1, cell)
                gx = (falling + rising) * (3 / 32) + (right - left) * (10 / 32)
                gy = (falling - rising) * (3 / 32) + (down - up) * (10 / 32)
                m = sqrt(gx * gx + gy * gy + 1e-4)
                over = 1.0 / m
                cos, sin = (gx * gx - gy * gy) * over, gx * gy * over * 2.0
                edges, cos2, sin2 = edges + m, cos2 + cos, sin2 + sin
                cos4, sin4 = cos4 + (cos * cos - sin * sin) * over, sin4 + cos * sin * over
                ripple = own - (up + down + left + right) * 0.25
                size = abs(ripple)
                ripples, signed, square = (
                    ripples + size,
                    signed + ripple * size,
                    square + size * size,
                )
                mean, high, low = mean + own, max(high, own), min(low, own)
            mean *= 1 / _AREA
            for plane, sums in enumerate((edges, cos2, sin2, cos4, sin4 * 2.0)):
                store(row, plane * stride + cell, sums * (1 / _AREA))
            store(row, 5 * stride + cell, signed / (square + NOISE * _AREA))
            store(row, 6 * stride + cell, edges * (1 / _AREA) + NOISE)
            store(row, 7 * stride + cell, ripples * (1 / _AREA) + NOISE)
            store(row, 8 * stride + cell, high - mean + 1.0)
            store(row, 9 * stride + cell, mean - low + 1.0)
        for plane in range(MOMENTS):
            source, target = row[plane], planes[plane, top]
            for x in range(width):
                target[x] = source[x]
        for y in range(2 * top, 2 * top + 2):
            upper, lower, target = luma[2 * y], luma[2 * y + 1], half[y]
            for x in range(len(target)):
                pair = upper[2 * x] + upper[2 * x + 1]
                target[x] = (pair + (lower[2 * x] + lower[2 * x + 1])) * np.float32(0.25)


@strict
def shrink(
    planes: np.ndarray,
    weights: np.ndarray,
    line: np.ndarray,
    both: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The weights go first, into the last plane of `both`, as the others are divided by them."""
    (height, width), count, three = weights.shape, len(planes), np.float32(3)
    for row in range(start, stop):
        a, b = max(2 * row - 1, 0), 2 * row
        c, d = min(b + 1, height - 1), min(b + 2, height - 1)
        wa, wb, wc, wd, shrunk = weights[a], weights[b], weights[c], weights[d], both[count, row]
        for plane in range(count, -1, -1):
            if plane == count:
                for x in range(width):
                    line[x + 1] = wa[x] + wd[x] + three * (wb[x] + wc[x])
            else:
                source = planes[plane]
                pa, pb, pc, pd = source[a], source[b], source[c], source[d]
                for x in range(width):
                    inner = pb[x] * wb[x] + pc[x] * wc[x]
                    line[x + 1] = pa[x] * wa[x] + pd[x] * wd[x] + three * inner
            line[0], line[width + 1], line[-1] = line[1], line[width], line[width]
            target = both[plane, row]
            for x in range(len(target)):
                inner = line[2 * x + 1] + line[2 * x + 2]
                target[x] = (line[2 * x] + line[2 * x + 3] + three * inner) * np.float32(1 / 64)
            for x in range(len(target) if plane < count else 0):
                target[x] /= max(shrunk[x], np.float32(1e-30))


@inline
def _share(weights: np.ndarray, at: int, gap: Any) -> Any:
    return load(weights, at, LANES) / (gap * gap)


@inline
def _gap(guide: np.ndarray, at: int, own: Any, gap: Any) -> Any:
    difference = load(guide, at, LANES) - own
    return fma(difference, difference, gap)


@strict
def smooth(
    source: np.ndarray,
    guide: np.ndarray,
    weights: np.ndarray,
    step: int,
    target: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """One pass. The arrays have a margin of no weight, so that no load needs a check."""
    stride, area = source.shape[2], source.shape[1] * source.shape[2]
    down = step * stride
    for row in range(start + WIDEST_STEP, stop + WIDEST_STEP):
        first = row * stride + WIDEST_STEP
        for cell in range(first, first + stride - 2 * WIDEST_STEP - LANES, LANES):
            nw = n = ne = w = e = sw = s = se = splat(np.float32(1), LANES)
            for at in range(cell, len(guide) * area, area):
                own, up, low = load(guide, at, LANES), at - down, at + down
                nw, ne = _gap(guide, up - step, own, nw), _gap(guide, up + step, own, ne)
                n, s = _gap(guide, up, own, n), _gap(guide, low, own, s)
                w, e = _gap(guide, at - step, own, w), _gap(guide, at + step, own, e)
                sw, se = _gap(guide, low - step, own, sw), _gap(guide, low + step, own, se)
            up, low = cell - down, cell + down
            nw, ne = _share(weights, up - step, nw), _share(weights, up + step, ne)
            n, s = _share(weights, up, n), _share(weights, low, s)
            w, e = _share(weights, cell - step, w), _share(weights, cell + step, e)
            sw, se = _share(weights, low - step, sw), _share(weights, low + step, se)
            over = 1.0 / (nw + n + ne + w + e + sw + s + se + 1.0)
            for at in range(cell, len(source) * area, area):
                sums = load(source, at, LANES)
                sums = _add_row(source, at - down, step, nw, n, ne, sums)
                sums = _add_row(source, at + down, step, sw, s, se, sums)
                sums = fma(load(source, at - step, LANES), w, sums)
                store(target, at, fma(load(source, at + step, LANES), e, sums) * over)


@inline
def _add_row(
    source: np.ndarray, at: int, step: int, left: Any, middle: Any, right: Any, sums: Any
) -> Any:
    sums = fma(load(source, at - step, LANES), left, sums)
    sums = fma(load(source, at, LANES), middle, sums)
    return fma(load(source, at + step, LANES), right, sums)
