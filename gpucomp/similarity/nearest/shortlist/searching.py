"""Each query's nearest items through a shortlist, with their exact costs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend, is_device_array
from gpucomp.backends.cells import Cells, Partition
from gpucomp.backends.ranking import Ranking
from gpucomp.execution import Checkpoint, Runtime, even_size, fitting, spans
from gpucomp.execution.resuming import in_chunks, joined
from gpucomp.execution.topk import Nearest
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.block import Block
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.nearest.shortlist.structure import (
    Projection,
    Shortlist,
    centroid_costs,
    hashes_of,
)

_FIRST, _ROUNDS = 24, 5
_LASTS = 8  # Of a round's candidates, whose median shows how far it has reached.
_MOST_A_TILE, _AT_ONCE = 8192, 512
# Touching a row of a mapped file brings in the pages around it.
_MOST_PAIRS, _BYTES_A_PAIR = 4096, 1 << 16


@dataclass(frozen=True)
class ShortlistSearch:
    """A shortlist made ready on a backend.

    Attributes:
        owners: For each row of the gallery. A query never matches a row of its own owner.
            If there are none, each row is its own.
    """

    gallery: Gallery
    method: Context
    shortlist: Shortlist
    projection: Projection
    partition: Partition
    owners: np.ndarray | None = None

    @classmethod
    def of(cls, gallery: Gallery, shortlist: Shortlist, backend: Backend) -> ShortlistSearch:
        method, upload, s = gallery.method, backend.upload, shortlist
        assert isinstance(method, Context)
        projection = Projection(method.specification, upload(s.mean), upload(s.components))
        vectors = map(upload, (s.codes, s.steps, s.biases, s.rows))
        partition = Partition(upload(s.centroids), s.starts, *vectors)
        return cls(gallery, method, shortlist, projection, partition)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"gallery": None}

    def among_others(self, owners: np.ndarray, backend: Backend) -> ShortlistSearch:
        """The search in which the gallery's rows have these `owners`."""
        theirs = backend.upload(owners[self.shortlist.rows])
        return replace(self, partition=self.partition._replace(owners=theirs), owners=owners)

    def chunks(
        self,
        queries: Block,
        owners: np.ndarray | None,
        k: int,
        runtime: Runtime,
        checkpoint: Checkpoint | None = None,
    ) -> Iterator[Nearest]:
        """The k nearest of the queries, in order, as many at a time as the memory holds.

        Args:
            owners: Those of the queries, if they have any.
        """
        theirs = np.full(len(queries), -1) if owners is None else owners
        each = 2 * queries.width + 12 * _round_ends(k)[-1]
        size = fitting(min(runtime.memory, runtime.host_memory) / 3, each, runtime.tuning.max_chunk)

        search = self
        if len(queries) * _FIRST > len(self.gallery):  # Most items will be scored more than once.
            search = replace(self, gallery=self.gallery.resident(runtime))
            if queries.store is self.gallery.signatures:
                queries = replace(queries, store=search.gallery.signatures)

        def work(span: slice) -> Nearest:
            return search._nearest(queries[span], theirs[span], k, runtime)

        return map(Nearest._make, in_chunks("searching", len(queries), size, work, checkpoint))

    def nearest(
        self, queries: Block, owners: np.ndarray | None, k: int, runtime: Runtime
    ) -> Nearest:
        return Nearest(*joined(self.chunks(queries, owners, k, runtime)))

    def _nearest(self, queries: Block, owners: np.ndarray, k: int, runtime: Runtime) -> Nearest:
        """Score each query's candidates in rounds, until no better one is likely."""
        signatures, rows, reaches = self._shortlisted(queries, owners, k, runtime)
        ranking = Backend().use(Ranking)
        best, asking = ranking.vacant(len(queries), k), np.arange(len(queries))
        for number, (start, stop) in enumerate(pairwise([0, *_round_ends(k)])):
            candidates = rows[asking, start:stop]
            costs, theirs = self.costs(signatures, asking, candidates, runtime), best[asking]
            for span in spans(len(asking), _MOST_A_TILE):
                ranking.merge(theirs[span], ranking.keys(costs[span], candidates[span].clip(0)))
            best[asking], kth = theirs, ranking.unpack(theirs[:, -1])[0]
            # What the projection keeps of a distance varies from query to query. The less it
            # keeps, the less its order says, and the further down the candidates one must look.
            asking = asking[
                (reaches[asking, number] < self.shortlist.rerank_margin[0] * kth) & (kth > 0)
            ]
            if not len(asking):
                break
        return Nearest(*ranking.unpack(best)[::-1])

    def _shortlisted(
        self, queries: Block, owners: np.ndarray, k: int, runtime: Runtime
    ) -> tuple[Array, np.ndarray, np.ndarray]:
        """The queries' signatures, and their `_candidates`."""
        stops, backend = _round_ends(k), runtime.backend
        signatures = backend.xp.empty((len(queries), queries.width), np.uint16)
        rows = np.empty((len(queries), stops[-1]), np.int32)
        reaches = np.empty((len(queries), len(stops)), np.float32)

        most = fitting(runtime.workers.tile_memory / 3, 64 * stops[-1], _MOST_A_TILE)
        even = max(_AT_ONCE, -(-len(queries) // runtime.workers.lanes))
        tiles = spans(len(queries), even_size(len(queries), min(most, even)))
        for span in spans(len(queries), _AT_ONCE):
            signatures[span] = queries[span].signatures(backend)
        # Workers scan the cells. The exact scores need the gallery's signatures, which stay here.
        scan = partial(_scan, self, k)
        jobs = ((signatures[tile], owners[tile]) for tile in tiles)
        local = len(queries) < _AT_ONCE * runtime.tuning.min_remote_tiles
        found = runtime.map(scan, jobs, "shortlisting", total=len(tiles), local=local)
        for (candidates, reached), tile in zip(found, tiles, strict=True):
            rows[tile], reaches[tile] = candidates, reached
        return signatures, rows, reaches

    def project(self, signatures: Array, backend: Backend) -> Array:
        parts = (signatures[span] for span in spans(len(signatures), _AT_ONCE))
        return backend.xp.concatenate([self.projection.project(part, backend)[0] for part in parts])

    def _probes(self, vectors: Array, k: int, backend: Backend) -> np.ndarray:
        """Each vector's nearest cells, from the nearest on."""
        wanted = math.ceil(self.shortlist.probes[0] * max(1, k / 10) ** 0.5)
        ranking = backend.use(Ranking)
        best = ranking.vacant(len(vectors), min(wanted, len(self.shortlist.centroids)))
        for span in spans(len(vectors), _AT_ONCE):
            ranking.keep_rows(
                best[span], centroid_costs(vectors[span], self.partition.centroids), 0
            )
        return backend.download(ranking.unpack(best)[1])

    def _candidates(
        self, signatures: Array, owners: np.ndarray, k: int, backend: Backend
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows from the likeliest on, then −1s; and the projected distance reached at each stop."""
        vectors, stops = self.project(signatures, backend), _round_ends(k)
        probes, asked = self._probes(vectors, k, backend), backend.upload(owners)
        keys = backend.use(Cells).nearest(self.partition, vectors, asked, probes, stops[-1])
        keys = backend.download(keys)
        places = keys.astype(np.int32)  # A key's low half, −1 if it is vacant.
        rows = np.where(places < 0, -1, self.shortlist.rows[places])
        self._put_copies_first(backend.download(signatures), owners, rows, k)
        lasts = np.add.outer(stops, np.arange(-_LASTS, 0))
        costs = Backend().use(Ranking).unpack(keys[:, lasts])[0]
        return rows, np.median(costs - self.shortlist.penalties[places[:, lasts]], axis=2)

    def _put_copies_first(
        self, signatures: np.ndarray, owners: np.ndarray, rows: np.ndarray, k: int
    ) -> None:
        """An exact copy is found by its hash, so that no rounding or penalty can hide it."""
        copies = self.shortlist.copies(hashes_of(signatures), k + 1)
        copies[(copies if self.owners is None else self.owners[copies]) == owners[:, None]] = -1
        for query in np.flatnonzero((copies >= 0).any(axis=1)).tolist():
            first = copies[query][copies[query] >= 0]
            rest = rows[query][(rows[query, :, None] != first).all(axis=1)]
            rows[query] = np.concatenate([first, rest])[: rows.shape[1]]

    def costs(
        self, signatures: Array, asking: np.ndarray, rows: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        """The exact cost of each asking query with its `rows`, or infinity for a row of −1.

        The pairs are taken in the gallery's order, so that its file is read from start to end.
        """
        costs, flat = np.full(rows.size, np.inf, np.float32), rows.ravel()
        # A row goes above its pair's place in one number, which sorts faster than `argsort`.
        pairs = (flat.astype(np.int64) << 32) | np.arange(rows.size)
        pairs.sort()
        pairs = pairs[np.count_nonzero(flat < 0) :]

        places, store, xp = pairs & 0xFFFFFFFF, self.gallery.signatures, runtime.backend.xp

        def score(backend: Backend, span: slice) -> Array:
            these = asking[places[span] // rows.shape[1]]
            return self.method.listed(backend, signatures, these, store, pairs[span] >> 32)

        most = len(pairs) if is_device_array(store) else _MOST_PAIRS
        size = fitting(runtime.tile_memory / 4, _BYTES_A_PAIR, most)
        if scored := list(runtime.map(score, spans(len(pairs), size), "scoring", local=True)):
            costs[places] = runtime.backend.download(xp.concatenate(scored))
        return costs.reshape(rows.shape)


def _scan(
    search: ShortlistSearch, k: int, backend: Backend, tile: tuple[Array, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    partition, (specification, *basis) = search.partition, search.projection
    # These copy nothing, except on a worker that has a GPU.
    partition = Partition._make(map(backend.upload, partition))._replace(starts=partition.starts)
    projection = Projection(specification, *map(backend.upload, basis))
    search = replace(search, projection=projection, partition=partition)
    return search._candidates(backend.upload(tile[0]), tile[1], k, backend)


def _round_ends(k: int) -> list[int]:
    """How many candidates a query has scored after each round."""
    return [max(_FIRST, k + k // 2 + 9) << doubling for doubling in range(_ROUNDS)]
