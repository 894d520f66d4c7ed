"""The affine map that most matches between two pictures' features agree with.

Each match has a scale and an angle, so it proposes a whole similarity transform. The best proposals
are refined by least squares, and the winner by matching again near where it puts each feature
(Philbin and others 2007). Nothing is random. It is written here because nearly all pairs are
unrelated, and a library's RANSAC, which sees only places, is slowest on those.

A job is our picture, as it is or mirrored, against theirs. Its row holds the start and the count of
our features and of theirs, its sign (−1 if ours is mirrored), and its first slot in the working
arrays. A model is a map (a, b, c, d, e, f) that takes (x, y) to (ax + by + c, dx + ey + f), the
number of its inliers, and their support.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.local.layout import FeatureBatch, Kernels, chunks, ranges

# The thresholds were chosen on UKBench, the DVD covers and edited copies of Corel's photographs.
#: The most bits of 128 in which the codes of a match differ: anywhere, and where a map expects one.
MAX_DISTANCE, MAX_GUIDED_DISTANCE = 34, 42
#: An inlier's support falls from 1 to 0 between these distances.
SURE, WORTHLESS = 20, 46
#: The nearest matches that are kept, that propose a map, and the proposals that are refined.
TENTATIVE, PROPOSALS, REFINED = 96, 32, 3
MIN_INLIERS = 3
#: How far a match's angle and scale may stray from the map's, in radians and octaves.
MAX_TURN, MAX_OCTAVES = 0.55, 0.6
#: How far it may stray from a proposal: in pixels, and more for each pixel between the two.
PROPOSAL_SLACK, DRIFT = 4.0, 0.3
#: And from a fitted map: in the pixels of the coarser picture, and more for each of its own scale.
SLACK, SLACK_BY_SCALE = 2.5, 0.35
#: The weight of the proposal in a fit, in square pixels.
PRIOR = 25.0
OURS, OUR_COUNT, THEIRS, THEIR_COUNT, SIGN, SLOT = range(6)
INLIERS, SUPPORT = 6, 7

_MAX_STRETCH = 3.0  # Of one axis against the other. A plane seen at 70° has so much.
_GUIDED_ROUNDS = 3
_MIRROR_MARGIN = 1.1  # A symmetrical picture fits both ways, and is not to be called mirrored.


class AffineFits(NamedTuple):
    """By pair: a (2, 3) map between the pictures' pixels, its support, and its number of inliers.

    Attributes:
        inliers: Those of one pair after another, as x and y in the first picture, x and y in the
            second, the scale in the second, and the inlier's own support.
    """

    maps: np.ndarray
    supports: np.ndarray
    counts: np.ndarray
    inliers: np.ndarray


class Fitting(Kernels, Primitives):
    cuda = "gpucomp.backends.local.cuda:CudaFitting"
    source = "fitting"
    most_at_once = 1 << 16  # Slots.

    def fit(self, batch: FeatureBatch, pairs: np.ndarray) -> AffineFits:
        """Fit the first of each of (n, 2) pairs of a batch's pictures to the second."""
        points, codes = batch.points(self.backend), self.backend.upload(batch.codes.T)
        jobs = np.stack([batch.starts[pairs], batch.counts[pairs]], axis=2).reshape(-1, 4)
        slots = batch.counts[pairs].max(axis=1, initial=1)
        spans = list(chunks(slots, self.at_once())) or [slice(0)]
        parts = (self._fit(points, codes, jobs[span], slots[span]) for span in spans)
        return AffineFits(*map(np.concatenate, zip(*parts, strict=True)))

    def _fit(self, points: Array, codes: Array, pairs: np.ndarray, slots: np.ndarray) -> AffineFits:
        xp, upload, download = self.xp, self.backend.upload, self.backend.download
        slots, length = slots.repeat(2), np.int64(codes.shape[1])
        signs = np.tile([1, -1], len(pairs))
        jobs = np.column_stack([pairs.repeat(2, axis=0), signs, slots.cumsum() - slots])
        keys, partners = xp.empty(int(slots.sum()), np.int32), xp.empty(int(slots.sum()), np.int32)
        matches, weights = xp.empty((len(keys), 8), np.float32), xp.empty(len(keys), np.float32)
        work = keys, partners, matches, weights
        self.run("match_codes", upload(jobs.reshape(-1, 12)), codes, length, keys)
        found = xp.zeros((len(jobs), 8), np.float64)
        self.run("find_consensus", upload(jobs), points, *work, found, np.int32(0))
        models = download(found)

        counts = models[:, INLIERS]
        rivals = counts.reshape(-1, 2)[:, ::-1].ravel()
        models[2 * counts < rivals] = 0
        going = np.flatnonzero(counts >= MIN_INLIERS)
        for _ in range(_GUIDED_ROUNDS):
            if not len(going):
                break
            before, some, found = counts[going], upload(jobs[going]), upload(models[going])
            self.run("match_guided", some, points, codes, length, found, keys)
            self.run("find_consensus", some, points, *work, found, np.int32(1))
            models[going] = download(found)
            going = going[(before < counts[going]) & (2 * counts[going] <= jobs[going, OUR_COUNT])]

        a, b, _, d, e, _ = models[:, :6].T
        # For stretches s and t, the sum of squares over the determinant is s / t + t / s.
        upright = a * a + b * b + d * d + e * e < (a * e - b * d) * (
            _MAX_STRETCH + 1 / _MAX_STRETCH
        )
        models[~upright | (counts < MIN_INLIERS)] = 0
        supports = models[:, SUPPORT]
        best = 2 * np.arange(len(pairs)) + (supports[1::2] > _MIRROR_MARGIN * supports[::2])
        maps, sizes = models[best, :6].reshape(-1, 2, 3), counts[best].astype(np.int64)
        maps[:, :, 0] *= signs[best, None]
        inliers = download(matches.take(upload(ranges(jobs[best, SLOT], sizes)), axis=0))[:, :6]
        inliers[:, 0] = abs(inliers[:, 0])
        return AffineFits(maps, supports[best], sizes, inliers)

    def probe(self) -> list[Array]:
        rng = np.random.default_rng(0)
        codes = rng.integers(0, 1 << 64, (40, 2), np.uint64)[np.arange(70) % 40]
        places = rng.integers(0, 1 << 16, (40, 3), np.uint16)[np.arange(70) % 40] & 0xFF3F
        codes[55:] ^= np.uint64(0xFFFFF)  # Too far for any but guided matching.
        sizes = np.array([[200, 150], [210, 150]])
        batch = FeatureBatch(codes, places, np.array([40, 30]), sizes)
        return list(self.fit(batch, np.array([[0, 1], [1, 0]])))
