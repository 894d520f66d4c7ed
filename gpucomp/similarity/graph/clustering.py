"""Agglomerative clustering of the match graph into scenes and objects.

Each candidate pair gets an affinity from 0 to 1, from its geometric fit and from how much nearer
it is than its items' other neighbours. Two clusters merge while the members of the smaller have
enough affinity to the larger, so that one stray link does not join two scenes.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict

import numpy as np

from gpucomp.execution import Checkpoint
from gpucomp.execution.resuming import joined
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.graph.candidates import nearest_of
from gpucomp.similarity.graph.match_graph import MatchGraph

# These were chosen on the first 60 objects of UKBench, the DVD covers and runs of COIL-100.
#: A pair's distance is relative to that of its items' neighbours at this rank (local scaling, as in
#: Zelnik-Manor and Perona 2004).
_SCALE_RANK = 24
#: The support, and the relative distance, each of which alone gives an affinity of one half.
_EVEN_SUPPORT, _EVEN_DISTANCE = 9.0, 0.45
_STEEPNESS = 4
#: The least `linkage` at which two clusters merge.
MIN_LINKAGE = 0.35
#: A member of a cluster is expected to match more of a larger one, but only up to this size.
_MAX_EXPECTED = 4
_NEGLIGIBLE = 0.01


def cluster_numbers(within: Comparison, checkpoint: Checkpoint | None = None) -> np.ndarray:
    """For each row of the gallery, the first row of its cluster."""
    if (count := len(within.gallery)) < 2:
        return np.arange(count)
    return agglomerate(count, *_affinities(within, checkpoint))


def _affinities(within: Comparison, checkpoint: Checkpoint | None) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2) pairs of rows, each once, and their affinities."""
    count = len(within.gallery)
    rows = np.arange(count)
    near, distances = joined(nearest_of(within, rows, min(_SCALE_RANK, (count + 1) // 2)))
    scales = np.sqrt(distances[:, -1].clip(1e-9))
    relative = distances / (scales[:, None] * scales[near])
    pairs = [np.column_stack([rows.repeat(near.shape[1]), near.ravel()])]
    evidence = [np.outer((_EVEN_DISTANCE / (relative.ravel() + 0.01)) ** 3, [1, 0])]
    if within.verifies:
        edges = MatchGraph.of(within, checkpoint=checkpoint).edges
        pairs.append(np.column_stack([edges["source"], edges["target"]]))
        evidence.append(np.outer(edges["supports"] / _EVEN_SUPPORT, [0, 1]))
    codes, places = np.unique(np.sort(np.vstack(pairs)) @ (count, 1), return_inverse=True)
    best = np.zeros((len(codes), 2))
    np.maximum.at(best, places, np.vstack(evidence))
    odds = best.sum(axis=1) ** _STEEPNESS
    kept = odds > _NEGLIGIBLE
    return np.column_stack(np.divmod(codes[kept], count)), (odds / (1 + odds))[kept]


def linkage(total: float, size: int, other_size: int) -> float:
    smaller, larger = sorted((size, other_size))
    return total / smaller / math.sqrt(min(larger, _MAX_EXPECTED))


def agglomerate(count: int, pairs: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """For each of `count` items, the first item of its cluster. The best linkage merges first.

    >>> pairs = np.array([[0, 1], [1, 2], [0, 2], [2, 3], [3, 4]])
    >>> agglomerate(6, pairs, np.array([1, 1, 1, 0.9, 1])).tolist()
    [0, 0, 0, 3, 3, 5]
    """
    totals: dict[int, dict[int, float]] = defaultdict(dict)
    for (a, b), affinity in zip(pairs.tolist(), affinities.tolist(), strict=True):
        totals[a][b] = totals[b][a] = affinity
    members = {item: [item] for item in totals}

    def entry(a: int, b: int) -> tuple[float, int, int]:
        return -linkage(totals[a][b], len(members[a]), len(members[b])), a, b

    queue = sorted(entry(a, b) for a, b in pairs.tolist())
    while queue and -queue[0][0] >= MIN_LINKAGE:
        _, a, b = popped = heapq.heappop(queue)
        if a not in members or b not in members:
            continue
        if entry(a, b) != popped:  # One of them has grown since.
            heapq.heappush(queue, entry(a, b))
            continue
        if len(members[a]) < len(members[b]):
            a, b = b, a
        members[a] += members.pop(b)
        del totals[a][b], totals[b][a]
        for other, total in totals.pop(b).items():
            del totals[other][b]
            totals[a][other] = totals[other][a] = totals[a].get(other, 0) + total
            heapq.heappush(queue, entry(a, other))
    firsts = np.arange(count)
    for own in members.values():
        firsts[own] = min(own)
    return firsts
