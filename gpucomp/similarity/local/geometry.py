"""Geometric verification: whether two pictures' features agree on how one maps onto the other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.codes import Codes
from gpucomp.similarity.local.features import Features

#: The support from which a match counts as verified.
VERIFIED = 4.0

# What an inlier adds to the support, by the Hamming distance of its codes.
_WORTH = np.clip((46 - np.arange(129)) / 26, 0, 1)
_MOST_STRETCH = 3.0


class Fit(NamedTuple):
    """How a query maps onto another picture.

    Attributes:
        transform: 3 × 3, between coordinates that run from 0 to 1 across each picture.
        support: The number of inliers, each weighted by how well its codes match.
        points: (inliers, 2, 2): each inlier's x and y in the query, and in the other picture.
    """

    transform: np.ndarray
    support: float
    points: np.ndarray

    @property
    def verified(self) -> bool:
        return self.support >= VERIFIED

    def inverse(self) -> Fit:
        return Fit(np.linalg.inv(self.transform), self.support, self.points[:, ::-1])


def fits(backend: Backend, query: Features, others: Sequence[Features]) -> list[Fit | None]:
    """The best affine map from `query`, or from its mirror image, onto each of `others`."""
    from gpucomp.backends import consensus

    if not len(query) or not sum(map(len, others)):
        return [None] * len(others)
    keys = backend.use(Codes).match(np.concatenate([other.codes for other in others]), query.codes)
    mirror_image = query.points.copy()
    mirror_image[:, 0], mirror_image[:, 3] = -query.points[:, 0], math.pi - query.points[:, 3]
    found: list[Fit | None] = []
    start = 0
    for other in others:
        best = None
        for mirrored, points in ((False, query.points), (True, mirror_image)):
            nearest = keys[int(mirrored), start : start + len(other)]
            row, inliers = consensus.fit(
                points, other.points, query.codes, other.codes, nearest, mirrored
            )
            if len(inliers) < 3 or not _is_plausible(*row.tolist()):
                continue
            support = float(_WORTH[inliers[:, 2]].sum())
            if best is None or support > best[0]:
                best = support, row, inliers, mirrored
        found.append(best and _fit(query, other, *best))
        start += len(other)
    return found


def _is_plausible(a: float, b: float, c: float, d: float, e: float, f: float) -> bool:
    """For stretches s and t, the sum of squares over the determinant is s / t + t / s."""
    return a * a + b * b + d * d + e * e < (a * e - b * d) * (_MOST_STRETCH + 1 / _MOST_STRETCH)


def _fit(
    query: Features, other: Features, support: float, row: np.ndarray, inliers: np.ndarray,
    mirrored: bool,
) -> Fit:  # fmt: skip
    transform = np.eye(3)
    transform[:2] = row.reshape(2, 3)
    transform[:2] *= (-query.size[0] if mirrored else query.size[0], query.size[1], 1)
    transform[0] /= other.size[0]
    transform[1] /= other.size[1]
    points = np.empty((len(inliers), 2, 2), np.float32)
    points[:, 0] = query.points[inliers[:, 0], :2] / query.size
    points[:, 1] = other.points[inliers[:, 1], :2] / other.size
    return Fit(transform, support, points)


def mapped(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where a 3 × 3 `transform` puts (n, 2) `points`."""
    lifted = points @ transform[:, :2].T + transform[:, 2]
    return lifted[:, :2] / lifted[:, 2:]
