"""The kernels of `Detection` in Numba."""

import math

import numpy as np

from gpucomp.backends.jit import Scalar, inline, kernel
from gpucomp.backends.local.detection import (
    ANGLE_BINS,
    CELLS,
    DIRECTIONS,
    GAINS,
    LEVELS,
    MARGIN,
    PATCH,
    ROUND_PATCH,
    STEPS,
)
from gpucomp.backends.simd import LANES, bits, load, popcount, splat, store

_TURNS = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
_COMPASS = np.array([np.cos(_TURNS), np.sin(_TURNS)], np.float32)
_ROUND_SIDE = ROUND_PATCH + 2
assert STEPS == 3, "`find_blobs` holds each of the three levels in a vector of its own"


@kernel
def blur(source: np.ndarray, taps: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    height, width = source.shape
    t0, t1, t2, t3, t4 = taps[0], taps[1], taps[2], taps[3], taps[4]
    last = height - 1
    for y in range(height):
        up1, up2, up3, up4 = max(y - 1, 0), max(y - 2, 0), max(y - 3, 0), max(y - 4, 0)
        down1, down2 = min(y + 1, last), min(y + 2, last)
        down3, down4 = min(y + 3, last), min(y + 4, last)
        for x in range(width):
            near = t1 * (source[up1, x] + source[down1, x]) + t2 * (
                source[up2, x] + source[down2, x]
            )
            far = t3 * (source[up3, x] + source[down3, x]) + t4 * (
                source[up4, x] + source[down4, x]
            )
            line[x + 4] = t0 * source[y, x] + near + far
        for x in range(4):
            line[x], line[width + 4 + x] = line[4], line[width + 3]
        for x in range(width):
            near = t0 * line[x + 4] + t1 * (line[x + 3] + line[x + 5])
            far = t3 * (line[x + 1] + line[x + 7]) + t4 * (line[x] + line[x + 8])
            out[y, x] = near + t2 * (line[x + 2] + line[x + 6]) + far


@inline
def _vertex(before: Scalar, peak: Scalar, after: Scalar) -> Scalar:
    """Where the parabola through three values has its top, from the middle one."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-12)


@inline
def _around(responses: np.ndarray, at: int, stride: int) -> Scalar:
    """The greatest response of each 3 × 3 square whose first row has its middle from `at` on."""
    greatest = load(responses, at, LANES)
    for row in range(3):
        for column in range(3):
            greatest = max(greatest, load(responses, at + row * stride + column - 1, LANES))
    return greatest


@inline
def _determinant(level: np.ndarray, y: Scalar, x: Scalar) -> Scalar:
    """That of the Hessian in the 3 × 3 square that starts here. Unsigned places need no test."""
    one, two = np.uint64(1), np.uint64(2)
    twice = level[y + one, x + one] + level[y + one, x + one]
    xx = level[y + one, x] + level[y + one, x + two] - twice
    yy = level[y, x + one] + level[y + two, x + one] - twice
    xy = level[y, x] - level[y, x + two] - level[y + two, x] + level[y + two, x + two]
    return xx * yy - np.float32(1 / 16) * xy * xy


@kernel
def find_blobs(levels: np.ndarray, least: float, responses: np.ndarray, out: np.ndarray) -> int:
    """The lowest and the highest level's responses are computed only around a possible peak.

    Args:
        responses: Zeros, with room for the last three rows of each level and a vector more.
    """
    _, height, width = levels.shape
    count, stride = 0, responses.shape[2]
    for y in range(MARGIN - 1, height - MARGIN + 1):
        above, middle, below = (y - 2) % 3, (y - 1) % 3, y % 3
        for level in range(1, STEPS + 1):
            plane, gain, row = levels[level], GAINS[level], responses[level, below]
            for x in range(width - 2):
                row[x + 1] = gain * _determinant(plane, np.uint64(y - 1), np.uint64(x))
        for left in range(MARGIN, width - MARGIN if y > MARGIN else 0, LANES):
            at, apart = (3 + middle) * stride + left, 3 * stride
            first, second = load(responses, at, LANES), load(responses, at + apart, LANES)
            third = load(responses, at + 2 * apart, LANES)
            if not bits(max(max(first, second), third) > least):
                continue
            between = max(_around(responses, 2 * apart + left, stride), least)
            finer = max(_around(responses, apart + left, stride), between)
            coarser = max(_around(responses, 3 * apart + left, stride), between)
            peaks = bits(first >= finer) | bits(second >= max(finer, coarser)) << np.uint64(LANES)
            peaks |= bits(third >= coarser) << np.uint64(2 * LANES)
            while peaks:
                rest = peaks & (peaks - np.uint64(1))
                place, peaks = popcount((peaks ^ rest) - np.uint64(1)), rest
                level, x = 1 + place // LANES, left + place % LANES
                if x >= width - MARGIN:
                    continue
                near, value = responses[level], responses[level, middle, x]
                # A tie goes to the neighbour that comes first.
                earlier = max(near[above, x - 1], near[above, x], near[above, x + 1])
                is_peak = value > max(earlier, near[middle, x - 1], least)
                outer = 0 if level == 1 else LEVELS - 1
                for other in range(0 if level == 2 else 9):
                    corner = np.uint64(y - 3 + other // 3), np.uint64(x - 2 + other % 3)
                    rival = GAINS[outer] * _determinant(levels[outer], corner[0], corner[1])
                    is_peak &= value >= rival
                    if other == 4:
                        responses[outer, middle, x] = rival
                lower, upper = responses[level - 1, middle, x], responses[level + 1, middle, x]
                if is_peak and value > lower:
                    out[count, 0] = x + _vertex(near[middle, x - 1], value, near[middle, x + 1])
                    out[count, 1] = y - 1 + _vertex(near[above, x], value, near[below, x])
                    out[count, 2], out[count, 3] = level + _vertex(lower, value, upper), value
                    count = min(count + 1, len(out) - 1)
    return count


@kernel
def sample(
    frames: np.ndarray, planes: np.ndarray, levels: np.ndarray, grid: np.ndarray, size: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    """The loads have a loop of their own, so that the arithmetic before and after is vectorised."""
    work = np.empty((7, size), np.float32)
    zero, one = np.float32(0), np.uint64(1)
    for n in range(len(frames)):
        x, y, step_x, step_y = frames[n, 0], frames[n, 1], frames[n, 2], frames[n, 3]
        start, height, width = planes[n, 0], planes[n, 1], planes[n, 2]
        right, bottom = np.float32(width - 1.01), np.float32(height - 1.01)
        for at in range(size):
            at_x = min(max(x + grid[1, at] * step_x - grid[0, at] * step_y, zero), right)
            at_y = min(max(y + grid[1, at] * step_y + grid[0, at] * step_x, zero), bottom)
            left, top = np.floor(at_x), np.floor(at_y)
            work[0, at], work[1, at] = at_x - left, at_y - top
            work[2, at] = top * np.float32(width) + left  # Exact: no level has 2²⁴ pixels.
        for at in range(size):
            upper = np.uint64(start + np.int32(work[2, at]))
            lower = upper + np.uint64(width)
            work[3, at], work[4, at] = levels[upper], levels[upper + one]
            work[5, at], work[6, at] = levels[lower], levels[lower + one]
        for at in range(size):
            above = work[3, at] + work[0, at] * (work[4, at] - work[3, at])
            below = work[5, at] + work[0, at] * (work[6, at] - work[5, at])
            out[n, at] = above + work[1, at] * (below - above)


@kernel
def orient(values: np.ndarray, window: np.ndarray, out: np.ndarray) -> None:
    work = np.empty((4, ROUND_PATCH * _ROUND_SIDE), np.float32)
    wrap = ANGLE_BINS - 1
    for n in range(len(values)):
        for at in range(ROUND_PATCH * _ROUND_SIDE - 2):  # Rows run on through their margins.
            dx = values[n, at + _ROUND_SIDE + 2] - values[n, at + _ROUND_SIDE]
            dy = values[n, at + 2 * _ROUND_SIDE + 1] - values[n, at + 1]
            # The direction as a share of a full turn, to a quarter of a degree.
            across, down = abs(dx), abs(dy)
            ratio = min(across, down) / (max(across, down) + np.float32(1e-12))
            turn = ratio * (np.float32(0.1685) - np.float32(0.0435) * ratio)
            turn = np.float32(0.25) - turn if down > across else turn
            turn = np.float32(0.5) - turn if dx < 0 else turn
            work[0, at] = (np.float32(1) - turn if dy < 0 else turn) * np.float32(ANGLE_BINS)
            work[1, at] = np.sqrt(dx * dx + dy * dy)
        for at in range(ANGLE_BINS):
            work[2, at] = 0
        for row in range(ROUND_PATCH):
            for column in range(ROUND_PATCH):
                if window[row, column]:
                    at = row * _ROUND_SIDE + column
                    lower, weight = np.int32(work[0, at]), work[1, at] * window[row, column]
                    share = weight * (work[0, at] - np.float32(lower))
                    work[2, lower & wrap] += weight - share
                    work[2, (lower + 1) & wrap] += share
        best = 0
        for at in range(ANGLE_BINS):
            smooth = np.float32(0)
            for away in range(-3, 4):
                smooth += np.float32(4 - abs(away)) * work[2, (at + away) & wrap]
            work[3, at] = smooth
            best = at if smooth > work[3, best] else best
        offset = _vertex(work[3, (best - 1) & wrap], work[3, best], work[3, (best + 1) & wrap])
        out[n] = (best + offset) * (math.tau / ANGLE_BINS)


@kernel
def count_gradients(patches: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    east, south = load(_COMPASS, 0, DIRECTIONS), load(_COMPASS, DIRECTIONS, DIRECTIONS)
    work = np.empty((3, PATCH), np.float32)
    for n in range(len(patches)):
        for row in range(PATCH):
            for column in range(PATCH):
                dx = patches[n, row + 1, column + 2] - patches[n, row + 1, column]
                dy = patches[n, row + 2, column + 1] - patches[n, row, column + 1]
                work[0, column], work[1, column] = dx, dy
                work[2, column] = np.float32(0.6) * np.sqrt(dx * dx + dy * dy)
            first = second = third = fourth = splat(np.float32(0), DIRECTIONS)
            for column in range(PATCH):
                # A gradient counts for the directions within 53° of it, which needs no arctangent.
                shares = max(east * work[0, column] + south * work[1, column] - work[2, column], 0)
                first += shares * weights[column, 0]
                second += shares * weights[column, 1]
                third += shares * weights[column, 2]
                fourth += shares * weights[column, 3]
            for cell in range(CELLS):
                at, weight = (n * CELLS + cell) * CELLS * DIRECTIONS, weights[row, cell]
                for sums in (first, second, third, fourth):
                    store(out, at, load(out, at, DIRECTIONS) + sums * weight)
                    at += DIRECTIONS
