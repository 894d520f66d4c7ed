"""Whether two pictures are the same but for size and compression, and which is the other's source.

The `direction` says which of them is the copy. That one is made again from the other. If this
gives its very pixels, it holds nothing of its own. Otherwise, what differs must be `noise`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gpucomp.io.images import to_colour
from gpucomp.io.images.depth import is_deep
from gpucomp.similarity.copies.sameness import colours, direction, noise
from gpucomp.similarity.copies.sameness.remaking import Remade, remake
from gpucomp.similarity.copies.traits import Traits

_DECODERS_DIFFER = 3  # Levels of red, green or blue, when each of a JPEG's bands is off by one.


class Sameness(NamedTuple):
    """What the pixels of two pictures show.

    Attributes:
        same: They differ in nothing but size and compression.
        equal: They have the very same pixels.
        source: +1 if the first was made from the second, −1 for the reverse, and 0 if the pixels
            do not show it. Of two copies of a picture that is gone, the source is one that is
            clearly nearer to it. Of two equal pictures, it is the only lossy one.
    """

    same: bool = False
    equal: bool = False
    source: int = 0


class _Version(NamedTuple):
    pixels: np.ndarray
    traits: Traits

    def fineness(self) -> tuple[float, ...]:
        """The sum only makes the order the same, whichever of two comes first."""
        return self.pixels.size, -self.traits.quantisation[0], *cv2.sumElems(self.pixels)

    def has_colour(self) -> bool:
        rows = self.pixels if self.pixels.ndim == 3 else ()
        return any((row[:, :2] != row[:, 1:]).any() for row in rows)


def may_be_same(a: Traits, b: Traits) -> bool:
    """Whether the headers allow it: one shape to within rounding, and no two moments."""
    small, large = sorted((a, b), key=lambda traits: traits.pixels)
    slip = abs(small.width * large.height - small.height * large.width)
    alike = a.pages == b.pages and a.transparent == b.transparent
    return alike and not are_two_shots(a, b) and slip < large.width + large.height


def are_two_shots(a: Traits, b: Traits) -> bool:
    """Whether a camera took them at different times. A copy may have lost the fraction, or all."""
    return not (a.taken.startswith(b.taken) or b.taken.startswith(a.taken))


def compare_files(
    paths: Sequence[str], traits: Sequence[Traits], memory: float = math.inf
) -> Sameness:
    """Read two files whole, and `compare` them."""
    ours, theirs = traits
    if not may_be_same(ours, theirs):
        return Sameness()
    a, b, lost_profile = colours.in_one_space(paths, traits, memory)
    found = compare(a, b, ours, theirs)
    return (
        Sameness(True, False, 1 if theirs.profile else -1)
        if lost_profile and found.equal
        else found
    )


def compare(a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits) -> Sameness:
    """Compare two whole pictures. 16-bit and float images are measurements, and must be equal."""
    if not may_be_same(a_traits, b_traits):
        return Sameness()
    if not (is_deep(a) or is_deep(b)) and a.ndim != b.ndim:
        a, b = to_colour(a), to_colour(b)
    first, second = _Version(a, a_traits), _Version(b, b_traits)
    if equal := np.array_equal(a, b):
        sign = a_traits.lossless - b_traits.lossless
    elif is_deep(a) or is_deep(b):
        return Sameness()
    else:
        coarser, finer = sorted((first, second), key=_Version.fineness)
        same, source = _same_and_source(finer, coarser)
        if not same:
            return Sameness()
        sign = (source is second) - (source is first)
    if sign and _has_less_colour(*(first, second)[::-sign]):
        sign = 0
    return Sameness(True, equal, sign)


def _same_and_source(finer: _Version, coarser: _Version) -> tuple[bool, _Version | None]:
    is_finer = direction.is_finer_the_source(
        finer.pixels, coarser.pixels, finer.traits, coarser.traits
    )
    if is_finer is None and _is_exact(*_remade(finer, coarser)):
        return True, coarser
    copy, source = (finer, coarser) if is_finer is False else (coarser, finer)
    stored, remade = _remade(copy, source)
    if _is_exact(stored, remade):
        return True, source
    same = noise.is_noise(stored, remade, copy.traits, source.traits)
    if is_finer is False and _holds_more(stored, remade, finer, coarser):
        if (same or finer.traits.lossless) and _is_exact(*_remade(coarser, finer)):
            return True, finer
        same = same and not finer.traits.lossless
    return same, None if is_finer is None else source


def _remade(copy: _Version, source: _Version) -> tuple[np.ndarray, Remade]:
    """The copy and its remaking, both turned as the copy's encoder saw them."""
    ours, theirs = (copy.traits.as_stored(version.pixels) for version in (copy, source))
    return ours, remake(theirs, ours, copy.traits)


def _is_exact(copy: np.ndarray, remade: Remade) -> bool:
    return np.array_equal(copy, remade.saved)


def _holds_more(stored: np.ndarray, remade: Remade, copy: _Version, source: _Version) -> bool:
    """A seeming copy may bear a JPEG's steps from an older JPEG, and hold what this one lost."""
    one_size = copy.pixels.shape == source.pixels.shape
    return one_size and cv2.norm(stored, remade.saved, cv2.NORM_INF) > _DECODERS_DIFFER


def _has_less_colour(source: _Version, copy: _Version) -> bool:
    """Pixels are compared in sRGB, which hides what a conversion to it has clipped."""
    narrower = bool(copy.traits.profile) and not source.traits.profile
    return narrower or (not source.has_colour() and copy.has_colour())
