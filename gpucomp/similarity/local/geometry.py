"""Geometric verification: whether two pictures' features agree on how one maps onto the other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local import Fitting
from gpucomp.backends.local.fitting import AffineFits
from gpucomp.backends.local.layout import FeatureBatch
from gpucomp.similarity.local import features
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.regions import Inliers

#: Values from `features.describe`, by position.
Values: TypeAlias = Sequence[bytes] | Mapping[int, bytes]

#: The support from which two pictures match. Unrelated photographs reach it only by sharing a part.
MIN_SUPPORT = 9.0
#: The coverage from which a match is whole. Of DVD covers that share a banner or a logo, nearly all
#: have less. Nearly all photographs of a cover, and covers pasted into photographs, have more.
MIN_COVERAGE = 0.27
#: A picture's corners, clockwise from the top left.
CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])

# Perspective is fitted to a sample of at least 12 inliers, unless they lie within a fifth of a
# pixel of the affine map. It is kept if it leaves under 0.6 of their squared error.
_SAMPLE, _MIN_SAMPLE, _EXACT, _PERSPECTIVE_GAIN = 64, 12, 5e-4, 0.6


class Fits(NamedTuple):
    """How the first picture of each of some pairs maps onto the second. Any leading shape will do.

    Places are in coordinates that run from 0 to 1 across each picture.

    Attributes:
        supports: The number of inliers, each weighted by how well its codes match. It is 0 where
            no three features agree, and the other fields then mean nothing.
        inliers: Their plain number.
        transforms: (…, 3, 3), with perspective where the inliers show any.
        regions: (…, 2, 4): the left, top, right and bottom of the inliers, in each picture.
        coverage: The share of a picture's detail over which the inliers are spread, for the picture
            in which that is more. It is 0 unless the pair is `matched`.
        centrality: (…, 2): how near the inliers are to each picture's middle, from 0 to 1.
    """

    supports: np.ndarray
    inliers: np.ndarray
    transforms: np.ndarray
    regions: np.ndarray
    coverage: np.ndarray
    centrality: np.ndarray

    @classmethod
    def none(cls, count: int) -> Fits:
        """Of `count` pairs that have no fit."""
        supports, coverage = np.zeros((2, count), np.float32)
        transforms = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))
        regions, centrality = (np.zeros((count, *shape), np.float32) for shape in ((2, 4), (2,)))
        return cls(supports, np.zeros(count, np.int32), transforms, regions, coverage, centrality)

    @property
    def matched(self) -> np.ndarray:
        return self.supports >= MIN_SUPPORT

    @property
    def verified(self) -> np.ndarray:
        """Whether a pair matches over much of one picture at least."""
        return self.matched & (self.coverage >= MIN_COVERAGE)

    @property
    def partial(self) -> np.ndarray:
        """Whether a pair matches only in a small part of both, such as a logo or a banner."""
        return self.matched & (self.coverage < MIN_COVERAGE)

    def at(self, rows: Any) -> Fits:
        return Fits(*(field[rows] for field in self))

    def put(self, rows: np.ndarray, others: Fits) -> None:
        for field, values in zip(self, others, strict=True):
            field[rows] = values

    def inverse(self) -> Fits:
        """The same pairs the other way round."""
        return self._replace(
            transforms=np.linalg.inv(self.transforms),
            regions=self.regions[..., ::-1, :],
            centrality=self.centrality[..., ::-1],
        )


def fit_pairs(backend: Backend, firsts: Values, seconds: Values, pairs: np.ndarray) -> Fits:
    """Fit (n, 2) `pairs` of a position among the `firsts` and one among the `seconds`."""
    if not len(pairs):
        return Fits.none(0)
    batch, pairs = paired(firsts, seconds, pairs)
    return _in_unit_squares(backend.use(Fitting).fit(batch, pairs), batch, pairs)


def paired(
    firsts: Values, seconds: Values, pairs: np.ndarray, part: Callable[[bytes], bytes] = bytes
) -> tuple[FeatureBatch, np.ndarray]:
    """That `part` of the features of each picture in some pairs, and the pairs among these."""
    (ours, left), (theirs, right) = (np.unique(side, return_inverse=True) for side in pairs.T)
    values = [firsts[at] for at in ours.tolist()] + [seconds[at] for at in theirs.tolist()]
    return features.batch_of(list(map(part, values))), np.column_stack([left, len(ours) + right])


def fit(first: Features, second: Features) -> Fits | None:
    """How one picture maps onto another, if three features or more agree on it."""
    found = fit_pairs(Backend(), [first.value], [second.value], np.zeros((1, 2), int)).at(0)
    return found if found.supports else None


def _in_unit_squares(affine: AffineFits, batch: FeatureBatch, pairs: np.ndarray) -> Fits:
    fits, having = Fits.none(len(pairs)), np.flatnonzero(affine.counts)
    if not len(having):
        return fits
    (maps, supports, counts), pairs = (field[having] for field in affine[:3]), pairs[having]
    sizes = batch.sizes[pairs].astype(np.float32)
    frames, zooms = sizes.repeat(counts, axis=0), np.sqrt(abs(np.linalg.det(maps[:, :, :2])))
    places, scales, weights = np.split(affine.inliers, [4, 5], axis=1)
    scales = np.hstack([scales / zooms.repeat(counts)[:, None], scales])[..., None]
    inliers = Inliers(places.reshape(-1, 2, 2) / frames, scales / frames, weights[:, 0], counts)

    transforms = fits.transforms[having].astype(np.float64)
    transforms[:, :2] = maps / sizes[:, 1, :, None]
    transforms[:, :2, :2] *= sizes[:, 0, None]
    many = np.flatnonzero(counts >= _MIN_SAMPLE)
    sample = inliers.starts[many, None] + np.arange(_SAMPLE) * counts[many, None] // _SAMPLE
    transforms[many] = _with_perspective(transforms[many], inliers.places[sample])

    coverage = inliers.coverage(batch, pairs, matched := supports >= MIN_SUPPORT)
    overlaps = np.stack([boxes(np.linalg.inv(transforms)), boxes(transforms)], axis=1)
    regions = inliers.boxes(matched & (coverage < MIN_COVERAGE))
    regions = regions.clip(overlaps[..., [0, 1, 0, 1]], overlaps[..., [2, 3, 2, 3]])
    fits.put(having, Fits(supports, counts, transforms, regions, coverage, inliers.centrality()))
    return fits


def _with_perspective(affine: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Homographies by the direct linear transform of (n, sample, 2, 2) places, where they help."""
    if not len(affine):
        return affine
    ours, theirs = places[:, :, 0].astype(np.float64), places[:, :, 1].astype(np.float64)
    rows = np.zeros((*ours.shape, 8))
    rows[:, :, 0, :2] = rows[:, :, 1, 3:5] = ours
    rows[:, :, 0, 2] = rows[:, :, 1, 5] = 1
    rows[..., 6:] = -theirs[..., None] * ours[:, :, None]
    rows = rows.reshape(len(rows), -1, 8)
    normal = rows.mT @ rows + 1e-10 * np.eye(8)
    solved = np.linalg.solve(normal, rows.mT @ theirs.reshape(len(rows), -1, 1))[..., 0]
    bent = np.column_stack([solved, np.ones(len(rows))]).reshape(-1, 3, 3)
    with np.errstate(all="ignore"):
        before, after = (
            np.square(mapped(t, ours) - theirs).sum(axis=(1, 2)) for t in (affine, bent)
        )
    better = (before > _SAMPLE * _EXACT**2) & (after < _PERSPECTIVE_GAIN * before)
    better[better] = are_proper(bent[better])
    return np.where(better[:, None, None], bent, affine)


def outlines(fit: Fits) -> list[np.ndarray]:
    """The corners of one fit's region in each picture: where its two boxes both hold."""
    shapes = fit.regions[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float64)
    transform = fit.transforms.astype(np.float64)
    second = _intersection(mapped(transform, shapes[0]), shapes[1])
    return [mapped(np.linalg.inv(transform), second).clip(0, 1), second]


def overlap(transform: np.ndarray) -> np.ndarray:
    """The corners of the part of the second picture that the first covers. There may be none."""
    return _intersection(mapped(transform, CORNERS), CORNERS)


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    import cv2

    # It misses corners that lie exactly on an edge.
    first = first + 2e-5 * (first - second.mean(axis=0))
    first, second = ((1000 * shape).astype(np.float32) for shape in (first, second))
    size, corners = cv2.intersectConvexConvex(first, second)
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
    """Where a 3 × 3 `transform` puts (n, 2) `points`. Either may be a stack."""
    lifted = points @ transform[..., :2].mT + transform[..., None, :, 2]
    return lifted[..., :2] / lifted[..., 2:]


def are_proper(transforms: np.ndarray) -> np.ndarray:
    """For (n, 3, 3) transforms, whether neither picture has a corner near the other's horizon."""
    proper = abs(np.linalg.det(transforms)) > 1e-9
    ways = np.stack([transforms[proper], np.linalg.inv(transforms[proper])], axis=1)
    depths = ways[..., 2, :2] @ CORNERS.T + ways[..., 2, 2:]
    proper[proper] = (depths / depths.mean(axis=2, keepdims=True)).min(axis=(1, 2)) > 0.2
    return proper
