"""What a shortlist holds: the projection, the partition and the settings of its search."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.context.signature import FULL_SCALE, SMOOTHING, Specification

#: The share of an item's discarded variance that counts against it. Near items have some in common.
PENALTY = 0.4
_STORED_AS = {"rerank_margin": "caution"}


def embedded(specification: Specification, signatures: Array, backend: Backend) -> Array:
    """Vectors whose squared Euclidean distance is the context distance to second order."""
    values = signatures.astype(np.float32)
    values *= values
    values += np.float32(SMOOTHING * FULL_SCALE**2)
    backend.xp.sqrt(values, out=values)
    scales = np.sqrt(4 / np.log(2) * specification.weights) / FULL_SCALE
    values *= backend.upload(specification.spread(scales))
    return values


def hashes_of(signatures: np.ndarray) -> np.ndarray:
    return np.fromiter((zlib.crc32(row.data) for row in signatures), np.uint32, len(signatures))


class Projection(NamedTuple):
    """The mean and the principal components of a sample of the `embedded` signatures."""

    specification: Specification
    mean: Array
    components: Array

    def project(self, signatures: Array, backend: Backend) -> tuple[Array, Array]:
        """The vectors, and the squared length that each has lost."""
        centred = embedded(self.specification, signatures, backend)
        centred -= self.mean
        vectors = centred @ self.components.T
        whole = backend.xp.einsum("ij,ij->i", centred, centred)
        return vectors, backend.xp.maximum(whole - (vectors * vectors).sum(axis=1), 0)


def centroid_costs(vectors: Array, centroids: Array) -> Array:
    """For each vector, a cost of each centroid that ranks as its distance does."""
    costs = vectors @ centroids.T
    costs *= -2
    costs += (centroids * centroids).sum(axis=1)
    return costs


class Shortlist(NamedTuple):
    """Arrays on the host, which may be mapped from an index. A number is an array of one.

    Attributes:
        mean, components: The `Projection`.
        centroids, starts, codes, steps, biases: As in `backends.cells.Partition`.
        rows, penalties: Each vector's row in the gallery, and the penalty within its bias.
        hashes, hashed_rows: The checksums of the signatures in rising order, and whose each is.
        counts: How many items it was built from, and how many have been added since.
        probes: How many cells a query visits for its ten nearest.
        rerank_margin: Candidates are scored until their projected distance is this share of the
            query's kth.
        recall: The share of the exact ten nearest that it found when it was built.
    """

    mean: np.ndarray
    components: np.ndarray
    centroids: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    steps: np.ndarray
    biases: np.ndarray
    rows: np.ndarray
    penalties: np.ndarray
    hashes: np.ndarray
    hashed_rows: np.ndarray
    counts: np.ndarray
    probes: np.ndarray = np.array([1])
    rerank_margin: np.ndarray = np.array([1.0])
    recall: np.ndarray = np.array([np.nan])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], count: int) -> Shortlist:
        """The stored shortlist of `count` items, if `backends.cells` can follow its numbers."""
        s = cls(*(arrays[_STORED_AS.get(name, name)] for name in cls._fields))
        cells, width = s.centroids.shape
        each = (s.steps, s.biases, s.rows, s.penalties, s.hashes, s.hashed_rows)
        fits = (
            {array.shape for array in each} == {(count,)}
            and (s.codes.shape, s.components.shape) == ((count, width), (width, len(s.mean)))
            and (len(s.starts), s.starts[0], s.starts[-1]) == (cells + 1, 0, count)
            and np.diff(s.starts).min() >= 0
            and all(0 <= rows.min() <= rows.max() < count for rows in (s.rows, s.hashed_rows))
        )
        if not fits:
            raise ValueError("its arrays do not fit one another")
        return s

    def arrays(self) -> dict[str, np.ndarray]:
        return {_STORED_AS.get(name, name): array for name, array in self._asdict().items()}

    @property
    def cells(self) -> np.ndarray:
        """The cell of each vector."""
        return np.repeat(np.arange(len(self.centroids)), np.diff(self.starts))

    def copies(self, hashes: np.ndarray, count: int) -> np.ndarray:
        """For each of `hashes`, the first `count` rows that have it, and then −1s."""
        places = np.searchsorted(self.hashes, hashes)[:, None] + np.arange(count)
        found = self.hashes.take(places, mode="clip") == hashes[:, None]
        found &= places < len(self.hashes)
        return np.where(found, self.hashed_rows.take(places, mode="clip"), -1)
