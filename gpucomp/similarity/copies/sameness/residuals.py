"""What is left of a picture once another has predicted it, in the 8 × 8 cosine transform."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from gpucomp.io.images import to_colour, to_grey
from gpucomp.similarity.copies.sameness.difference import block_dct, is_clipped, luma
from gpucomp.similarity.copies.traits import Traits

_WINDOW = 384  # The side, in the larger picture, of the part that is compared.
_ROUNDING = 1.0  # Levels by which decoding to 8-bit RGB may move a coefficient.
_FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BILINEAR", "BOX", "HAMMING", "NEAREST")]
_LEAST_COEFFICIENTS = 200  # A share of so many is known to within 2 or 3 in 100.
_BLURS = 0.7, 1.4, 2.8, 5.6  # Mixed, they give any usual blur or unsharp mask.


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


def most_detailed(picture: np.ndarray) -> np.ndarray:
    """The left, top, right and bottom of the window with the most fine detail, from 0 to 1."""
    size = np.array(picture.shape[1::-1])
    step, sides = max(1, size.min() // 128), np.minimum(1, _WINDOW / size)
    here, below = (np.ascontiguousarray(picture[at:][::step, ::step]) for at in (0, 1))
    changes = to_grey(cv2.absdiff(here[: len(below)], below)).astype(np.float32)
    detail = cv2.blur(changes, (max(1, _WINDOW // step),) * 2, borderType=cv2.BORDER_CONSTANT)
    middle = np.array(cv2.minMaxLoc(detail)[3]) * step / size
    corner = np.clip(middle - sides / 2, 0, 1 - sides)
    return np.concatenate([corner, corner + sides])


def residual(
    picture: np.ndarray, other: np.ndarray, traits: Traits, window: np.ndarray, edited: bool = False
) -> Residual:
    """Within the `window`. If `edited`, the prediction may also be filtered or change its tones."""
    size, origin = np.array(picture.shape[1::-1]), np.array(traits.block_origin)
    box = (np.rint(window.reshape(2, 2) * size).astype(int) - origin).clip(0) // 8 * 8 + origin
    (left, top), (right, bottom) = box
    if not (part := np.ascontiguousarray(picture[top:bottom, left:right])).size:
        return Residual(0, 0, 0)
    predicted = _prediction(part, other, box * other.shape[1::-1] / size, edited)
    ours, theirs = block_dct(luma(part)), block_dct(predicted)
    errors = abs(ours - theirs)
    beyond_rounding = np.maximum(0, errors - _ROUNDING)
    new = _rms(beyond_rounding * (abs(ours) > 2 * abs(theirs)))
    lost = _rms(beyond_rounding * (abs(theirs) > 2 * abs(ours)))
    if traits.encoder is None:
        return Residual(_rms(beyond_rounding), new, lost)

    # Decoding clips to black and white, which moves a block's coefficients off their steps.
    clipped = is_clipped(part).reshape(len(part) // 8, 8, -1, 8).any((1, 3))
    steps = np.broadcast_to(traits.upright_steps, errors.shape)
    excess = np.maximum(0, errors - steps / 2 - _ROUNDING)
    larger = (abs(theirs) > steps / 2) & np.atleast_3d(~clipped)
    larger[..., 0] = False  # A decoder's rounding moves a block's mean the most.
    if larger.sum() < _LEAST_COEFFICIENTS:
        return Residual(_rms(excess), new, lost)
    outside = np.mean(excess[larger] > 0)
    # A graphic repeats its blocks, and each may count only once.
    once = np.unique(theirs[larger], return_index=True)[1]
    fingerprint = _fingerprint(errors[larger][once], steps[larger][once])
    return Residual(_rms(excess[~clipped]), new, lost, float(outside), *fingerprint)


def _fingerprint(errors: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The mean cosine and its significance. Large steps count more, as noise hides them less."""
    weights = np.minimum(steps, 16) * (steps > 1)
    total = float(np.cos(2 * np.pi * errors / steps) @ weights)
    return total / (weights.sum() + 1), total / math.sqrt(weights @ weights / 2 + 1)


def _prediction(part: np.ndarray, other: np.ndarray, box: np.ndarray, edited: bool) -> np.ndarray:
    """The brightness of the other picture's `box`, resized to be as near to `part` as it can.

    A least-squares mix of the usual filters and of sharpening covers any other filter.
    """
    shades, size = luma(part), (part.shape[1], part.shape[0])
    reach = math.ceil(3 * max(1, (box[1, 0] - box[0, 0]) / size[0]))  # Of Lanczos's filter.
    left, top = corner = (box[0].astype(int) - reach).clip(0)
    right, bottom = box[1].astype(int) + reach
    around = np.ascontiguousarray(other[top:bottom, left:right])
    within = tuple((box - corner).ravel().tolist())
    image = Image.fromarray(luma(around))
    base, terms = np.asarray(image.resize(size, Image.Resampling.BICUBIC, within)), []
    if not np.array_equal(box[1] - box[0], size):
        resized = [image.resize(size, how, within) for how in _FILTERS]
        unsmoothed = image.transform(
            size, Image.Transform.EXTENT, within, Image.Resampling.BILINEAR
        )
        curvature = cv2.Laplacian(base, -1)
        terms += [np.asarray(made) - base for made in (*resized, unsmoothed)]
        terms += [curvature, cv2.Laplacian(curvature, -1)]
    if edited:
        colours = Image.fromarray(to_colour(around)).resize(size, Image.Resampling.BICUBIC, within)
        terms += _edits(base, np.asarray(colours))
    if not terms:
        return base
    # The fit needs no more than a third of the pixels, and none that was clipped.
    rows, used = np.reshape(terms, (len(terms), -1)), ~is_clipped(part).ravel()[::3]
    sample = rows[:, ::3].astype(np.float64) * used
    normal = sample @ sample.T + 1e-3 * len(used) * np.eye(len(terms))
    mix = np.linalg.solve(normal, sample @ (shades - base).ravel()[::3]).astype(np.float32)
    return (base + (mix @ rows).reshape(base.shape)).clip(0, 255)


def _edits(shades: np.ndarray, colours: np.ndarray) -> list[np.ndarray]:
    """Terms for blurring, sharpening, a shift by part of a pixel, tone curves and colour mixes."""
    terms = [cv2.GaussianBlur(shades, (0, 0), sigma) - shades for sigma in _BLURS]
    terms += [cv2.Sobel(shades, -1, *axes, ksize=1) for axes in ((1, 0), (0, 1))]
    levels = np.linspace(-1, 1, 256)
    curves = 100 * np.polynomial.legendre.legvander(levels, 4).T.astype(np.float32)
    terms += [cv2.LUT(band, curve.copy()) for band in cv2.split(colours) for curve in curves[1:]]
    return [*terms, np.full_like(shades, 100)]


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)
