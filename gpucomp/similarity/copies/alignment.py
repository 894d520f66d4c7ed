"""Two pictures aligned, for showing why they match."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.pixels.photometry import warped
from gpucomp.io import images
from gpucomp.similarity.copies import edits, links
from gpucomp.similarity.copies.archive import Picture
from gpucomp.similarity.copies.traits import traits_of
from gpucomp.similarity.local import features, geometry, photometric
from gpucomp.similarity.local.features import Features

_RELATED_BITS = 0.3  # Unrelated detail saves fewer.
_NOTICEABLE = 14  # Levels.
_EDGES = 0.35  # The share of the local contrast that a slight misalignment explains.


class Alignment(NamedTuple):
    """How one picture lies in another.

    Attributes:
        transform: From the first to the second, between coordinates that run from 0 to 1.
        edit: How the second was made from the first, or None if they only show the same thing.
        fit: Their features' fit, if neither is a copy.
    """

    transform: np.ndarray
    edit: str | None
    fit: geometry.Fits | None = None

    @property
    def partial(self) -> bool:
        return bool(self.fit and self.fit.partial)


def align(first: np.ndarray, second: np.ndarray) -> Alignment | None:
    """Align two uint8 pictures, if either is a copy of the other or their features match.

    >>> from gpucomp.io.samples import photograph
    >>> cat = photograph("chelsea")
    >>> align(cat, cat[:150]).edit, align(cat, photograph("coffee"))
    ('cropped to 50%', None)
    """
    small = [images.reduced(pixels, features.READ_PIXELS) for pixels in (first, second)]
    ours, theirs = (Features.unpack(features.describe(pixels, features.QUERY)) for pixels in small)
    pictures = Picture.of(small[0]), Picture.of(small[1])
    (guesses,) = links.hypotheses([ours], [theirs], Backend())
    if link := links.link_between(*pictures, guesses):
        if np.array_equal(first, second):
            return Alignment(np.eye(3), "the same pixels")
        return Alignment(link.transform, edits.in_words(link, traits_of(first), traits_of(second)))
    fit = geometry.fit(ours, theirs)
    if fit is None or not fit.matched:
        return None
    return Alignment(refined(small[0], small[1], fit.transforms), None, fit)


def refined(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """A fit of features, which drifts far from its inliers, made exact if the pixels agree."""
    greys = Picture.of(first).grey, Picture.of(second).grey
    found = photometric.photometric_check(*greys, transform)
    return found.transform if found.bits > _RELATED_BITS else transform


class Overlay(NamedTuple):
    """The second picture in the frame of the first, with masks of that frame."""

    pixels: np.ndarray
    shared: np.ndarray
    differs: np.ndarray


def overlay(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> Overlay:
    """Where two uint8 pictures differ, but for a change of tone or sharpness over the whole."""
    if links.is_whole(transform, 0.004):
        transform = np.eye(3)
    second = photometric.downsampled_for(first, second, transform)
    way, size = photometric.in_pixels(transform, first, second), (first.shape[1], first.shape[0])
    shown = warped(second, way, size)
    everywhere = np.ones(second.shape[:2], np.uint8)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    shared = cv2.warpPerspective(everywhere, way, size, flags=flags)
    coarser = max(1, np.sqrt(shared.sum() / everywhere.size))
    both = [first, shown] if first.ndim == shown.ndim else [*map(images.to_grey, (first, shown))]
    ours, theirs = (np.atleast_3d(cv2.GaussianBlur(p, (0, 0), coarser)) for p in both)
    reach = np.ones((2 * round(2 * coarser) + 1,) * 2, np.uint8)
    inside, differs = cv2.erode(shared, reach, borderValue=(0,)) > 0, np.zeros(shared.shape, bool)
    for band in range(ours.shape[2]):
        a, b = np.ascontiguousarray(ours[..., band]), np.ascontiguousarray(theirs[..., band])
        expected = cv2.LUT(a, _tone_curve(a[inside], b[inside]))
        contrast = np.minimum(
            *(cv2.morphologyEx(p, cv2.MORPH_GRADIENT, reach) for p in (expected, b))
        )
        differs |= cv2.absdiff(expected, b) > _NOTICEABLE + _EDGES * contrast
    return Overlay(shown, shared > 0, inside & differs)


def _tone_curve(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of our levels, their median where we have about that level."""
    counts = np.bincount((ours >> 3).astype(int) * 256 + theirs, minlength=32 * 256).reshape(
        32, 256
    )
    running, levels = counts.cumsum(axis=1), np.arange(32) * 8 + 3.5
    medians, seen = (running < running[:, -1:] / 2).sum(axis=1), running[:, -1] > 0
    if not seen.any():
        return np.arange(256, dtype=np.uint8)
    shifts = np.interp(np.arange(256), levels[seen], (medians - levels)[seen])
    return (np.arange(256) + shifts).clip(0, 255).astype(np.uint8)
