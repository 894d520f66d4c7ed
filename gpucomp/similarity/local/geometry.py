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
VERIFIED = 9.0
#: A picture's corners, clockwise from the top left.
CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
_EXACT = 5e-4  # An error of a fifth of a pixel leaves no room for perspective.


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

    def homography(self) -> np.ndarray:
        """The transform with perspective, where there are inliers enough to show any."""
        import cv2

        ours, theirs = self.points[:, 0], self.points[:, 1]
        plain = np.square(mapped(self.transform, ours) - theirs).sum()
        if len(ours) < 12 or plain < len(ours) * _EXACT**2:
            return self.transform
        found = cv2.findHomography(ours, theirs)[0]
        if found is None or not is_proper(found):
            return self.transform
        bent = np.square(mapped(found, ours) - theirs).sum()
        return found if bent < 0.6 * plain else self.transform


class Fits:
    """The best affine map from a query, or from its mirror image, onto each of some others.

    Making one matches the codes, on the backend. `solve` does the rest, on any thread of the CPU.
    """

    def __init__(self, backend: Backend, query: Features, others: Sequence[Features]) -> None:
        self.query, self.others = query, others
        self.supports = np.zeros(len(others))
        self._starts = np.cumsum([0, *map(len, others)])
        self._keys = None
        if len(query) and self._starts[-1]:
            self._codes = np.concatenate([other.codes for other in others])
            self._keys = backend.use(Codes).match(self._codes, query.codes)

    def solve(self) -> Fits:
        from gpucomp.backends.local import consensus

        if self._keys is not None:
            views = np.array([self.query.points] * 2)
            views[1, :, 0], views[1, :, 3] = -views[0, :, 0], math.pi - views[0, :, 3]
            points = np.concatenate([other.points for other in self.others])
            self._maps, supports, self._counts, self._inliers = consensus.fit(
                views, self.query.codes, points, self._codes, self._starts, self._keys
            )
            # A symmetrical picture fits both ways, and is not to be called mirrored by chance.
            self._views = (supports[:, 1] > 1.1 * supports[:, 0]).astype(int)
            self.supports = supports[np.arange(len(supports)), self._views]
        return self

    def transform(self, at: int) -> np.ndarray:
        """The `Fit.transform` to one of the others, whose support must be over 0."""
        (width, height), view = self.query.size, self._views[at]
        transform = np.eye(3)
        transform[:2] = self._maps[at, view].reshape(2, 3) / np.reshape(
            self.others[at].size, (2, 1)
        )
        transform[:2] *= (-width if view else width, height, 1)
        return transform

    def __getitem__(self, at: int) -> Fit:
        query, other, view = self.query, self.others[at], self._views[at]
        ours, theirs = self._inliers[view, self._starts[at] :][: self._counts[at, view]].T
        places = query.points[ours, :2] / query.size, other.points[theirs, :2] / other.size
        return Fit(self.transform(at), float(self.supports[at]), np.stack(places, axis=1))


def fit(query: Features, other: Features) -> Fit | None:
    """How one picture maps onto another, if three features or more agree on it."""
    fits = Fits(Backend(), query, [other]).solve()
    return fits[0] if fits.supports[0] else None


def overlap(transform: np.ndarray) -> np.ndarray:
    """The corners of the part of the second picture that the first covers. There may be none."""
    import cv2

    # It misses corners that lie exactly on an edge.
    outline = (mapped(transform, CORNERS) * (1 + 2e-5) - 1e-5).astype(np.float32)
    size, corners = cv2.intersectConvexConvex(outline * 1000, CORNERS.astype(np.float32) * 1000)
    return corners.reshape(-1, 2) / 1000 if size > 0 else np.empty((0, 2))


def boxes(transforms: np.ndarray) -> np.ndarray:
    """For (n, 3, 3) transforms, each outline's left, top, right and bottom, within the frame."""
    lifted = transforms[:, :, :2] @ CORNERS.T + transforms[:, :, 2:]
    corners = lifted[:, :2] / lifted[:, 2:]
    return np.hstack([corners.min(axis=2), corners.max(axis=2)]).clip(0, 1)


def area(corners: np.ndarray) -> float:
    points = corners.tolist()
    edges = zip(points, points[1:] + points[:1], strict=True)
    return abs(sum(x * next_y - y * next_x for (x, y), (next_x, next_y) in edges)) / 2


def mapped(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where a 3 × 3 `transform` puts (n, 2) `points`."""
    lifted = points @ transform[:, :2].T + transform[:, 2]
    return lifted[:, :2] / lifted[:, 2:]


def is_proper(transform: np.ndarray) -> bool:
    """Whether neither picture has a corner near the horizon of the other."""
    if not abs(np.linalg.det(transform)) > 1e-9:
        return False
    depths = np.array([CORNERS @ t[2, :2] + t[2, 2] for t in (transform, np.linalg.inv(transform))])
    return bool((depths / depths.mean(axis=1, keepdims=True)).min() > 0.2)
