"""Agglomerative clustering of the match graph into scenes and objects.

Each candidate pair gets an affinity from 0 to 1, from its geometric fit and from how much nearer
it is than its items' other neighbours. Two clusters merge while the members of one have,
on average, a good affinity to their best partners in the other. So neither one stray link nor many
faint ones join two scenes.
"""

from __future__ import annotations

import heapq
from collections import defaultdict

import numpy as np

from gpucomp.execution import Checkpoint
from gpucomp.execution.resuming import joined
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.graph.candidates import nearest_of
from gpucomp.similarity.graph.match_graph import MatchGraph, fits_of
from gpucomp.similarity.graph.verification import LOOK_ALIKES

# These were chosen on the first 60 objects of UKBench, Oxford, the DVD covers and runs of COIL-100.
#: A pair's distance is relative to that of its items' neighbours at this rank (local scaling, as in
#: Zelnik-Manor and Perona 2004).
_SCALE_RANK = 24
#: Among photographs, that distance counts as at most so many bits, as most in those sets
#: have less. Otherwise the only two grey pictures of a small, mixed folder would look like a pair.
_MAX_SCALE = 2.5
#: The support, and the relative distance, each of which alone is one unit of evidence.
_UNIT_SUPPORT, _UNIT_DISTANCE = 8.0, 0.45
#: A fit is at most two units, and less in proportion under this coverage, as a banner's is.
_FULL_COVERAGE = 0.45
_UNMATCHED_SHARE = 0.8  # Stands for that proportion where a fit is too weak to have a region.
#: Under this centrality, about that of inliers spread evenly, a fit is of the background, such as a
#: desk, and counts less by the square.
_FULL_CENTRALITY = 0.6
_STEEPNESS = 4  # The odds of an affinity are this power of the evidence.
_NEGLIGIBLE_ODDS = 0.02
#: Two clusters merge while the members of either have this mean affinity to the other.
MIN_LINKAGE = 0.35


def cluster_numbers(within: Comparison, checkpoint: Checkpoint | None = None) -> np.ndarray:
    """For each row of the gallery, the first row of its cluster."""
    if (count := len(within.gallery)) < 2:
        return np.arange(count)
    return agglomerate(count, *_affinities(within, checkpoint))


def _affinities(within: Comparison, checkpoint: Checkpoint | None) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2) pairs of rows, each once, and their affinities."""
    count = len(within.gallery)
    rows = np.arange(count)
    rank = min(_SCALE_RANK, (count + 1) // 2)
    near, distances = joined(nearest_of(within, rows, max(rank, LOOK_ALIKES), checkpoint))
    scales = np.sqrt(distances[:, rank - 1].clip(1e-9, _MAX_SCALE if within.verifies else None))
    relative = distances / (scales[:, None] * scales[near])
    pairs = [np.column_stack([rows.repeat(near.shape[1]), near.ravel()])]
    evidence = [np.outer((_UNIT_DISTANCE / (relative.ravel() + 0.01)) ** 3, [1, 0])]
    if within.verifies:
        edges = MatchGraph.of(within, checkpoint=checkpoint, near=near).edges
        fits = fits_of(edges)
        shares = np.where(fits.matched, fits.coverage / _FULL_COVERAGE, _UNMATCHED_SHARE).clip(0, 1)
        shares *= (fits.centrality.min(axis=1) / _FULL_CENTRALITY).clip(0, 1) ** 2
        pairs.append(np.column_stack([edges["source"], edges["target"]]))
        evidence.append(np.outer(shares * (fits.supports / _UNIT_SUPPORT).clip(0, 2), [0, 1]))
    codes, places = np.unique(np.sort(np.vstack(pairs)) @ (count, 1), return_inverse=True)
    best = np.zeros((len(codes), 2))
    np.maximum.at(best, places, np.vstack(evidence))
    odds = best.sum(axis=1) ** _STEEPNESS
    kept = odds > _NEGLIGIBLE_ODDS
    return np.column_stack(np.divmod(codes[kept], count)), (odds / (1 + odds))[kept]


def agglomerate(count: int, pairs: np.ndarray, affinities: np.ndarray) -> np.ndarray:
    """For each of `count` items, the first item of its cluster. The best linkage merges first.

    >>> pairs = np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5]])
    >>> agglomerate(7, pairs, np.array([1, 1, 0.9, 1, 1])).tolist()
    [0, 0, 0, 3, 3, 3, 6]
    """
    # For two clusters, the best affinity to the second of each member of the first that has any.
    best: dict[int, dict[int, dict[int, float]]] = defaultdict(dict)
    for (a, b), affinity in zip(pairs.tolist(), affinities.tolist(), strict=True):
        best[a][b], best[b][a] = {a: affinity}, {b: affinity}
    members = {item: [item] for item in best}

    def entry(a: int, b: int) -> tuple[float, int, int]:
        means = (sum(best[x][y].values()) / len(members[x]) for x, y in ((a, b), (b, a)))
        return -max(means), a, b

    queue = sorted(entry(a, b) for a, b in pairs.tolist())
    while queue and -queue[0][0] >= MIN_LINKAGE:
        _, a, b = popped = heapq.heappop(queue)
        if a not in members or b not in members:
            continue
        if (now := entry(a, b)) > popped:  # One of them has grown since.
            heapq.heappush(queue, now)
            continue
        if len(members[a]) < len(members[b]):
            a, b = b, a
        members[a] += members.pop(b)
        del best[a][b], best[b][a]
        for other, ours in best.pop(b).items():
            best[a].setdefault(other, {}).update(ours)
            theirs = best[other].setdefault(a, {})
            for member, affinity in best[other].pop(b).items():
                theirs[member] = max(affinity, theirs.get(member, 0))
            heapq.heappush(queue, entry(a, other))
    firsts = np.arange(count)
    for own in members.values():
        firsts[own] = min(own)
    return firsts
