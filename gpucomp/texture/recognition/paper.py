"""Section 4.2: the four features that the paper's network reads, and equation 5."""

import numpy as np

from gpucomp.backends import Array
from gpucomp.texture.recognition.matches import RANGE

#: Orientation is a vector, so the four features are five numbers.
PLANES = 5


def block_features(xp: Array, luma: Array) -> Array:
    """Each range's gradient orientation, histogram richness, fractal dimension and deviation.

    The orientation is the structure tensor's, as a doubled angle whose length is its coherence.
    Richness is the share of different grey levels. The dimension is by differential box counting.
    """
    rows, columns = luma.shape[0] // RANGE, luma.shape[1] // RANGE
    blocks = luma.reshape(rows, RANGE, columns, RANGE).transpose(1, 3, 0, 2)
    blocks = xp.ascontiguousarray(xp.rint(blocks))

    def total(values: Array) -> Array:  # Of whole numbers under 2²⁴, so exact in any order.
        return values.sum(axis=(0, 1), dtype=np.float32)

    dx, dy = blocks[1:-1, 2:] - blocks[1:-1, :-2], blocks[2:, 1:-1] - blocks[:-2, 1:-1]
    xx, yy, xy = total(dx * dx), total(dy * dy), total(dx * dy)
    orientation = (xx - yy) / (xx + yy + 1), 2 * xy / (xx + yy + 1)

    ordered = xp.sort(blocks.reshape(RANGE**2, -1).T, axis=1)
    levels = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1, dtype=np.float32)

    def boxes(side: int) -> Array:  # Cubes of this side that cover the surface of grey levels.
        squares = blocks.reshape(RANGE // side, side, RANGE // side, side, rows, columns)
        return total(squares.max(axis=(1, 3)) - squares.min(axis=(1, 3)) + side) / side

    dimension = xp.log2(boxes(2) / boxes(RANGE)) / 2
    centred = blocks - blocks[0, 0]
    variance = total(centred * centred) / RANGE**2 - (total(centred) / RANGE**2) ** 2
    deviation = xp.log1p(xp.sqrt(xp.maximum(variance, 0)))
    return xp.stack([*orientation, levels.reshape(rows, columns) / RANGE**2, dimension, deviation])


def final_distances(xp: Array, distances: Array, richness: Array) -> Array:
    """Equation 5, for distances from 0 to 1. The classes' richness is scaled to sum to 1."""
    return distances + (1 - richness / xp.maximum(sum(richness), 1))
