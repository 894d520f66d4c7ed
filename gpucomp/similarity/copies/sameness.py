"""Whether two pictures are the same but for their size and for being saved again.

The copy is made again from the other picture. If that gives its very pixels, it holds nothing of
its own. Otherwise, what differs must look like the noise of compression in every respect.

The limits were chosen on `tests/copies/trials.py`, which also measures them.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from gpucomp.io.depth import is_deep
from gpucomp.io.images import resize, to_colour, to_grey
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
    if a.ndim != b.ndim:
        a, b = to_colour(a), to_colour(b)
    (copy, ours), (source, theirs) = sorted(
        [(a, a_traits), (b, b_traits)], key=lambda pair: (pair[0].size, -pair[1].steps[0])
    )
    remade = remake(source, copy, ours.encoder)
    return (
        np.array_equal(remade.saved, copy)
        or _is_noise(copy, source, remade, ours, theirs)
        or np.array_equal(remake(copy, source, theirs.encoder).saved, source)  # An enlargement.
    )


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


def has_more_detail(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> bool:
    """Whether `a` is larger or much finer than `b`, and holds more than `b` saved again would."""
    if fidelity(a_traits) <= fidelity(b_traits) or is_deep(a):
        return False
    return _lost(a, b) > 1 + 0.5 * a_traits.steps[0]


def fidelity(traits: Traits) -> tuple[int, bool, float]:
    """The most pixels, then good steps, then the least coarse of those that a JPEG states."""
    step = traits.steps[0]
    return traits.pixels, step <= _GOOD_STEP, -max(step, USUAL_STEPS[0])


def _lost(large: np.ndarray, small: np.ndarray) -> float:
    """The root mean square of what `small`, enlarged, lacks."""
    grey = to_grey(large)
    return cv2.norm(grey, remake(to_grey(small), grey, None).resized) / math.sqrt(grey.size)


def is_derived(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> bool:
    """Whether `a` only seems the better of two that are the same, as it was made from `b`.

    Either it is later and much larger, and its detail ends abruptly where that of `b` does. Or it
    is more finely saved, and yet is just what saving `b` gives, or shows the JPEG steps of `b`.
    """
    if a_traits.pixels >= 2 * b_traits.pixels:
        if a_traits.modified <= b_traits.modified or has_more_detail(a, b, a_traits, b_traits):
            return False
        return _lost(a, b) < 0.3 * _lost(b, resize(b, *b[::2, ::2].shape[:2]))
    step = 0.7 * b_traits.steps[0]
    if a.shape != b.shape or a_traits.steps[0] >= step:
        return False
    saved = remake(b, a, a_traits.encoder).saved
    return np.array_equal(a, saved) or bool(earlier_steps(a)[0] > step)
