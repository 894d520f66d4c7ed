"""Query expansion: ranking by paths through the match graph, which finds a view from another side.

An edge has a weight from 0 to 1, and a path has the product of its edges' weights. An item's
affinity to a query is that of the best path to it. Only the edges of the items on the way are
needed, so a few queries do not need the whole graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local.layout import ranges
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.resuming import joined
from gpucomp.execution.runtime import FEEDERS
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.graph import verification
from gpucomp.similarity.graph.match_graph import (
    MatchGraph,
    PartialGraph,
    as_candidates,
    as_edges,
    fits_of,
)
from gpucomp.similarity.graph.verification import VOTED_WITHIN
from gpucomp.similarity.local.geometry import MIN_SUPPORT, Fits

# These were chosen on the queries of Oxford's buildings, whose score they hardly change.
#: An edge weighs s² / (s² + half²) for a support s, and nothing below the least.
_MIN_EDGE_SUPPORT, _HALF_SUPPORT = 5.0, 8.0
_HOPS, _DECAY = 2, 0.9  # Beyond the query's own matches. Each hop multiplies a path by the decay.
_BEAMS = 16, 64  # In each hop, paths go on from a query's k best items, within these bounds.
_DISCOUNT = 6.0  # A look-alike's distance is divided by e to this times its affinity.
#: An indirect match has a path as good as one of two edges that just match.
_MIN_INDIRECT = _DECAY * (MIN_SUPPORT**2 / (MIN_SUPPORT**2 + _HALF_SUPPORT**2)) ** 2
_ALL = 1 << 30
_RANKED_AT_ONCE = 1 << 13  # Queries times k.


class Expanded(NamedTuple):
    """`RankedRows`, and whether each match was found only by way of other items."""

    rows: np.ndarray
    scores: np.ndarray
    indirect: np.ndarray
    fits: Fits


def rankings(
    comparison: Comparison, near: np.ndarray, k: int, checkpoint: Checkpoint | None = None
) -> Iterator[Expanded]:
    """The best k, tile by tile, given the rows `near` each query by the context distance."""
    if not comparison.within:
        outgoing = PartialGraph(comparison).outgoing
        for found in verification.query_candidates(comparison, near, k, checkpoint):
            span, edges = slice(found.queries[0], found.queries[-1] + 1), as_edges(found)
            paths = _paths(comparison, span, edges, k, outgoing)
            yield _ranking(comparison, span, edges, paths, near[span], k)
        return
    # Nearby values of k share a graph.
    degree = min(max(VOTED_WITHIN, 1 << (k - 1).bit_length()), verification.MAX_VOTED)
    graph, runtime = MatchGraph.of(comparison, degree, checkpoint, near), comparison.runtime

    def load(span: slice) -> tuple[slice, np.ndarray, Paths]:
        edges = graph.around(np.arange(span.start, span.stop), most=2 * degree)
        return span, edges, _paths(comparison, span, edges, k, graph.outgoing)

    def work(backend: Backend, tile: tuple[slice, np.ndarray, Paths]) -> Expanded:
        own = replace(comparison, runtime=runtime.in_lane(backend))
        return _ranking(own, *tile, near[tile[0]], k)

    most = min(_RANKED_AT_ONCE // max(k, _BEAMS[0]), -(-len(near) // runtime.threads))
    tiles = spans(len(near), min(max(1, most), runtime.tuning.max_chunk))
    yield from runtime.map(work, tiles, "ranking", load=load, local=True, feeders=FEEDERS)


def _paths(
    comparison: Comparison,
    span: slice,
    edges: np.ndarray,
    k: int,
    edges_from: Callable[[np.ndarray], np.ndarray],
) -> Paths:
    """The best k of each of a span of the queries, whose `edges` lead to their candidates."""
    # Verified matches come first, so a query that has k of them needs no others.
    owners = edges["source"] - span.start
    seeds = edges[np.bincount(owners, fits_of(edges).verified)[owners] < k]
    paths = best_paths(seeds, edges_from, len(comparison.gallery), int(np.clip(k, *_BEAMS)))
    return (paths.at(paths.queries != paths.items) if comparison.within else paths).best(k)


def _ranking(
    comparison: Comparison, span: slice, edges: np.ndarray, paths: Paths, near: np.ndarray, k: int
) -> Expanded:
    count, queries = len(comparison.gallery), np.arange(span.start, span.stop)
    reached = np.repeat(near[:, :1], k, axis=1)
    reached[paths.queries - span.start, _ranks(paths.queries)] = paths.items
    others = np.hstack([near, reached]) if len(paths.items) else near
    rows, scores, fits = verification.ranking(comparison, span, as_candidates(edges), others, _ALL)
    affinities = paths.affinity(queries[:, None], rows, count) * ~fits.verified * (scores > 0)
    discounted = 1 + np.maximum((scores - 1) * np.exp(-_DISCOUNT * affinities), 1e-6)
    scores = np.where(affinities > 0, discounted, scores).astype(np.float32)
    best = np.arange(len(rows))[:, None], np.argsort(scores, axis=1, kind="stable")[:, :k]
    indirect = (affinities >= _MIN_INDIRECT) & (affinities > _weights(fits.supports))
    return Expanded(rows[best], scores[best], indirect[best], fits.at(best))


class Paths(NamedTuple):
    """The affinities of pairs of a query and an item."""

    queries: np.ndarray
    items: np.ndarray
    affinities: np.ndarray

    def at(self, which: np.ndarray) -> Paths:
        return Paths(*(column[which] for column in self))

    def distinct(self, count: int) -> Paths:
        """The best of each pair's, in the order of the queries and then of `count` items."""
        by_affinity = self.at(np.argsort(-self.affinities, kind="stable"))
        return by_affinity.at(np.unique(by_affinity.queries * count + by_affinity.items, True)[1])

    def best(self, most: int) -> Paths:
        """Each query's best, in order."""
        ranked = self.at(np.lexsort((self.items, -self.affinities, self.queries)))
        return ranked.at(_ranks(ranked.queries) < most)

    def affinity(self, queries: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
        """Of these pairs, or 0."""
        known, asked = self.distinct(count), queries * count + items
        codes = np.append(known.queries * count + known.items, -1)
        places = np.searchsorted(codes[:-1], asked)
        return np.where(codes[places] == asked, np.append(known.affinities, 0)[places], 0)


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Each value's place among those that equal it, in a sorted array."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _weights(supports: np.ndarray) -> np.ndarray:
    squares = supports.astype(np.float64) ** 2
    return squares / (squares + _HALF_SUPPORT**2)


def _weighted(edges: np.ndarray) -> Paths:
    paths = Paths(edges["source"], edges["target"], _weights(edges["supports"]))
    return paths.at(edges["supports"] >= _MIN_EDGE_SUPPORT)


def best_paths(
    seeds: np.ndarray,
    edges_from: Callable[[np.ndarray], np.ndarray],
    count: int,
    beam: int,
    hops: int = _HOPS,
) -> Paths:
    """The best path from each query to each item that a beam search reaches.

    Args:
        seeds: The edges from the queries.
        edges_from: Gives the edges from some of `count` items, in the order of their sources.
    """
    known = frontier = _weighted(seeds)
    for _ in range(hops):
        if not len((frontier := frontier.best(beam)).items):
            break
        steps = _weighted(edges_from(np.unique(frontier.items)))
        starts, stops = np.searchsorted(steps.queries, [frontier.items, frontier.items + 1])
        before = frontier.at(np.arange(len(starts)).repeat(stops - starts))
        step = steps.at(ranges(starts, stops - starts))
        longer = Paths(before.queries, step.items, _DECAY * before.affinities * step.affinities)
        longer = longer.distinct(count)
        frontier = longer.at(
            longer.affinities > known.affinity(longer.queries, longer.items, count)
        )
        known = Paths(*joined([known, frontier]))
    return known.distinct(count)
