"""The code of one tile, a partitioned iterated function system, and its attractor."""

from typing import NamedTuple

import numpy as np

from gpucomp.backends.fractal import MAX_CONTRAST, isometries
from gpucomp.fractal.codec import pyramid

#: The sides of the quadtree's nodes. The children of the last are pixels.
SIDES = (32, 16, 8, 4, 2)
#: Contrasts are the multiples of this, up to `CONTRAST_LEVELS` of them either way.
CONTRAST_LEVELS = 8
CONTRAST_STEP = MAX_CONTRAST / CONTRAST_LEVELS
#: Domains lie on their range's own grid, so a range's means at one scale depend only on means at
#: twice that scale. Each iteration settles one more scale, and the attractor is reached exactly.
ITERATIONS = 4

#: A node is a range of zero contrast, is split in four, or is a range that a domain is mapped to.
ABSENT, SMOOTH, SPLIT, MAPPED = -1, 0, 1, 2


class Level(NamedTuple):
    """The nodes of one side.

    Attributes:
        modes: (rows, columns), with `ABSENT` wherever the parent was not split.
        details: (3, rows, columns): how a split node's quarters differ from their prediction.
        maps: For each mapped node in row-major order, its contrast in steps, its isometry, and its
            domain's row and column on this level's grid: (nodes, 4).
    """

    modes: np.ndarray
    details: np.ndarray
    maps: np.ndarray


class Quadtree(NamedTuple):
    """A tile. Luminances count in `step / side`, so that a step is the same error at any side."""

    step: float
    roots: np.ndarray
    levels: list[Level]


def root_means(roots: np.ndarray, step: float) -> np.ndarray:
    return roots.astype(np.float32) * (step / SIDES[0])


def refined(means: np.ndarray, details: np.ndarray, step: float, side: int) -> np.ndarray:
    """The means of the children of the nodes of `side`."""
    corrections = details.astype(np.float32) * (step / side)
    return pyramid.double(means, pyramid.predicted(means) + corrections)


class _Maps(NamedTuple):
    """Equation 2 for all the mapped ranges of one side, with a row for each."""

    sources: np.ndarray  # Indices into the image once reduced.
    targets: np.ndarray
    contrasts: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, level: Level, means: np.ndarray, side: int) -> "_Maps":
        rows, columns = np.nonzero(level.modes == MAPPED)
        contrast, isometry, top, left = level.maps.T
        width, (y, x) = side * means.shape[1], np.divmod(np.arange(side * side), side)
        corners = (top * (width // 2) + left) * (side // 2)
        return cls(
            corners[:, None] + (y * (width // 2) + x)[isometries(side)][isometry],
            ((rows * width + columns) * side)[:, None] + (y * width + x),
            (contrast * CONTRAST_STEP).astype(np.float32)[:, None],
            means[rows, columns, None],
        )


def attractor(tree: Quadtree, iterations: int = ITERATIONS) -> np.ndarray:
    """The tile after `iterations` of its maps, from a smooth image with the right means."""
    image, system = root_means(tree.roots, tree.step), []
    for side, level in zip(SIDES, tree.levels, strict=True):
        if len(level.maps):
            system.append(_Maps.of(level, image, side))
        image = refined(image, level.details, tree.step, side)
    for _ in range(iterations if system else 0):
        reduced = pyramid.block_sums(image, 2).ravel() / 4
        for maps in system:
            domains = reduced[maps.sources]
            domains -= domains.mean(axis=1, keepdims=True)
            image.ravel()[maps.targets] = maps.contrasts * domains + maps.means
    return image


def deblocked(image: np.ndarray, tree: Quadtree) -> np.ndarray:
    """Soften the borders of the ranges, by no more than quantising could have put there."""
    sides = np.zeros(tree.roots.shape, np.int8)
    for side, level in zip(SIDES, tree.levels, strict=True):
        sides = pyramid.upsampled(np.where(level.modes == ABSENT, sides, side))
    limit = 0.15 * tree.step
    for _ in range(2):
        # Borders come between pairs of rows, and only at multiples of the side of the node below.
        above, below = image[1:-1:2], image[2::2]
        rows = np.arange(2, len(image), 2)[:, None]
        is_border = (rows & (sides[2::2] - 1) == 0) & (np.maximum(sides[1:-1:2], sides[2::2]) > 2)
        kink = (3 * (below - above) - (image[3::2] - image[:-2:2])) / 8
        shift = np.clip(kink, -limit, limit) * is_border
        above += shift
        below -= shift
        image, sides = image.T, sides.T
    return image
