"""Statistics of a picture's texture that turning, mirroring and relighting hardly change.

The signature sees each pixel's nearest neighbours, in fixed directions and at fixed contrasts.
These look at rings of neighbours at four radii, and keep nothing that tells where a ring starts.
They cost several times as much as a signature, so only the classifier of a small gallery uses them.

A saved classifier holds these values. Whatever changes one needs a new version of that format.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

_AROUND = np.array([(0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1)])
_WIDE = _AROUND * np.tile([[3], [2]], (4, 1))
#: For each ring: the level of the pyramid that it lies in, the blur that this level is given first,
#: and its neighbours' offsets. In the picture's own pixels, the radii are 1, 3, 6 and 12.
RINGS = ((0, 0.0, _AROUND), (0, 0.8, _WIDE), (1, 0.7, _WIDE), (2, 0.7, _WIDE))

_MOST_SAMPLES = 8192
_EPSILON = 0.02  # In grey levels. It keeps the logarithms of a blank picture finite.

# Three tables: the rings' patterns, the moments of their responses, and how those are correlated.
_WIDTHS = (800, 49, 190)
_SHARES = (0.46, 0.27, 0.27)  # Of a gallery's spread.
_LEAST_SPREAD = 0.02
_PAIRS = np.triu_indices(20, 1)
# Values are stored as uint16, like a signature's, from −_REACH to _REACH.
_REACH = 16
_STEPS = 2**15 / _REACH

WIDTH = sum(_WIDTHS)


def describe(images: Sequence[np.ndarray]) -> np.ndarray:
    """The three tables of each uint8 image, grey or RGB, as a uint16 row."""
    patterns, products, moments, covariances = map(
        np.array, zip(*map(_measured, images), strict=True)
    )
    tables = np.sqrt(patterns), _moments(moments), _alignments(products), _correlations(covariances)
    return np.rint((np.hstack(tables) + _REACH) * _STEPS).clip(0, 65535).astype(np.uint16)


def _measured(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The means, over a grid of pixels, of what `rings.measure` finds. The rings lie end to end."""
    import cv2

    from gpucomp.backends import rings

    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    image: np.ndarray = grey.astype(np.float32)
    level, step = 0, math.ceil(math.sqrt(grey.size / _MOST_SAMPLES))
    rows, columns = (np.arange(0, side, step) for side in grey.shape)
    count = len(rows) * len(columns)
    roots = np.empty((len(RINGS), rings.RESPONSES, count), np.float32)
    patterns = np.zeros((len(RINGS), rings.PATTERNS), np.int32)
    products, moments = np.empty((len(RINGS), 2, 3)), np.empty((len(RINGS), rings.RESPONSES, 2))
    for at, (own_level, blur, ring) in enumerate(RINGS):
        if own_level > level:
            image, level = np.ascontiguousarray(image[::2, ::2]), own_level
        if blur:
            image = cv2.GaussianBlur(image, (5, 5), blur)
        outputs = roots[at], patterns[at], products[at], moments[at]
        rings.measure(image, ring, rows >> level, columns >> level, *outputs)
    flat = roots.reshape(-1, count)
    sums = patterns.ravel(), products.reshape(-1, 3), moments.reshape(-1, 2), flat @ flat.T
    return tuple(values / count for values in sums)


def scales(rows: np.ndarray) -> np.ndarray:
    """A factor for each column, at which the mean squared distance between `rows` is about 1."""
    spreads = 2 * np.add.reduceat((rows / _STEPS).var(axis=0), np.cumsum((0, *_WIDTHS[:-1])))
    weights = np.array(_SHARES) / spreads.clip(_LEAST_SPREAD)
    return np.repeat(np.sqrt(weights) / _STEPS, _WIDTHS).astype(np.float32)


def _moments(moments: np.ndarray) -> np.ndarray:
    """In logarithms: each response's size beside the others, how sparse it is, and the contrast."""
    typical = np.log(moments[..., 0] ** 2 + _EPSILON)
    root_mean_square = np.log(np.sqrt(moments[..., 1]) + _EPSILON)
    contrast = typical.mean(axis=1, keepdims=True)
    return np.hstack([2 * (typical - contrast), 2 * (root_mean_square - typical), contrast])


def _alignments(products: np.ndarray) -> np.ndarray:
    """1 if all of a ring's edges, or its lines, run one way, and 0 if they run every way."""
    along, across, both = np.moveaxis(products, -1, 0)
    return np.hypot(along - across, 2 * both) / (along + across + _EPSILON**2)


def _correlations(covariances: np.ndarray) -> np.ndarray:
    """Which responses come together, within a ring and between rings."""
    deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2) + _EPSILON**2)
    first, second = _PAIRS
    return covariances[:, first, second] / (deviations[:, first] * deviations[:, second])
