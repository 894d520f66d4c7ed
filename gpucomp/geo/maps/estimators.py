"""Stratified estimates of area and accuracy from a sample of a map.

The equations are those of Olofsson, Foody, Herold, Stehman, Woodcock and Wulder, "Good practices
for estimating area and assessing accuracy of land change" (2014).
"""

from typing import NamedTuple

import numpy as np

_Z = 1.96  # Standard errors in a margin of 95%.
_WORST_VARIANCE = 0.25  # Of a proportion.


class Interval(NamedTuple):
    """An estimate and its 95% margin. Either is NaN where the sample says nothing."""

    value: np.ndarray
    margin: np.ndarray


class StratifiedEstimates(NamedTuple):
    """Each class's share of the map's area, and the accuracies. All are from 0 to 1."""

    shares: Interval
    users: Interval
    producers: Interval
    overall: Interval


def stratified(counts: np.ndarray, areas: np.ndarray) -> StratifiedEstimates:
    """From the points of each mapped class (row) and true class (column), and the mapped `areas`.

    A stratum with fewer than two points has no variance of its own, and is given the greatest that
    there can be. One with none is taken to be as it is mapped.

    >>> stratified(np.array([[8, 2], [1, 9]]), np.array([75.0, 25.0])).shares.value
    array([0.625, 0.375])
    """
    weights, points = (areas / areas.sum())[:, None], counts.sum(axis=1, keepdims=True)
    rates = np.where(points > 0, counts / points.clip(1), np.eye(len(areas)))
    variances = np.where(points > 1, rates * (1 - rates) / (points - 1).clip(1), _WORST_VARIANCE)
    cells, cell_variances = weights * rates, weights**2 * variances  # Equation 4.
    shares, share_variances = cells.sum(axis=0), cell_variances.sum(axis=0)  # 9 and 10.
    right, right_variances = cells.diagonal(), cell_variances.diagonal()
    with np.errstate(divide="ignore", invalid="ignore"):
        producers = np.where(counts.any(axis=0), right / shares, np.nan)  # 3, and then 7.
        missed_variances = (share_variances - right_variances).clip(0)
        spread = (1 - producers) ** 2 * right_variances + producers**2 * missed_variances
        producer_variances = spread / shares**2
    sampled = np.where(points[:, 0] > 0, 1, np.nan)
    return StratifiedEstimates(
        _interval(shares, share_variances),
        _interval(sampled * rates.diagonal(), sampled * variances.diagonal()),  # 2 and 6.
        _interval(producers, producer_variances),
        _interval(right.sum(), right_variances.sum()),  # 1 and 5.
    )


def _interval(value: np.ndarray, variance: np.ndarray) -> Interval:
    return Interval(value, _Z * np.sqrt(variance))
