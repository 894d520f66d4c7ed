"""Whether two pictures are the same but for their size and for being saved again.

They are compared in colour, at the smaller one's own resolution. Their difference is blurred a
little, which removes most of what JPEG and resampling add, and leaves a changed digit. What
remains must be no more than the two files' quantisation explains, and no place may stand out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.depth import is_deep
from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.traits import Traits, earlier_steps

_CELL, _PATCH = 8, 32
_STRIP_PIXELS, _MARGIN = 1 << 18, 12
_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], "f4")
# A small digit changes by little more than this, so on paper no loss of quality excuses it.
_MOST_ON_PAPER, _MOST_ON_RESIZED_PAPER = 19, 12
_BUSY = 30  # The contrast of the cells in which noise is at its worst.


class _Limits(NamedTuple):
    """What saving may do to a band. A pair is grey levels, and levels for each step of `Traits`.

    Attributes:
        blur: The sigma with which the difference is blurred.
        peak, median: Bound the largest difference in any cell, and in the median cell.
        drift: Bounds the mean difference over any patch.
        edges: The share of a cell's contrast that resampling may add to its difference.
        softening: How much more one resampler may blur than another, as half a variance.
        outlier: No cell may differ by more than these levels and this many times a busy cell's.
    """

    blur: float
    peak: tuple[float, float]
    median: tuple[float, float]
    drift: tuple[float, float]
    edges: float
    softening: float
    outlier: tuple[float, float]


_LUMA = _Limits(1.0, (2.5, 1.2), (0.35, 0.24), (1.2, 0.2), 0.06, 0.15, (1.5, 1.9))
_CHROMA = _Limits(2.0, (2.5, 0.35), (0.8, 0.14), (1.2, 0.08), 0.15, 1.0, (3.0, 2.5))


def may_be_same(a: Traits, b: Traits) -> bool:
    """Whether the headers allow it: one shape to within rounding, and no two moments."""
    small, large = sorted((a, b), key=lambda traits: traits.pixels)
    slip = abs(small.width * large.height - small.height * large.width)
    alike = a.pages == b.pages and a.transparent == b.transparent
    return alike and not are_two_shots(a, b) and slip < large.width + large.height


def are_two_shots(a: Traits, b: Traits) -> bool:
    """Whether a camera took them at different times. A copy may have lost the fraction, or all."""
    return not (a.taken.startswith(b.taken) or b.taken.startswith(a.taken))


def are_same(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> bool:
    """Compare two whole pictures. 16-bit and float images are measurements, and must be equal."""
    if (equal := np.array_equal(a, b)) or is_deep(a) or is_deep(b):
        return equal
    if a.shape[0] * a.shape[1] > b.shape[0] * b.shape[1]:
        a, b, a_traits, b_traits = b, a, b_traits, a_traits
    zoom, shrunk, resized = a.shape[1] / b.shape[1], _like(b, a), a.shape[:2] != b.shape[:2]
    stated = np.array([a_traits.steps, b_traits.steps])
    if _agree(a, shrunk, resized, *np.hypot(stated[0], zoom * stated[1])):
        return True
    found = np.maximum(stated, [earlier_steps(a), earlier_steps(b)])
    coarser = (found[:, 0] > 1.3 * stated[:, 0]).any()
    return bool(coarser) and _agree(a, shrunk, resized, *np.hypot(found[0], zoom * found[1]))


def _agree(a: np.ndarray, b: np.ndarray, resized: bool, luma: float, chroma: float) -> bool:
    # JPEG, WebP and HEIC keep colour at half the size, so it is always resampled.
    bands = [_Band(_LUMA, luma, resized), *(_Band(_CHROMA, chroma, True) for _ in "uv")]
    rows = max(1, _STRIP_PIXELS // a.shape[1] // _PATCH) * _PATCH
    for top in range(0, len(a), rows):
        start = max(0, top - _MARGIN)
        planes = (_planes(picture[start : top + rows + _MARGIN]) for picture in (a, b))
        for band, ours, theirs in zip(bands, *planes, strict=True):
            if not band.admits(ours, theirs, slice(top - start, top - start + rows)):
                return False
    most = _MOST_ON_RESIZED_PAPER if resized else _MOST_ON_PAPER
    if max(errors.max() for errors in bands[0].errors) > most and plain_share(b, 24) > 0.5:
        return False
    return all(band.is_even() for band in bands)


def plain_share(picture: np.ndarray, levels: int) -> float:
    """The share of it that has one shade, to within `levels`: high in documents and screenshots."""
    counts = np.bincount(to_grey(np.ascontiguousarray(picture[::4, ::4])).ravel(), minlength=256)
    return float(np.convolve(counts, np.ones(levels)).max() / counts.sum())


def has_more_detail(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> bool:
    """Whether `a` is larger than `b`, and holds more than `b` enlarged and saved again."""
    if a_traits.pixels <= b_traits.pixels:
        return False
    return _lost(a, b) > 1 + 0.5 * a_traits.steps[0]


def _lost(large: np.ndarray, small: np.ndarray) -> float:
    """The root mean square of what `small`, enlarged, lacks."""
    error = cv2.norm(to_grey(large), to_grey(_like(small, large)))
    return error / math.sqrt(large.shape[0] * large.shape[1])


def is_derived(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> bool:
    """Whether `a` only seems the better of two that are the same, as it was made from `b`.

    Either it is later and much larger, and its detail ends abruptly where that of `b` does. Or it
    is more finely saved, and yet has the very pixels or the JPEG steps of `b`.
    """
    if a_traits.pixels >= 2 * b_traits.pixels:
        if a_traits.modified <= b_traits.modified or is_deep(a) or is_deep(b):
            return False
        halved = _like(b, b[::2, ::2])
        return _lost(a, b) < 0.3 * _lost(b, halved) and not has_more_detail(
            a, b, a_traits, b_traits
        )
    step = 0.7 * b_traits.steps[0]
    if a.shape != b.shape or a_traits.steps[0] >= step:
        return False
    return np.array_equal(a, b) or bool(earlier_steps(a)[0] > step)


def _like(picture: np.ndarray, model: np.ndarray) -> np.ndarray:
    if picture.shape[:2] == model.shape[:2]:
        return picture
    return np.asarray(Image.fromarray(picture).resize(model.shape[1::-1], Image.Resampling.BICUBIC))


def _planes(picture: np.ndarray) -> list[np.ndarray]:
    values = picture.astype(np.float32)
    if picture.ndim == 2:
        return [values, *[np.zeros_like(values)] * 2]
    return list(cv2.split(cv2.transform(values, _TO_YCC)))


class _Band:
    """The differences in brightness, or in one axis of colour, taken a strip at a time."""

    def __init__(self, limits: _Limits, step: float, resampled: bool) -> None:
        self.limits, self.step, self.resampled = limits, step, resampled
        self.errors: list[np.ndarray] = []
        self.contrasts: list[np.ndarray] = []

    def _allowed(self, limit: tuple[float, float]) -> float:
        return limit[0] + limit[1] * self.step

    def admits(self, ours: np.ndarray, theirs: np.ndarray, rows: slice) -> bool:
        limits = self.limits
        ours, theirs = (cv2.GaussianBlur(plane, (0, 0), limits.blur) for plane in (ours, theirs))
        error = ours - theirs
        if self.resampled:
            bend = cv2.Laplacian(theirs, -1)
            softer = float(np.vdot(error, bend) / (np.vdot(bend, bend) + 1))
            error -= min(max(softer, -limits.softening), limits.softening) * bend
        error, theirs = error[rows], theirs[rows]
        errors = _peaks(abs(error), _CELL)
        contrasts = _peaks(theirs, 2 * _CELL) + _peaks(-theirs, 2 * _CELL)
        self.errors.append(errors)
        self.contrasts.append(contrasts)
        patches = tuple(max(1, round(side / _PATCH)) for side in error.shape[::-1])
        drift = abs(cv2.resize(error, patches, interpolation=cv2.INTER_AREA)).max()
        drift -= 0.01 * contrasts.max()
        peak = (errors - self.resampled * limits.edges * contrasts).max()
        return peak <= self._allowed(limits.peak) and drift <= self._allowed(limits.drift)

    def is_even(self) -> bool:
        errors, contrasts = np.concatenate(self.errors), np.concatenate(self.contrasts)
        median = np.median(errors - self.resampled * self.limits.edges / 3 * contrasts)
        busy = errors[contrasts >= min(_BUSY, np.quantile(contrasts, 0.9))]
        levels, times = self.limits.outlier
        stands_out = errors.max() > levels + times * np.quantile(busy, 0.96)
        return not stands_out and median <= self._allowed(self.limits.median)


def _peaks(plane: np.ndarray, reach: int) -> np.ndarray:
    """The largest value in a square of `reach` around each cell."""
    corner = (reach - _CELL) // 2
    spread = cv2.dilate(plane, np.ones((reach, reach), np.uint8), anchor=(corner, corner))
    return spread[::_CELL, ::_CELL].ravel()
