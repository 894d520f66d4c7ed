"""Which of two versions of one picture was made from the other, from their pixels alone.

Each is predicted from the other, at its own size, and the two are compared in the 8 × 8 cosine
transform. Three things can show the direction.

- Quantisation fingerprint. What is made from a JPEG keeps that JPEG's coefficients near the
  multiples of its steps, also after resizing. The JPEG's own source does not.
- Quantisation constraint. A JPEG lies within half a step of its source, in every coefficient.
- New detail. No filter gives an enlargement the fine detail that the small picture lacks.

The limits were chosen on `descent` in `tests/copies/trials.py`, which also measures them.
"""

from __future__ import annotations

import numpy as np

from gpucomp.similarity.copies.sameness.residuals import Residual, most_detailed, residual
from gpucomp.similarity.copies.traits import Traits

_FINGERPRINT = 12  # Standard errors. True sources reached 5.
_CLEAR_FINGERPRINT = 0.6  # What tables that are a quarter apart cannot give by chance.
_COARSER, _LEAST_GAP = 1.25, 0.5  # That quarter, and a gap that rounding does not hide.
_FEW_OUTSIDE = 0.1  # Of a JPEG's coefficients. It holds for 19 in 20 resized copies.
_HARDLY_ANY_OUTSIDE = 0.025  # The same for copies that were not resized.
_MANY_OUTSIDE = 0.3  # From here on, the other picture's noise is above the JPEG's own.
_NO_EXCESS, _SLIGHT_EXCESS = 0.025, 0.1  # Levels: from rounding, and from clipping as well.
_MORE_DETAIL = 1.8  # New over lost. The artefacts of a compressed enlargement reached 1.55.
_ONLY_ZEROED = 3  # The same ratio, between two JPEGs of one size.
_REAL_DETAIL = 0.3  # Levels of excess that an unknown filter does not leave.
_TELLING_STEP = 4  # A finer step is no larger than the differences between decoders.


def is_finer_the_source(
    finer: np.ndarray, coarser: np.ndarray, finer_traits: Traits, coarser_traits: Traits
) -> bool | None:
    """None if it is not shown. The finer has more pixels, or as many and no larger steps."""
    if min(coarser.shape[:2]) < 8:
        return None
    window = most_detailed(finer)
    fine = residual(finer, coarser, finer_traits, window)
    coarse = residual(coarser, finer, coarser_traits, window)
    if finer.shape != coarser.shape:
        return _of_two_sizes(fine, coarse)
    if finer_traits.encoder and coarser_traits.encoder:
        apart = (
            coarser_traits.quantisation[0] > _COARSER * finer_traits.quantisation[0] + _LEAST_GAP
        )
        return _of_two_jpegs(fine, coarse, apart)
    if finer_traits.encoder:
        return _is_jpeg_the_source(fine, finer_traits, coarser_traits)
    if coarser_traits.encoder:
        found = _is_jpeg_the_source(coarse, coarser_traits, finer_traits)
        return None if found is None else not found
    return None


def _of_two_sizes(large: Residual, small: Residual) -> bool | None:
    if small.significance > _FINGERPRINT:
        return None if _has_new_detail(large) or large.significance > _FINGERPRINT else False
    if large.significance > _FINGERPRINT:
        return True
    if _is_quantised(large) and large.significance < 0:
        return False
    breaks_constraint = large.outside > _FEW_OUTSIDE and large.new > large.lost
    if _has_new_detail(large) or (breaks_constraint and large.excess > 2 * small.excess):
        return True
    return None


def _of_two_jpegs(fine: Residual, coarse: Residual, apart: bool) -> bool | None:
    """With nearly equal tables, each bears the other's fingerprint and meets its constraint."""
    if apart and (coarse.fingerprint > _CLEAR_FINGERPRINT or fine.excess < _NO_EXCESS):
        return False
    if fine.new > fine.lost and fine.excess > 3 * coarse.excess + _SLIGHT_EXCESS:
        return True
    only_fine_breaks = fine.outside > _HARDLY_ANY_OUTSIDE > coarse.outside
    if only_fine_breaks and coarse.significance < 0 and 2 * fine.new > fine.lost:
        return True
    # An encoder that zeroes coefficients to save bits breaks the constraint, but it adds nothing.
    if _has_new_detail(fine) and fine.new > _ONLY_ZEROED * fine.lost:
        return True
    return False if _has_new_detail(coarse) and coarse.new > _ONLY_ZEROED * coarse.lost else None


def _is_jpeg_the_source(jpeg: Residual, traits: Traits, other: Traits) -> bool | None:
    """Beside another format of its size, whose smoothing of blocks can pass for new detail."""
    if jpeg.significance > _FINGERPRINT:
        return True
    if _is_quantised(jpeg) and jpeg.excess < _SLIGHT_EXCESS and jpeg.significance < 0:
        return False if traits.quantisation[0] >= _TELLING_STEP or other.lossless else None
    holds_more = jpeg.new > jpeg.lost / (1 if other.lossless else 2)
    return True if jpeg.outside > _MANY_OUTSIDE and holds_more else None


def unedited(
    a: np.ndarray, b: np.ndarray, a_traits: Traits, b_traits: Traits, transform: np.ndarray
) -> int:
    """Of two uint8 pictures with one frame, +1 if the first is an edit of the second, or −1, or 0.

    The edit may be a filter, a change of tones or colours, a mirror or quarter turns. Nothing is
    moved because of this, so the better evidence wins.

    Args:
        transform: From the first to the second, between coordinates from 0 to 1.
    """
    found = []
    for ours, theirs, traits, way in (
        (a, b, a_traits, transform),
        (b, a, b_traits, np.linalg.inv(transform)),
    ):
        (across, down_from_across), (across_from_down, down) = np.rint(way[:2, :2]).astype(int).T
        if not across:
            theirs, across, down = theirs.swapaxes(0, 1), down_from_across, across_from_down
        theirs = theirs[::down, ::across]
        window = most_detailed(max(ours, theirs, key=np.size))
        found.append(residual(ours, theirs, traits, window, edited=True))
    first, second = found
    return int(np.sign(_evidence(second, first, a_traits) - _evidence(first, second, b_traits)))


def _evidence(original: Residual, edit: Residual, edit_traits: Traits) -> int:
    """For these roles: 3 from a fingerprint, 2 if only the edit is predicted, and 1 for a hint."""
    if original.significance > max(_FINGERPRINT, 2 * edit.significance):
        return 3
    is_predicted = edit.outside < _FEW_OUTSIDE or (
        edit_traits.lossless and edit.excess < _REAL_DETAIL
    )
    if original.excess > 2 * edit.excess + _NO_EXCESS and (
        is_predicted or _has_new_detail(original)
    ):
        return 2
    if edit_traits.encoder:
        return int(original.outside > 2 * max(_FEW_OUTSIDE, edit.outside))
    return int(original.outside > _MANY_OUTSIDE and not edit_traits.lossless)


def _is_quantised(found: Residual) -> bool:
    """Whether it is a JPEG that meets the quantisation constraint."""
    return found.outside < _FEW_OUTSIDE and found.new < found.lost


def _has_new_detail(found: Residual) -> bool:
    return found.excess > _REAL_DETAIL and found.new > _MORE_DETAIL * found.lost
