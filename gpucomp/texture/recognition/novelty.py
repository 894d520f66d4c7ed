"""Novelty detection: how far ground lies from the nearest codeword of the learnt imagery.

The network's own confidence cannot tell, as it is often highest on ground that it has never seen.
Descriptors and codewords are small whole numbers, so that their products are exact in any order,
and the result does not depend on the tile.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpucomp.backends import Array
from gpucomp.backends.texture import luma_weights
from gpucomp.texture.recognition.features import LEVELS, colour_planes

#: A descriptor stands for this many cells down and across.
SPAN = 2 ** (LEVELS - 1)

# The differences, in logarithms, that count alike. They are fixed, and not whitened, since in
# imagery that varies little any other day's light would then look unknown.
_BRIGHTNESS, _COLOUR, _SPREAD, _GRADIENT = 0.15, 0.04, 2.0, 0.6
_STEPS = 8  # In each of those.
# Standard deviations of another flight's exposure, each band's own gain, and its sharpness.
_EXPOSURE, _CAST, _SHARPNESS = 0.1, 0.0425, 0.15
_CODEWORDS, _ROUNDS = 128, 8
# Ground is unknown beyond this multiple of the distance within which this share of what was learnt
# lies, but never within so many of those differences. All were chosen on the manual's two surveys.
_MARGIN, _QUANTILE, _LEAST_RADIUS = 1.05, 0.99, 3.5
_HALO, _MOST_NOVEL = 2, 2.0  # In descriptors, and in radii.
_CHUNK = 4096


def descriptors(xp: Array, coarsest: Array, bands: int) -> Array:
    """From the features' last level: colour, the spread of brightness, and three gradients."""
    colours = colour_planes(bands)
    gradients = coarsest[2 * colours + 3 : 2 * colours + 7 * LEVELS : 7]
    return xp.concatenate([coarsest[: colours + 1], gradients])


def width(bands: int) -> int:
    return colour_planes(bands) + 1 + LEVELS


def _steps(bands: int) -> np.ndarray:
    ratios = [_COLOUR * max(1, bands / 3) ** 0.5] * (colour_planes(bands) - 1)
    return _STEPS / np.array([_BRIGHTNESS, *ratios, _SPREAD, *[_GRADIENT] * LEVELS], np.float32)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The k-means codewords of the learnt imagery, in all the light that it might be seen in.

    Attributes:
        centre, steps: A descriptor is quantised as `(descriptor - centre) * steps`, rounded.
        radius: Ground that is further than this from every codeword is unknown.
    """

    centre: np.ndarray
    steps: np.ndarray
    codewords: np.ndarray
    radius: float = 1.0

    @classmethod
    def fit(
        cls, plain: np.ndarray, classes: np.ndarray, bands: int, rng: np.random.Generator
    ) -> Codebook:
        """From `descriptors`, a row to each, and their class numbers or 0."""
        rows = _jittered(plain, bands, rng)
        book = cls(rows.mean(axis=0), _steps(bands), rows[:0])
        points = book._quantised(np, rows)
        words = points[rng.choice(len(points), min(_CODEWORDS, 1 + len(points) // 8), False)]
        for _ in range(_ROUNDS):
            nearest = _excess(points, words).argmin(axis=0)
            sums, counts = np.zeros(words.shape), np.bincount(nearest, minlength=len(words))
            np.add.at(sums, nearest, points)
            words = np.rint(sums[counts > 0] / counts[counts > 0, None]).astype(np.float32)
        book = replace(book, codewords=words)
        reach = float(np.quantile(book.novelty(np, rows), _QUANTILE))
        # Nor may a class that varies far more than the rest, as water does, lose more than that.
        distances, numbers = book.novelty(np, plain), np.unique(classes[classes > 0])
        reaches = [float(np.quantile(distances[classes == k], _QUANTILE)) for k in numbers]
        return replace(book, radius=max(_MARGIN * max([reach, *reaches]), _LEAST_RADIUS * _STEPS))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.centre, self.steps, self.codewords

    def _quantised(self, xp: Array, rows: Array) -> Array:
        most = int((2**24 / len(self.centre)) ** 0.5)
        return xp.clip(xp.rint((rows - self.centre) * self.steps), -most, most)

    def novelty(self, xp: Array, rows: Array) -> Array:
        """For rows of `descriptors`, the distance to the nearest codeword, in radii."""
        points = self._quantised(xp, rows)
        parts = (points[at : at + _CHUNK] for at in range(0, len(points), _CHUNK))
        least = xp.concatenate([_excess(part, self.codewords).min(axis=0) for part in parts])
        return xp.sqrt(xp.maximum(2 * least + (points * points).sum(axis=1), 0)) / self.radius


def without_halos(xp: Array, plane: Array) -> Array:
    """Of (1, height, width) novelty. A vivid lake shows in the descriptors of the land around it.

    So a place counts as known where it is under half as novel as some other nearby, and no place
    counts for so much that a mean would carry it far.
    """
    most = plane
    for _ in range(2):
        padded, size = xp.pad(most, ((0, 0), (_HALO, _HALO), (0, 0))), most.shape[1]
        shifted = [padded[:, at : at + size] for at in range(2 * _HALO + 1)]
        most = xp.stack(shifted).max(axis=0).swapaxes(1, 2)
    return xp.minimum(plane, xp.where(2 * plane < most, np.float32(0.5), np.float32(_MOST_NOVEL)))


def _excess(points: Array, words: Array) -> Array:
    """(words, points): half of what the squared distance exceeds the point's own square by."""
    products = words @ points.T
    products *= -1
    products += (words * words).sum(axis=1)[:, None] / 2
    return products


def _jittered(rows: np.ndarray, bands: int, rng: np.random.Generator) -> np.ndarray:
    """The descriptors are logarithms, so another light only shifts them."""
    rows, exposures = rows.copy(), rng.normal(0, _EXPOSURE, (len(rows), 1))
    rows[:, :1] += exposures
    rows[:, -LEVELS:] += exposures + rng.normal(0, _SHARPNESS, exposures.shape)
    if bands > 1:
        casts = rng.normal(0, _CAST, (len(rows), bands))
        rows[:, 1 : 1 + bands] += casts - casts[:, :3] @ luma_weights(bands)[:, None]
    return rows
