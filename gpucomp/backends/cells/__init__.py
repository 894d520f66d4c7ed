"""Scanning the cells of a partition of vectors for each query's nearest."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.ranking import Ranking

_MOST_AT_ONCE = 2048


class Partition(NamedTuple):
    """Vectors in the order of their cells. Each is its centroid plus `steps` × `codes`.

    Attributes:
        starts: Where each cell starts, and last the number of vectors. It stays on the host.
        codes: (n, d) int8.
        biases: What a vector adds to each of its squared distances: the squared length of its
            offset from the centroid, and any penalty.
        owners: A query passes over the vectors whose owner is its own.
    """

    centroids: Array
    starts: np.ndarray
    codes: Array
    steps: Array
    biases: Array
    owners: Array


def visits(partition: Partition, probes: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Each cell that holds something and is among the `probes`, its vectors, and its queries."""
    order = np.argsort(probes, axis=None, kind="stable")
    cells, queries = probes.ravel()[order], order // probes.shape[1]
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(cells)) + 1).tolist(), len(cells)]):
        cell = int(cells[first])
        start, stop = partition.starts[cell : cell + 2].tolist()
        for piece in range(start, stop, _MOST_AT_ONCE):
            yield cell, slice(piece, min(stop, piece + _MOST_AT_ONCE)), queries[first:last]


class Cells(Primitives):
    cpu = "gpucomp.backends.cells.cpu:CpuCells"
    cuda = "gpucomp.backends.cells.cuda:CudaCells"

    def nearest(
        self, partition: Partition, queries: Array, owners: Array, probes: np.ndarray, count: int
    ) -> Array:
        """For each query, the `Ranking` keys of the `count` nearest vectors in its cells, sorted.

        Args:
            probes: (queries, cells to visit), on the host.
        """
        ranking = self.backend.use(Ranking)
        best = ranking.vacant(len(queries), count)
        for cell, span, chosen in visits(partition, probes):
            asking = self.backend.upload(chosen)
            offsets = queries[asking] - partition.centroids[cell]
            costs = offsets @ partition.codes[span].astype(np.float32).T
            costs *= -2 * partition.steps[span]
            costs += partition.biases[span] + (offsets * offsets).sum(axis=1, keepdims=True)
            is_own, theirs = owners[asking][:, None] == partition.owners[span], best[asking]
            ranking.keep_rows(theirs, self.xp.where(is_own, np.float32(np.inf), costs), span.start)
            best[asking] = theirs
        return best

    def probe(self) -> list[Array]:
        rng, upload = np.random.default_rng(0), self.backend.upload
        whole = [
            rng.integers(-9, 9, shape).astype(np.float32) for shape in ((3, 8), 40, 40, (5, 8))
        ]
        centroids, steps, biases, queries = map(upload, whole)
        codes, owners = upload(rng.integers(-9, 9, (40, 8), np.int8)), upload(np.arange(40) % 5)
        partition = Partition(centroids, np.array([0, 25, 25, 40]), codes, steps, biases, owners)
        probes = np.array([[0, 1], [2, 0], [1, 2], [0, 2], [2, 1]])
        keys = self.nearest(partition, queries, owners[:5], probes, 4)
        return list(self.backend.use(Ranking).unpack(keys))
