"""Whether all that sets a copy apart from its remade source is the noise of compression.

The limits were chosen on `trial` in `tests/copies/trials.py`, which also measures them. Each lies
just above what nearly all unchanged copies give.
"""

from __future__ import annotations

import cv2
import numpy as np

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.sameness.difference import Difference, measure
from gpucomp.similarity.copies.sameness.remaking import Remade
from gpucomp.similarity.copies.traits import Traits

# Changes to the whole picture.
_MOST_TREND = {"shift": 0.07, "contrast": 0.025, "saturation": 0.05, "cast": 1.2}
_SHARPEST, _SOFTEST = -0.1, 0.055
# Retouches. In a JPEG, most of them break the quantisation constraint, so the rest may be looser.
# In other formats nothing bounds the noise, and a peak of over 10 levels has hidden retouches.
_MOST_IN_A_JPEG = {"unexplained": 6, "peak": 50, "spot": 2, "local_shift": 1.4, "local_blur": 1.8}
_MOST_IN_OTHERS = {"peak": 10, "spot": 1.45, "local_shift": 1.4, "local_blur": 1.2}
_MOST_COLOUR_SPOT = 1.8
# A changed digit of 10 pixels has a higher peak than this, which falls as its area does. Noise that
# is any stronger could hide one.
_MOST_PEAK_ON_PAPER, _PAPER = 30, 0.4
# Another filter leaves more of a JPEG's noise than this, and fewer of a WebP's blocks equal.
_LEAST_NOISE_LEFT, _MOST_EQUAL_BLOCKS = 0.025, 0.15


def is_noise(copy: np.ndarray, remade: Remade, ours: Traits, theirs: Traits) -> bool:
    """`ours` are the traits of the copy, and `theirs` those of its source."""
    if _is_partly_exact(copy, remade, ours):
        return False
    found, zoom = measure(copy, remade, ours.encoder), (ours.pixels / theirs.pixels) ** 0.5
    luma, chroma = np.hypot(ours.quantisation, np.multiply(min(1, zoom), theirs.quantisation))
    if zoom == 1 and ours.encoder and ours.encoder == theirs.encoder:
        luma = 0  # Saving alike again adds next to no noise, but the next shot of a burst does.
    return not (
        _follows_the_picture(found, max(1, zoom))
        or _stands_out(found, ours)
        or _exceeds_quantisation(found, luma, chroma)
        or _could_hide_a_digit(found, remade.resized, min(1, zoom))
    )


def _is_partly_exact(copy: np.ndarray, remade: Remade, traits: Traits) -> bool:
    """If we have the very recipe, then what it does not give was changed.

    A WebP predicts each block from those before it, so that a change spreads to most that follow.
    """
    if traits.format == "WEBP":
        noisy, wrong = (_by_block(cv2.absdiff(copy, pixels)) for pixels in remade)
        noisy = noisy > 2  # Plain blocks come out equal from any recipe.
        return np.count_nonzero(noisy & (wrong == 0)) > _MOST_EQUAL_BLOCKS * noisy.sum()
    whole, left = (cv2.norm(copy, pixels, cv2.NORM_L1) for pixels in remade)
    return left < _LEAST_NOISE_LEFT * whole


def _by_block(errors: np.ndarray) -> np.ndarray:
    return to_grey(
        cv2.dilate(errors, np.ones((16, 16), np.uint8), anchor=(0, 0))[::16, ::16].copy()
    )


def _follows_the_picture(found: Difference, enlarged: float) -> bool:
    found = found._replace(shift=found.shift / enlarged)
    return _exceeds(found, _MOST_TREND) or not _SHARPEST < found.softer / enlarged**2 < _SOFTEST


def _stands_out(found: Difference, traits: Traits) -> bool:
    most = _MOST_IN_A_JPEG if traits.encoder else _MOST_IN_OTHERS
    return _exceeds(found, most | {"colour_spot": _MOST_COLOUR_SPOT})


def _exceeds(found: Difference, limits: dict[str, float]) -> bool:
    return any(getattr(found, name) > most for name, most in limits.items())


def _exceeds_quantisation(found: Difference, luma: float, chroma: float) -> bool:
    """Whether there is more noise than rounding and these steps leave, as from other grain."""
    return found.typical > 0.4 + 0.09 * luma or found.colour_peak > 6 + 0.35 * chroma


def _could_hide_a_digit(found: Difference, picture: np.ndarray, shrunk: float) -> bool:
    return found.peak > _MOST_PEAK_ON_PAPER * shrunk**2 and plain_share(picture, 12) > _PAPER


def plain_share(picture: np.ndarray, levels: int) -> float:
    """The share of it that has one shade, to within `levels`: high in documents and screenshots."""
    counts = np.bincount(to_grey(np.ascontiguousarray(picture[::4, ::4])).ravel(), minlength=256)
    return float(np.convolve(counts, np.ones(levels)).max() / counts.sum())
