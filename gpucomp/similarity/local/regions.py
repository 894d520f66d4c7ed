"""Where the inliers of some pairs lie, and how much of each picture they vouch for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpucomp.backends.local.layout import FeatureBatch, ranges

_GRID = 12  # Cells along a side, for coverage. With 8, a DVD's banner fills too many.
_REACH = 3.0  # An inlier vouches for this many times its scale to each side: half of its patch.
_STRAY = 3.0  # Median absolute deviations, the usual bound for an outlier.
# Coverage is discounted where the support is under this share of the features among the inliers.
# DVD covers that share only their frames have 2%.
_MIN_INLIER_RATIO = 0.04
_FOCUS = 4.0  # An inlier's centrality falls to 1/e at the middle of an edge.


class Inliers(NamedTuple):
    """The inliers of one pair after another. No pair is without any.

    Attributes:
        places, scales: (n, 2, 2): x and y in each picture, as shares of its width and height.
        counts: How many each pair has.
    """

    places: np.ndarray
    scales: np.ndarray
    supports: np.ndarray
    counts: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def coverage(self, batch: FeatureBatch, pairs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The cells over which inliers are spread, as a share of the cells that have any detail.

        Their number is the inverse of the chance that two inliers share a cell (Simpson's index).
        So a few inliers that are spread evenly count as much as many, and strays add little.
        Inliers in a crowded cell, as in a line of text, weigh less. Pairs not `wanted` get 0.
        """
        coverage, own = np.zeros(len(pairs)), wanted.repeat(self.counts)
        crowds = _features_by_cell(batch, pairs[wanted])
        grids = np.arange(0, crowds.size, _GRID**2).reshape(-1, 2).repeat(self.counts[wanted], 0)
        cells = grids + _cells(self.places[own])
        weights = self.supports[own, None] / np.sqrt(np.maximum(crowds.ravel()[cells], 1))
        sums, squares = (
            np.bincount(cells.ravel(), w.ravel(), crowds.size).reshape(crowds.shape)
            for w in (weights, weights**2)
        )
        every = sums.sum(axis=2) ** 2 - squares.sum(axis=2)
        # Half a pair is added to those that share a cell, as a dozen inliers may miss by luck.
        counts = self.counts[wanted, None]
        spread = every / ((sums**2 - squares).sum(axis=2) + every / (counts * (counts - 1)))
        shares = np.minimum(spread / (crowds > 0).sum(axis=2), 1).max(axis=1)
        # Among many features, a few agree on a shared frame or layout alone.
        low, high = (
            extreme.reduceat(self.places, self.starts)[wanted, ..., None] * _GRID
            for extreme in (np.minimum, np.maximum)
        )
        spanned = (low < np.arange(_GRID) + 1) & (np.arange(_GRID) <= high)
        within = spanned[:, :, 1, :, None] & spanned[:, :, 0, None, :]
        among = (crowds * within.reshape(crowds.shape)).sum(axis=2).min(axis=1)
        supports = np.add.reduceat(self.supports, self.starts)[wanted]
        coverage[wanted] = shares * supports / np.maximum(supports, _MIN_INLIER_RATIO * among)
        return coverage

    def boxes(self, partial: np.ndarray) -> np.ndarray:
        """(pairs, 2, 4) left, top, right and bottom.

        The box of a `partial` match is that of its main cluster, as a shared banner often comes
        with strays along the edges of a shared frame.
        """
        reach, starts = _REACH * self.scales, self.starts
        for start, count in zip(starts[partial], self.counts[partial], strict=True):
            own = slice(start, start + count)
            away = abs(self.places[own] - _median(self.places[own]))
            strays = (away > _STRAY * _median(away) + 0.5 / _GRID).any(axis=(1, 2))
            reach[own][strays] = 0 if strays.all() else -np.inf
        low = np.minimum.reduceat(self.places - reach, starts)
        return np.concatenate([low, np.maximum.reduceat(self.places + reach, starts)], axis=2)

    def centrality(self) -> np.ndarray:
        central = np.exp(-_FOCUS * np.square(self.places - 0.5).sum(axis=2))
        return np.add.reduceat(central, self.starts) / self.counts[:, None]


def _median(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[len(values) // 2]


def _cells(places: np.ndarray) -> np.ndarray:
    column, row = np.moveaxis(np.minimum(places * _GRID, _GRID - 1).astype(np.int64), -1, 0)
    return row * _GRID + column


def _features_by_cell(batch: FeatureBatch, pairs: np.ndarray) -> np.ndarray:
    """(pairs, 2, cells): how many of each picture's blobs lie in each cell of a grid."""
    pictures, which = np.unique(pairs, return_inverse=True)
    counts = batch.counts[pictures] - 1
    places = batch.places[ranges(batch.starts[pictures] + 1, counts), :2] / np.float32(65535)
    cells = np.repeat(np.arange(len(pictures)) * _GRID**2, counts) + _cells(places)
    found = np.bincount(cells, minlength=len(pictures) * _GRID**2)
    return found.reshape(-1, _GRID**2)[which.reshape(-1, 2)]
