"""Luminances as a Haar pyramid: a block's mean, and how its quarters differ from it."""

import numpy as np


def halve(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of each 2 × 2, and its three details: across, down and diagonal."""
    a, b, c, d = means[::2, ::2], means[::2, 1::2], means[1::2, ::2], means[1::2, 1::2]
    return (a + b + c + d) / 4, np.stack([b + d - a - c, c + d - a - b, a + d - b - c]) / 4


def double(means: np.ndarray, details: np.ndarray) -> np.ndarray:
    """The inverse of `halve`."""
    across, down, diagonal = details
    finer = np.empty((2 * means.shape[0], 2 * means.shape[1]), np.float32)
    for y, sign in enumerate((-1, 1)):
        row, half_step = means + sign * down, across + sign * diagonal
        finer[y::2, ::2], finer[y::2, 1::2] = row - half_step, row + half_step
    return finer


def _slope(means: np.ndarray) -> np.ndarray:
    """The detail that the rows above and below suggest, limited so that an edge does not ring."""
    steps = means[1:] - means[:-1]
    limit = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) / 2
    slope = np.zeros_like(means)
    slope[1:-1] = np.maximum(np.minimum((steps[:-1] + steps[1:]) / 8, limit), -limit)
    return slope


def predicted(means: np.ndarray) -> np.ndarray:
    """The details of a smooth image with these means."""
    across = _slope(means.T).T
    return np.stack([across, _slope(means), _slope(across)])


def block_sums(values: np.ndarray, side: int) -> np.ndarray:
    """The sum of each block of the grid. `side` is a power of two."""
    while side > 1:
        rows = values[::2] + values[1::2]
        values, side = rows[:, ::2] + rows[:, 1::2], side // 2
    return values


def upsampled(grid: np.ndarray) -> np.ndarray:
    """Each cell of the last two axes, repeated for its four children."""
    return grid.repeat(2, axis=-1).repeat(2, axis=-2)
