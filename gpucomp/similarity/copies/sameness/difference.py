"""How a copy differs from its source, once that has been resized and saved as the copy was.

Compression adds noise that is spread over all the detail. An edit either stands out in one place,
or follows the picture: its edges, its curvature, its shades or its colours.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from gpucomp.io.images import to_colour
from gpucomp.similarity.copies.sameness.remaking import Remade
from gpucomp.similarity.copies.traits import Encoder

_CELL = 8  # A JPEG's block.
_STRIP_PIXELS, _MARGIN = 1 << 18, _CELL
_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], "f4")
_WAVES = np.cos(np.outer(np.arange(8) + 0.5, np.arange(8)) * np.pi / 8) / np.sqrt([8, *[4] * 7])
_DCT = np.kron(_WAVES, _WAVES).astype(np.float32)
# The trends are brightness, contrast, blur, two shifts, a turn and a zoom. A picture that has too
# little to show one of them gets 0 for it.
_RIDGE = np.diag([0, 25, 0.005, 0.1, 0.1, 0.1, 0.1])
_FAINT = 2  # Levels of curvature.
_ONE_STEP = 4  # Levels by which one step of a coarse JPEG moves a block's pixels.
_SLACK = 0.1  # How much softer or sharper another filter may make a copy.
_QUIET = 0.1  # Levels of local trend that rounding alone leaves.


class Difference(NamedTuple):
    """Sizes are in levels, after a slight blur that removes most noise and leaves a changed digit.

    Attributes:
        peak, typical: The largest difference in brightness, and that of the median cell.
        colour_peak: The largest difference in colour.
        spot, colour_spot: Each peak over that of other cells, among the noisiest kind of them.
        unexplained: The same ratio for what a JPEG's rounding of its coefficients cannot explain.
        local_shift, local_blur: The most error that a shift, or a blur, explains in any one place,
            over the most that it explains elsewhere.
        softer: The blur that the copy has gained, as half a variance in pixels.
        shift: How far its edge has moved, in pixels, by a shift, a turn or a zoom.
        contrast, saturation: The shares by which these have changed.
        cast: The mean difference in brightness or in colour.
    """

    peak: float
    typical: float
    colour_peak: float
    spot: float
    colour_spot: float
    unexplained: float
    local_shift: float
    local_blur: float
    softer: float
    shift: float
    contrast: float
    saturation: float
    cast: float


def measure(
    copy: np.ndarray, source: Remade, encoder: Encoder | None, strip_pixels: int = _STRIP_PIXELS
) -> Difference:
    """Taken a strip at a time, so that it needs little memory beside the pictures."""
    rows = max(1, strip_pixels // copy.shape[1] // _CELL) * _CELL
    parts, moments = [], np.zeros((7, 8))
    reach = max(copy.shape[:2]) / 2
    y, x = ((np.arange(0, n + -n % _CELL, 2) - n / 2) / reach for n in copy.shape[:2])
    for top in range(0, len(copy), rows):
        start = max(0, top - _MARGIN)
        greys, colours = zip(
            *(_planes(picture[start : top + rows + _MARGIN]) for picture in (copy, *source)),
            strict=True,
        )
        ours, resized, saved = (_blurred(grey, 0.7) for grey in greys)
        maps = (
            *_cells(ours, resized, _SLACK, _CELL),
            *_cells(_blurred(colours[0], 1), _blurred(colours[1], 1), 0.25, _CELL // 2),
            _excess(greys, encoder) * ~_clips_otherwise(copy[start:][: len(ours)], greys),
            *_local_trends(ours, resized),
            *(_means(_blurred(colours[at], 3), _CELL // 2) for at in (0, 2)),
        )
        parts.append([values[(top - start) // _CELL :][: rows // _CELL] for values in maps])
        moments += _moments(ours, saved, x, y[start // 2 :][: len(ours) // 2, None])
    peaks, sizes, detail, colour_peaks, _, colour_detail, *rest = (
        np.concatenate(values) for values in zip(*parts, strict=True)
    )
    excess, shifted, blurred, our_colour, their_colour = rest
    excess[copy.shape[0] // _CELL :] = excess[:, copy.shape[1] // _CELL :] = 0  # Parts of blocks.
    moments /= moments[0, 0]
    _, contrast, softer, *motion = np.linalg.solve(moments[:, :-1] + _RIDGE, moments[:, -1])
    tints = our_colour - their_colour
    return Difference(
        peaks.max(),
        float(np.median(sizes)),
        colour_peaks.max(),
        _prominence(peaks, detail),
        _prominence(colour_peaks, colour_detail),
        _prominence(excess, detail),
        _isolation(shifted),
        _isolation(blurred),
        softer,
        math.hypot(*motion),
        abs(contrast),
        abs(np.mean(tints * their_colour) / (np.mean(their_colour**2) + 12)),
        max(abs(moments[0, -1]), *abs(tints.mean(axis=(0, 1)))),
    )


def luma(pixels: np.ndarray) -> np.ndarray:
    """The brightness of uint8 pixels as a JPEG has it, unrounded."""
    return pixels.astype(np.float32) @ _TO_YCC[0] if pixels.ndim == 3 else pixels.astype(np.float32)


def is_clipped(pixels: np.ndarray) -> np.ndarray:
    """Where a band is at black or at white."""
    return cv2.inRange(to_colour(pixels), (1, 1, 1), (254, 254, 254)) == 0


def block_dct(shades: np.ndarray) -> np.ndarray:
    """The 64 cosines of each 8 × 8 block, as (rows, columns, 64)."""
    rows, columns = (side // _CELL for side in shades.shape)
    blocks = (shades - 128).reshape(rows, 8, columns, 8).swapaxes(1, 2)
    return blocks.reshape(rows, columns, 64) @ _DCT


def _planes(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Brightness in whole cells, and colour at half the size, as JPEG, WebP and HEIC keep it."""
    margins = 0, -picture.shape[0] % _CELL, 0, -picture.shape[1] % _CELL
    whole = cv2.copyMakeBorder(to_colour(picture), *margins, cv2.BORDER_REFLECT_101)
    values = cv2.transform(whole.astype(np.float32), _TO_YCC)
    return values[..., 0].copy(), _means(values, 2)[..., 1:]


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _means(values: np.ndarray, cell: int) -> np.ndarray:
    size = values.shape[1] // cell, values.shape[0] // cell
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)


def _peaks(values: np.ndarray, cell: int) -> np.ndarray:
    spread = cv2.dilate(values, np.ones((cell, cell), np.uint8), anchor=(0, 0))
    return np.atleast_3d(spread[::cell, ::cell]).max(axis=2)


def _cells(ours: np.ndarray, theirs: np.ndarray, slack: float, cell: int) -> list[np.ndarray]:
    """Each cell's largest difference and its root mean square, and the contrast that both have.

    One may be softer than the other by `slack`, as the filter that resized it may be another.
    """
    error, bend = ours - theirs, cv2.Laplacian(theirs, -1)
    error -= np.clip(np.vdot(error, bend) / (np.vdot(bend, bend) + 1), -slack, slack) * bend
    reach = np.ones((5, 5), np.uint8)
    ranges = (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, reach) for values in (ours, theirs))
    detail = np.minimum(*(_peaks(values, cell) for values in ranges))
    return [_peaks(abs(error), cell), np.sqrt(_means(_blurred(error, 1) ** 2, cell)), detail]


def _local_trends(ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    """For each cell, the RMS error around it that lies along the gradients, and the curvature.

    These are matched filters for a moved patch (Lucas and Kanade) and for a blurred one.
    """
    error, bend = ours - theirs, cv2.Laplacian(theirs, -1)
    error -= np.clip(np.vdot(error, bend) / (np.vdot(bend, bend) + 1), -_SLACK, _SLACK) * bend
    error -= error.mean()
    x, y = (cv2.Sobel(theirs + error / 2, -1, *axis, ksize=1) / 2 for axis in ((1, 0), (0, 1)))
    pairs = (x, x), (y, y), (x, y), (error, x), (error, y), (bend, bend), (error, bend)
    xx, yy, xy, ex, ey, bb, eb = (_blurred(_means(a * b, _CELL // 2), 1) for a, b in pairs)
    xx, yy = xx + 0.1, yy + 0.1
    moved = (yy * ex**2 - 2 * xy * ex * ey + xx * ey**2) / (xx * yy - xy**2)
    return [_peaks(np.sqrt(moved.clip(0)), 2), _peaks(eb.clip(0) / np.sqrt(bb + 0.01), 2)]


def _excess(greys: tuple[np.ndarray, ...], encoder: Encoder | None) -> np.ndarray:
    """How far each block of a JPEG lies from its source, beyond half a step in each coefficient."""
    if encoder is None:
        return np.zeros([side // _CELL for side in greys[0].shape])
    copy, before, after = map(block_dct, greys)
    # Decoding clips to black and white, which moves coefficients too. `after` shows by how much.
    steps = np.array(encoder.tables[0], np.float32)
    rounded = np.rint((before + np.clip(after - before, -1.5, 1.5)) / steps) * steps
    errors = np.minimum(abs(copy - before), abs(copy - (after - rounded) - before))
    return np.linalg.norm(np.maximum(0, errors - steps / 2), axis=2)


def _clips_otherwise(copy: np.ndarray, greys: tuple[np.ndarray, ...]) -> np.ndarray:
    """The clipped blocks in which one coefficient was rounded the other way, so `_excess` errs."""
    clipped = _peaks(is_clipped(copy).astype(np.uint8), _CELL) > 0
    return clipped & (_peaks(abs(greys[0] - greys[2]), _CELL) < _ONE_STEP)


def _moments(ours: np.ndarray, theirs: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The normal equations that fit their difference by the trends of `_RIDGE`.

    `x` and `y` place every other column and row, from the middle of the whole picture.
    """
    both, error = _blurred((ours + theirs) / 2, 0.7), _blurred(ours - theirs, 0.7)[::2, ::2]
    across, down = (cv2.Sobel(both, -1, *axis, ksize=1)[::2, ::2] / 2 for axis in ((1, 0), (0, 1)))
    bend, shade = cv2.Laplacian(both, -1)[::2, ::2], both[::2, ::2] - 128
    motion = across, down, x * down - y * across, x * across + y * down
    terms = np.array([np.ones_like(shade), shade, bend, *motion, error], "f4").reshape(8, -1)
    weights = terms[:-1].copy()
    weights[2] -= weights[2].clip(-_FAINT, _FAINT)  # Encoders smooth faint detail, but not edges.
    return weights @ terms.T


def _prominence(errors: np.ndarray, detail: np.ndarray) -> float:
    """The largest error, over what nine in ten stay under among cells with about as much detail.

    The largest of n noisy cells grows as √log n, so the ratio is scaled to that for 3,000 cells.
    """
    ordered = _elsewhere(errors, errors)[np.argsort(_elsewhere(detail, errors), kind="stable")]
    kinds = np.array_split(ordered, min(12, max(1, len(ordered) // 120)))
    usual = 1 + max(np.sort(kind)[len(kind) * 9 // 10] for kind in kinds)
    return errors.max() / usual / math.sqrt(math.log(max(errors.size, 1000)) / 8)


def _isolation(errors: np.ndarray) -> float:
    return errors.max() / (_elsewhere(errors, errors).max() + _QUIET)


def _elsewhere(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Those away from the largest error, or a large retouch would set its own standard."""
    worst = np.unravel_index(errors.argmax(), errors.shape)
    rows, columns = (abs(np.arange(n) - at) for n, at in zip(errors.shape, worst, strict=True))
    return values[np.maximum.outer(rows, columns) >= min(errors.shape) // 5]
