"""Whether two pictures are the same but for their size and for being saved again.

The copy is made again from the other picture. If that gives its very pixels, it holds nothing of
its own. Otherwise, what differs must look like the noise of compression in every respect.

The limits were chosen on `tests/copies/trials.py`, which also measures them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from gpucomp.io.images import to_colour, to_grey
from gpucomp.io.images.depth import is_deep
from gpucomp.similarity.copies.difference import difference
from gpucomp.similarity.copies.remaking import Remade, remake
from gpucomp.similarity.copies.traits import USUAL_STEPS, Traits, earlier_steps

_MOST = {
    "peak": 50,
    "spot": 1.7,
    "colour_spot": 2.5,
    "unexplained": 3.8,
    "shift": 0.07,
    "contrast": 0.025,
    "saturation": 0.05,
    "cast": 1.2,
}
_SHARPEST, _SOFTEST = -0.1, 0.055
# A changed digit of 10 pixels has a higher peak than this, which falls as its area does. Noise that
# is any stronger could hide one.
_MOST_ON_PAPER = 30
_NEARLY = 0.01  # Of the noise of saving.
_GOOD_STEP = 8  # As in a JPEG of quality 75.


class Sameness(NamedTuple):
    """What the pixels of two pictures show.

    Attributes:
        same: They differ in nothing but size and compression.
        equal: They have the very same pixels.
        source: +1 if the first was made from the second, −1 for the reverse, and 0 if the pixels
            do not show it. Of two equal pictures, the only lossy one is the source.
    """

    same: bool = False
    equal: bool = False
    source: int = 0


def may_be_same(a: Traits, b: Traits) -> bool:
    """Whether the headers allow it: one shape to within rounding, and no two moments."""
    small, large = sorted((a, b), key=lambda traits: traits.pixels)
    slip = abs(small.width * large.height - small.height * large.width)
    alike = a.pages == b.pages and a.transparent == b.transparent
    return alike and not are_two_shots(a, b) and slip < large.width + large.height


def are_two_shots(a: Traits, b: Traits) -> bool:
    """Whether a camera took them at different times. A copy may have lost the fraction, or all."""
    return not (a.taken.startswith(b.taken) or b.taken.startswith(a.taken))


def compare(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> Sameness:
    """Compare two whole pictures. 16-bit and float images are measurements, and must be equal."""
    if not may_be_same(a_traits, b_traits):
        return Sameness()
    if np.array_equal(a, b):
        return Sameness(True, True, bool(b_traits.steps[0]) - bool(a_traits.steps[0]))
    if is_deep(a) or is_deep(b):
        return Sameness()
    if a.ndim != b.ndim:
        a, b = to_colour(a), to_colour(b)
    (copy, ours, _), (source, theirs, sign) = sorted(
        [(a, a_traits, -1), (b, b_traits, 1)], key=lambda side: (side[0].size, -side[1].steps[0])
    )
    remade = remake(source, copy, ours.encoder)
    if np.array_equal(remake(copy, source, theirs.encoder).saved, source):  # An enlargement.
        return Sameness(True, False, -sign)
    if np.array_equal(remade.saved, copy):
        return Sameness(True, False, sign)
    if not _is_noise(copy, source, remade, ours, theirs):
        return Sameness()
    has_more_detail = _lost(source, copy) > 1 + 0.5 * theirs.steps[0]
    return Sameness(True, False, sign * (fidelity(theirs) > fidelity(ours) and has_more_detail))


def _is_noise(
    copy: np.ndarray, source: np.ndarray, remade: Remade, ours: Traits, theirs: Traits
) -> bool:
    noise, left = (cv2.norm(copy, pixels, cv2.NORM_L1) for pixels in remade)
    if left < _NEARLY * noise:
        return False  # We have the very recipe, so what it does not give was changed.
    found, zoom = difference(copy, remade, ours.encoder), len(copy) / len(source)
    if found.peak > _MOST_ON_PAPER * zoom**2 and plain_share(remade.resized, 12) > 0.4:
        return False
    if any(getattr(found, name) > most for name, most in _MOST.items()):
        return False
    steps = np.maximum([ours.steps, theirs.steps], [earlier_steps(copy), earlier_steps(source)])
    luma, chroma = np.hypot(steps[0], zoom * steps[1])
    if zoom == 1 and ours.encoder and ours.encoder == theirs.encoder:
        luma = 0  # Saving alike again adds next to no noise, but the next shot of a burst does.
    quiet = found.typical < 0.4 + 0.09 * luma and found.colour_peak < 6 + 0.35 * chroma
    return bool(quiet and _SHARPEST < found.softer < _SOFTEST)


def plain_share(picture: np.ndarray, levels: int) -> float:
    """The share of it that has one shade, to within `levels`: high in documents and screenshots."""
    counts = np.bincount(to_grey(np.ascontiguousarray(picture[::4, ::4])).ravel(), minlength=256)
    return float(np.convolve(counts, np.ones(levels)).max() / counts.sum())


def fidelity(traits: Traits) -> tuple[int, bool, float]:
    """The most pixels, then good steps, then the least coarse of those that a JPEG states."""
    step = traits.steps[0]
    return traits.pixels, step <= _GOOD_STEP, -max(step, USUAL_STEPS[0])


def _lost(large: np.ndarray, small: np.ndarray) -> float:
    """The root mean square of what `small`, enlarged, lacks."""
    grey = to_grey(large)
    return cv2.norm(grey, remake(to_grey(small), grey, None).resized) / math.sqrt(grey.size)
