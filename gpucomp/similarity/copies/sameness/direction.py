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

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_grey
from gpucomp.similarity.copies.sameness.difference import block_dct, luma
from gpucomp.similarity.copies.traits import Traits

_WINDOW = 384  # The side, in the larger picture, of the part that is compared.
_ROUNDING = 1.0  # Levels by which decoding to 8-bit RGB may move a coefficient.
_FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BILINEAR", "BOX", "HAMMING", "NEAREST")]

_LEAST_COEFFICIENTS = 200  # A share of so many is known to within 2 or 3 in 100.
_FINGERPRINT = 12  # Standard errors. True sources reached 5.
_CLEAR_FINGERPRINT = 0.6  # What tables that are a quarter apart cannot give by chance.
_COARSER = 1.25  # That quarter.
_FEW_OUTSIDE = 0.1  # Of a JPEG's coefficients. It holds for 19 in 20 resized copies.
_HARDLY_ANY_OUTSIDE = 0.025  # The same for copies that were not resized.
_MANY_OUTSIDE = 0.3  # From here on, the other picture's noise is above the JPEG's own.
_NO_EXCESS, _SLIGHT_EXCESS = 0.025, 0.1  # Levels: from rounding, and from clipping as well.
_MORE_DETAIL = 1.8  # New over lost. The artefacts of a compressed enlargement reached 1.55.
_ONLY_ZEROED = 3  # The same ratio, between two JPEGs of one size.
_REAL_DETAIL = 0.3  # Levels of excess that an unknown filter does not leave.
_TELLING_STEP = 4  # A finer step is no larger than the differences between decoders.


class Residual(NamedTuple):
    """How a picture differs from its best prediction by the other. Sizes are RMS levels.

    Attributes:
        excess: What lies beyond rounding, and for a JPEG beyond half a step.
        new, lost: In the coefficients that only the picture has, and only the prediction has.
        outside: For a JPEG, the share of the prediction's larger coefficients that have an excess.
        fingerprint: The mean cosine of their phases between the JPEG's steps: 1 if on them.
        significance: That mean in standard errors.
    """

    excess: float
    new: float
    lost: float
    outside: float = math.nan
    fingerprint: float = 0
    significance: float = 0

    @property
    def is_quantised(self) -> bool:
        """Whether it is a JPEG that meets the quantisation constraint."""
        return self.outside < _FEW_OUTSIDE and self.new < self.lost

    @property
    def has_new_detail(self) -> bool:
        return self.excess > _REAL_DETAIL and self.new > _MORE_DETAIL * self.lost


def is_finer_the_source(
    finer: np.ndarray, coarser: np.ndarray, finer_traits: Traits, coarser_traits: Traits
) -> bool | None:
    """None if it is not shown. The finer has more pixels, or as many and no larger steps."""
    if min(coarser.shape[:2]) < 8:
        return None
    window = _most_detailed(finer)
    fine = _residual(finer, coarser, finer_traits, window)
    coarse = _residual(coarser, finer, coarser_traits, window)
    if finer.shape != coarser.shape:
        return _of_two_sizes(fine, coarse)
    if finer_traits.encoder and coarser_traits.encoder:
        apart = coarser_traits.quantisation[0] > _COARSER * finer_traits.quantisation[0]
        return _of_two_jpegs(fine, coarse, apart)
    if finer_traits.encoder:
        return _is_jpeg_the_source(fine, finer_traits, coarser_traits)
    if coarser_traits.encoder:
        found = _is_jpeg_the_source(coarse, coarser_traits, finer_traits)
        return None if found is None else not found
    return None


def _of_two_sizes(large: Residual, small: Residual) -> bool | None:
    if small.significance > _FINGERPRINT:
        return None if large.has_new_detail or large.significance > _FINGERPRINT else False
    if large.significance > _FINGERPRINT:
        return True
    if large.is_quantised and large.significance < 0:
        return False
    breaks_constraint = large.outside > _FEW_OUTSIDE and large.new > large.lost
    if large.has_new_detail or (breaks_constraint and large.excess > 2 * small.excess):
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
    if fine.has_new_detail and fine.new > _ONLY_ZEROED * fine.lost:
        return True
    return False if coarse.has_new_detail and coarse.new > _ONLY_ZEROED * coarse.lost else None


def _is_jpeg_the_source(jpeg: Residual, traits: Traits, other: Traits) -> bool | None:
    """Beside another format of its size, whose smoothing of blocks can pass for new detail."""
    if jpeg.significance > _FINGERPRINT:
        return True
    if jpeg.is_quantised and jpeg.excess < _SLIGHT_EXCESS and jpeg.significance < 0:
        return False if traits.quantisation[0] >= _TELLING_STEP or other.lossless else None
    holds_more = jpeg.new > jpeg.lost / (1 if other.lossless else 2)
    return True if jpeg.outside > _MANY_OUTSIDE and holds_more else None


def _most_detailed(picture: np.ndarray) -> np.ndarray:
    """The left, top, right and bottom of the window with the most fine detail, from 0 to 1."""
    size = np.array(picture.shape[1::-1])
    step, sides = max(1, size.min() // 128), np.minimum(1, _WINDOW / size)
    here, below = (np.ascontiguousarray(picture[at:][::step, ::step]) for at in (0, 1))
    changes = to_grey(cv2.absdiff(here[: len(below)], below)).astype(np.float32)
    detail = cv2.blur(changes, (max(1, _WINDOW // step),) * 2, borderType=cv2.BORDER_CONSTANT)
    middle = np.array(cv2.minMaxLoc(detail)[3]) * step / size
    corner = np.clip(middle - sides / 2, 0, 1 - sides)
    return np.concatenate([corner, corner + sides])


def _residual(
    picture: np.ndarray, other: np.ndarray, traits: Traits, window: np.ndarray
) -> Residual:
    size, origin = np.array(picture.shape[1::-1]), np.array(traits.block_origin)
    box = (np.rint(window.reshape(2, 2) * size).astype(int) - origin).clip(0) // 8 * 8 + origin
    (left, top), (right, bottom) = box
    if not (part := picture[top:bottom, left:right]).size:
        return Residual(0, 0, 0)
    shades = luma(part)
    predicted = _prediction(shades, other, box * other.shape[1::-1] / size)
    ours, theirs = block_dct(shades), block_dct(predicted)
    errors = abs(ours - theirs)
    beyond_rounding = np.maximum(0, errors - _ROUNDING)
    new = _rms(beyond_rounding * (abs(ours) > 2 * abs(theirs)))
    lost = _rms(beyond_rounding * (abs(theirs) > 2 * abs(ours)))
    if traits.encoder is None:
        return Residual(_rms(beyond_rounding), new, lost)

    # Decoding clips to black and white, which moves a block's coefficients off their steps.
    clipped = ((part == 0) | (part == 255)).reshape(len(part) // 8, 8, len(ours[0]), -1).any((1, 3))
    steps = np.broadcast_to(traits.upright_steps, errors.shape)
    excess = np.maximum(0, errors - steps / 2 - _ROUNDING)
    larger = (abs(theirs) > steps / 2) & ~clipped[..., None]
    larger[..., 0] = False  # A decoder's rounding moves a block's mean the most.
    if larger.sum() < _LEAST_COEFFICIENTS:
        return Residual(_rms(excess), new, lost)
    outside, fingerprint = np.mean(excess[larger] > 0), _fingerprint(errors[larger], steps[larger])
    return Residual(_rms(excess[~clipped]), new, lost, float(outside), *fingerprint)


def _fingerprint(errors: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The mean cosine and its significance. Large steps count more, as noise hides them less."""
    # A graphic repeats its blocks, and each may count only once.
    phases, first = np.unique(errors / steps, return_index=True)
    weights = np.minimum(steps[first], 16) * (steps[first] > 1)
    total = float(np.cos(2 * np.pi * phases) @ weights)
    return total / (weights.sum() + 1), total / math.sqrt(weights @ weights / 2 + 1)


def _prediction(shades: np.ndarray, other: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The `box` of the other picture at the size of `shades`, by the filter that gives them best.

    That is a least-squares mix of the usual filters and of sharpening, which covers the others.
    """
    reach = math.ceil(3 * max(1, (box[1, 0] - box[0, 0]) / shades.shape[1]))  # Of Lanczos's filter.
    left, top = corner = (box[0].astype(int) - reach).clip(0)
    right, bottom = box[1].astype(int) + reach
    image = Image.fromarray(luma(other[top:bottom, left:right]))
    size, within = shades.shape[::-1], tuple((box - corner).ravel().tolist())
    base = np.asarray(image.resize(size, Image.Resampling.BICUBIC, within))
    if np.array_equal(box[1] - box[0], size):
        return base
    resized = [image.resize(size, how, within) for how in _FILTERS]
    resized.append(image.transform(size, Image.Transform.EXTENT, within, Image.Resampling.BILINEAR))
    curvature = cv2.Laplacian(base, -1)
    terms = np.reshape(
        [*(np.asarray(made) - base for made in resized), curvature, cv2.Laplacian(curvature, -1)],
        (-1, shades.size),
    )
    normal = terms @ terms.T + 1e-3 * shades.size * np.eye(len(terms))
    mix = np.linalg.solve(normal, terms @ (shades - base).ravel()).astype(np.float32)
    return (base + (mix @ terms).reshape(shades.shape)).clip(0, 255)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)
