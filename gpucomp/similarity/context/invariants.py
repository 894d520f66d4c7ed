"""Statistics of a picture's texture that turning, mirroring and relighting hardly change.

The signature sees each pixel's nearest neighbours, in fixed directions and at fixed contrasts.
These look at rings of neighbours at four radii, and keep nothing that tells where a ring starts.
They cost several times as much as a signature, so only the classifier of a small gallery uses them.

A saved classifier holds these values. Whatever changes one needs a new version of that format.
"""

from __future__ import annotations

import math

import numpy as np

#: For each ring: the offset of its neighbours along an axis and along a diagonal, and its blur.
RINGS = ((1, 1, 0.0), (3, 2, 0.8), (6, 4, 1.6), (11, 8, 3.0))

_MOST_SAMPLES = 8192
_FAINT = 0.02  # In grey levels. It keeps the logarithms of a blank picture finite.

# Three tables: the rings' patterns, the moments of their responses, and how those are correlated.
_WIDTHS = (800, 49, 190)
_SHARES = (0.46, 0.27, 0.27)  # Of a gallery's spread.
_LEAST_SPREAD = 0.02
_PAIRS = np.triu_indices(20, 1)
# Values are stored as uint16, like a signature's, from −_REACH to _REACH.
_REACH = 16
_STEPS = 2**15 / _REACH

WIDTH = sum(_WIDTHS)


def describe(pixels: np.ndarray) -> np.ndarray:
    """The three tables of a uint8 image, grey or RGB, as one uint16 row."""
    import cv2

    from gpucomp.backends import rings

    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = grey.astype(np.float32)
    step = math.ceil(math.sqrt(grey.size / _MOST_SAMPLES))
    count = grey[::step, ::step].size
    by_ring, measured = np.empty((len(RINGS), rings.RESPONSES, count), np.float32), []
    for number, (radius, diagonal, sigma) in enumerate(RINGS):
        blurred = cv2.GaussianBlur(grey, (0, 0), sigma) if sigma else grey
        padded = cv2.copyMakeBorder(blurred, radius, radius, radius, radius, cv2.BORDER_REFLECT)
        measured.append(rings.measure(padded, radius, diagonal, step, by_ring[number]))
    patterns, products = (np.concatenate(part) / count for part in zip(*measured, strict=True))
    roots = by_ring.reshape(-1, count)
    means = roots.mean(axis=1)
    tables = np.sqrt(patterns), _moments(roots, means), _alignments(products)
    values = np.concatenate([*tables, _correlations(roots - means[:, None])])
    return np.rint((values + _REACH) * _STEPS).clip(0, 65535).astype(np.uint16)


def scales(rows: np.ndarray) -> np.ndarray:
    """A factor for each column, at which the mean squared distance between `rows` is about 1."""
    spreads = 2 * np.add.reduceat((rows / _STEPS).var(axis=0), np.cumsum((0, *_WIDTHS[:-1])))
    weights = np.array(_SHARES) / spreads.clip(_LEAST_SPREAD)
    return np.repeat(np.sqrt(weights) / _STEPS, _WIDTHS).astype(np.float32)


def _moments(roots: np.ndarray, means: np.ndarray) -> np.ndarray:
    """In logarithms: each response's size beside the others, how sparse it is, and the contrast."""
    sizes = roots * roots
    typical = np.log(means**2 + _FAINT)
    root_mean_square = np.log(
        np.sqrt(np.einsum("ij,ij->i", sizes, sizes) / sizes.shape[1]) + _FAINT
    )
    contrast = typical.mean(keepdims=True)
    return np.concatenate([2 * (typical - contrast), 2 * (root_mean_square - typical), contrast])


def _alignments(products: np.ndarray) -> np.ndarray:
    """1 if all of a ring's edges, or its lines, run one way, and 0 if they run every way."""
    along, across, both = products.T
    return np.hypot(along - across, 2 * both) / (along + across + _FAINT**2)


def _correlations(centred: np.ndarray) -> np.ndarray:
    """Which responses come together, within a ring and between rings."""
    covariance = centred @ centred.T / centred.shape[1]
    deviations = np.sqrt(covariance.diagonal() + _FAINT**2)
    return (covariance / deviations / deviations[:, None])[_PAIRS]
