"""Blobs in a Gaussian scale space, and the histograms of gradients around them (Lowe 2004).

This is SIFT with the determinant of the Hessian as its detector. It is written here because
OpenCV's SIFT alone takes longer than finding duplicates may take in all. It runs on the CPU threads
that decode, whichever the backend.
"""

import math

import numpy as np

from gpucomp.backends.jit import Scalar, helper, inline, kernel
from gpucomp.backends.simd import load, splat, store

#: The levels of an octave in which blobs are sought. One more lies below them and one above.
STEPS = 3
#: The blur of an octave's lowest level, in that octave's pixels.
BASE_SIGMA = 1.2
#: A histogram has 4 × 4 cells of 8 directions.
CELLS, DIRECTIONS = 4, 8

_PHOTO_SIGMA = 0.5  # The blur that any sharp picture has already.
_LEAST_SIDE = 12
_MARGIN = 2
_PATCH = 16  # Gradients along a side of the patch that a histogram counts.
_ROUND_PATCH = 12  # And of the patch that gives a blob its angle.
_ANGLE_BINS = 32


def _gaussian(sigma: float) -> np.ndarray:
    """The centre and one side of a Gaussian of nine taps."""
    taps = np.exp(-0.5 * (np.arange(5) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


def _cell_weights() -> np.ndarray:
    """(patch, cells): each row or column is shared between two cells, and fades outwards."""
    places = (np.arange(_PATCH) + 0.5) / _PATCH - 0.5
    centres = ((np.arange(CELLS) + 0.5) / CELLS - 0.5) * 0.86
    shares = np.maximum(0, 1 - abs(places[:, None] - centres) * CELLS / 0.86)
    return (shares * np.exp(-2 * places[:, None] ** 2)).astype(np.float32)


def _round_window() -> np.ndarray:
    side = np.exp(-0.5 * ((np.arange(_ROUND_PATCH) - (_ROUND_PATCH - 1) / 2) / 2.6) ** 2)
    window = np.outer(side, side)
    return np.pad(window * (window > 0.07), [(0, 0), (0, 2)]).astype(np.float32).ravel()[:-2]


def _grid(side: int) -> np.ndarray:
    """The rows and the columns of a square's points, from its middle."""
    return (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2).astype(np.float32)


_GRID, _ROUND_GRID = _grid(_PATCH + 2), _grid(_ROUND_PATCH + 2)
_SIGMAS = BASE_SIGMA * 2 ** (np.arange(STEPS + 2) / STEPS)
_TAPS = np.array([_gaussian(s) for s in np.diff(_SIGMAS**2, prepend=_PHOTO_SIGMA**2) ** 0.5])
_CELL_WEIGHTS = _cell_weights()
_ROUND_WINDOW = _round_window()
_IN_WINDOW = np.flatnonzero(_ROUND_WINDOW).astype(np.uint32)
_TURNS = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
_COMPASS = np.array([np.cos(_TURNS), np.sin(_TURNS)], np.float32)


def scale_space(grey: np.ndarray) -> list[np.ndarray]:
    """A picture's octaves: (STEPS + 2, height, width) arrays, each half the last one's size."""
    octaves: list[np.ndarray] = []
    while min(grey.shape) >= _LEAST_SIDE:
        levels = np.empty((STEPS + 2, *grey.shape), np.float32)
        if octaves:
            levels[0] = grey
        else:
            levels[1] = grey
            _blur(levels[1], _TAPS[0], levels[0])
        for level in range(1, STEPS + 2):
            _blur(levels[level - 1], _TAPS[level], levels[level])
        octaves.append(levels)
        grey = levels[STEPS, ::2, ::2]
    return octaves


@kernel
def _blur(source: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    height, width = source.shape
    line = np.empty(width + 8, np.float32)
    t0, t1, t2, t3, t4 = taps[0], taps[1], taps[2], taps[3], taps[4]
    last = height - 1
    for y in range(height):
        up1, up2 = source[max(y - 1, 0)], source[max(y - 2, 0)]
        up3, up4 = source[max(y - 3, 0)], source[max(y - 4, 0)]
        down1, down2 = source[min(y + 1, last)], source[min(y + 2, last)]
        down3, down4 = source[min(y + 3, last)], source[min(y + 4, last)]
        row, blurred = source[y], out[y]
        for x in range(width):
            near = t0 * row[x] + t1 * (up1[x] + down1[x]) + t2 * (up2[x] + down2[x])
            line[x + 4] = near + t3 * (up3[x] + down3[x]) + t4 * (up4[x] + down4[x])
        for x in range(4):
            line[x], line[width + 4 + x] = line[4], line[width + 3]
        for x in range(width):
            near = t0 * line[x + 4] + t1 * (line[x + 3] + line[x + 5])
            far = t3 * (line[x + 1] + line[x + 7]) + t4 * (line[x] + line[x + 8])
            blurred[x] = near + t2 * (line[x + 2] + line[x + 6]) + far


@helper
def _hessian_row(level: np.ndarray, y: int, gain: Scalar, out: np.ndarray) -> None:
    above, row, below = level[y - 1], level[y], level[y + 1]
    for x in range(len(row) - 2):
        twice = row[x + 1] + row[x + 1]
        xx, yy = row[x] + row[x + 2] - twice, above[x + 1] + below[x + 1] - twice
        xy = np.float32(0.25) * (above[x] - above[x + 2] - below[x] + below[x + 2])
        out[x + 1] = gain * (xx * yy - xy * xy)


@inline
def _vertex(before: Scalar, peak: Scalar, after: Scalar) -> Scalar:
    """Where the parabola through three values has its top, from the middle one."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-12)


@helper
def _tops(responses: np.ndarray, level: int, x: int, value: Scalar) -> bool:
    for other in (level - 1, level + 1):
        for row in range(3):
            for column in range(x - 1, x + 2):
                if responses[other, row, column] > value:
                    return False
    return True


@kernel
def blobs(levels: np.ndarray, least: float) -> np.ndarray:
    """An octave's blobs with a response over `least`, as rows of x, y, level and response."""
    _, height, width = levels.shape
    responses = np.zeros((STEPS + 2, 3, width), np.float32)  # The last three rows of each level.
    peaks = np.zeros(-(-width // 8) * 8, np.uint8)
    peaks_by_eight = peaks.view(np.uint64)
    found = np.empty((height * width // 8, 4), np.float32)
    count, floor = 0, np.float32(least)
    for y in range(_MARGIN - 1, height - _MARGIN + 1):
        for level in range(STEPS + 2):
            gain = np.float32(_SIGMAS[level] ** 4)
            _hessian_row(levels[level], y, gain, responses[level, y % 3])
        if y <= _MARGIN:
            continue
        middle = (y - 1) % 3
        for level in range(1, STEPS + 1):
            above, below = responses[level, (y - 2) % 3], responses[level, y % 3]
            row, finer = responses[level, middle], responses[level - 1, middle]
            coarser = responses[level + 1, middle]
            for x in range(width - 2 * _MARGIN):
                value = row[x + 2]
                peak = (value > floor) & (value > row[x + 1]) & (value >= row[x + 3])
                peak &= (value > above[x + 1]) & (value > above[x + 2]) & (value > above[x + 3])
                peak &= (value >= below[x + 1]) & (value >= below[x + 2]) & (value >= below[x + 3])
                peaks[x + 2] = peak & (value > finer[x + 2]) & (value >= coarser[x + 2])
            for run in range(len(peaks_by_eight)):
                if not peaks_by_eight[run]:
                    continue
                for x in range(8 * run, 8 * run + 8):
                    if peaks[x] and count < len(found) and _tops(responses, level, x, row[x]):
                        found[count, 0] = x + _vertex(row[x - 1], row[x], row[x + 1])
                        found[count, 1] = y - 1 + _vertex(above[x], row[x], below[x])
                        found[count, 2] = level + _vertex(finer[x], row[x], coarser[x])
                        found[count, 3] = row[x]
                        count += 1
    return found[:count]


@helper
def _sample(
    level: np.ndarray, x: Scalar, y: Scalar, step_x: Scalar, step_y: Scalar, grid: np.ndarray,
    patch: np.ndarray, places: np.ndarray, work: np.ndarray,
) -> None:  # fmt: skip
    """Fill the square `patch` from its `grid` around (x, y), by steps of (step_x, step_y).

    The loads have a loop of their own, so that the arithmetic before and after is vectorised.
    """
    height, width = level.shape
    right, bottom, zero = np.float32(width - 1.01), np.float32(height - 1.01), np.float32(0)
    pixels, out, downs, alongs = level.reshape(-1), patch.reshape(-1), grid[0], grid[1]
    across, down, upper, upper_next, lower, lower_next = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    for at in range(len(out)):
        at_x = min(max(x + alongs[at] * step_x - downs[at] * step_y, zero), right)
        at_y = min(max(y + alongs[at] * step_y + downs[at] * step_x, zero), bottom)
        left, top = np.int32(at_x), np.int32(at_y)
        across[at], down[at] = at_x - np.float32(left), at_y - np.float32(top)
        places[at] = top * np.int32(width) + left
    stride, one = np.uint64(width), np.uint64(1)
    for at in range(len(out)):
        place = np.uint64(places[at])
        upper[at], upper_next[at] = pixels[place], pixels[place + one]
        lower[at], lower_next[at] = pixels[place + stride], pixels[place + stride + one]
    for at in range(len(out)):
        above = upper[at] + across[at] * (upper_next[at] - upper[at])
        below = lower[at] + across[at] * (lower_next[at] - lower[at])
        out[at] = above + down[at] * (below - above)


@inline
def _turns(dx: Scalar, dy: Scalar) -> Scalar:
    """The direction of (dx, dy) as a share of a full turn, to a quarter of a degree."""
    across, down = abs(dx), abs(dy)
    ratio = min(across, down) / (max(across, down) + np.float32(1e-12))
    turn = ratio * (np.float32(0.125) + np.float32(0.0435) * (np.float32(1) - ratio))
    turn = np.float32(0.25) - turn if down > across else turn
    turn = np.float32(0.5) - turn if dx < 0 else turn
    return np.float32(1) - turn if dy < 0 else turn


@helper
def _dominant_angle(patch: np.ndarray, votes: np.ndarray, bins: np.ndarray) -> float:
    side, values, places, weights = _ROUND_PATCH + 2, patch.reshape(-1), votes[0], votes[1]
    for at in range(len(places)):  # Rows run on through their margins, where the window is 0.
        dx, dy = (
            values[at + side + 2] - values[at + side],
            values[at + 2 * side + 1] - values[at + 1],
        )
        places[at] = _turns(dx, dy) * np.float32(_ANGLE_BINS)
        weights[at] = np.sqrt(dx * dx + dy * dy) * _ROUND_WINDOW[at]
    wrap = _ANGLE_BINS - 1
    raw, smooth = bins[0], bins[1]
    raw[:] = 0
    for point in _IN_WINDOW:
        lower = np.int32(places[point])
        share = weights[point] * (places[point] - np.float32(lower))
        raw[lower & wrap] += weights[point] - share
        raw[(lower + 1) & wrap] += share
    best = 0
    for at in range(_ANGLE_BINS):
        smooth[at] = 4 * raw[at]
        for away in range(1, 4):
            smooth[at] += (4 - away) * (raw[(at - away) & wrap] + raw[(at + away) & wrap])
        if smooth[at] > smooth[best]:
            best = at
    offset = _vertex(smooth[(best - 1) & wrap], smooth[best], smooth[(best + 1) & wrap])
    return (best + offset) * 2 * math.pi / _ANGLE_BINS


@kernel
def histogram(patch: np.ndarray, out: np.ndarray) -> None:
    """Add the gradients of an 18 × 18 `patch` to `out`, by row, column and direction."""
    east, south = load(_COMPASS, 0, DIRECTIONS), load(_COMPASS, DIRECTIONS, DIRECTIONS)
    lengths = np.empty(_PATCH, np.float32)
    for row in range(_PATCH):
        above, middle, below = patch[row], patch[row + 1], patch[row + 2]
        for column in range(_PATCH):
            dx, dy = middle[column + 2] - middle[column], below[column + 1] - above[column + 1]
            lengths[column] = np.float32(0.6) * np.sqrt(dx * dx + dy * dy)
        cells = splat(np.float32(0), DIRECTIONS)
        first, second, third, fourth = cells, cells, cells, cells
        for column in range(_PATCH):
            dx, dy = middle[column + 2] - middle[column], below[column + 1] - above[column + 1]
            # A gradient counts for the directions within 53° of it, which needs no arctangent.
            shares = max(east * dx + south * dy - lengths[column], 0)
            first += shares * _CELL_WEIGHTS[column, 0]
            second += shares * _CELL_WEIGHTS[column, 1]
            third += shares * _CELL_WEIGHTS[column, 2]
            fourth += shares * _CELL_WEIGHTS[column, 3]
        for cell in range(CELLS):
            at, weight = cell * CELLS * DIRECTIONS, _CELL_WEIGHTS[row, cell]
            for sums in (first, second, third, fourth):
                store(out, at, load(out, at, DIRECTIONS) + sums * weight)
                at += DIRECTIONS


@kernel
def describe(levels: np.ndarray, found: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The angles in radians, and the (blobs, 128) histograms, of some of an octave's `blobs`.

    A histogram covers `reach` times its blob's scale to each side.
    """
    angles = np.empty(len(found), np.float32)
    histograms = np.zeros((len(found), CELLS * CELLS * DIRECTIONS), np.float32)
    round_patch = np.empty((_ROUND_PATCH + 2, _ROUND_PATCH + 2), np.float32)
    patch = np.empty((_PATCH + 2, _PATCH + 2), np.float32)
    votes = np.empty((2, len(_ROUND_WINDOW)), np.float32)
    bins = np.empty((2, _ANGLE_BINS), np.float32)
    places, work = np.empty(patch.size, np.uint32), np.empty((6, patch.size), np.float32)
    for blob in range(len(found)):
        x, y, height = found[blob, 0], found[blob, 1], found[blob, 2]
        level = levels[max(0, int(height - 0.5))]
        step = BASE_SIGMA * 2 ** (height / STEPS) * 2 * reach / _PATCH
        _sample(
            level, x, y, np.float32(step), np.float32(0), _ROUND_GRID, round_patch, places, work
        )
        angle = _dominant_angle(round_patch, votes, bins)
        step_x, step_y = np.float32(step * math.cos(angle)), np.float32(step * math.sin(angle))
        _sample(level, x, y, step_x, step_y, _GRID, patch, places, work)
        histogram(patch, histograms[blob])
        angles[blob] = angle
    return angles, histograms
