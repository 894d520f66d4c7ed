"""Neighbour-joining trees (Saitou and Nei, 1987), rooted at the middle of their longest path."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.io.items import Collection, Items
from gpucomp.similarity.comparison import find
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.matrices import matrix

#: All pairs are held twice, which for this many takes 1.2 to 1.6 GB.
MOST_ITEMS = 10_000

_ROWS_AT_ONCE = 16


class Tree(NamedTuple):
    """A rooted binary tree. Nodes 0 to n − 1 are the items, and the last node is the root.

    Attributes:
        children: (n − 1, 2). Row i holds the two nodes under node n + i, both numbered below it.
        lengths: (2 n − 1,) the length of the branch above each node.
    """

    children: np.ndarray
    lengths: np.ndarray

    @property
    def leaves(self) -> int:
        return len(self.children) + 1

    def order(self) -> np.ndarray:
        """The items as a drawing lists them."""
        order, waiting = [], [len(self.lengths) - 1]
        while waiting:
            if (node := waiting.pop()) < self.leaves:
                order.append(node)
            else:
                waiting += self.children[node - self.leaves, ::-1].tolist()
        return np.array(order)

    def depths(self) -> np.ndarray:
        """Each node's distance from the root."""
        depths = self.lengths.copy()
        for row in reversed(range(len(self.children))):
            depths[self.children[row]] += depths[self.leaves + row]
        return depths


@dataclass(frozen=True)
class Family:
    """The items that could be read, the (n, n) scores of all their pairs, and their tree."""

    items: Collection = field(repr=False)
    scores: np.ndarray = field(repr=False)
    tree: Tree


def family(items: Items, options: Options = Options()) -> Family:
    """Compare all pairs of `items`, and join them into a tree.

    >>> family([b"the cat", b"le chat", b"the cats", b"le chaton"]).tree.order()
    array([0, 2, 1, 3])
    """
    source = find(items, options.reading)
    if len(source) > MOST_ITEMS:
        raise InputError(
            f"{len(source):,} items are over the {MOST_ITEMS:,} that a tree can hold; "
            "take fewer, or use `neighbors`"
        )
    names, scores = matrix(source, options)
    position = {name: at for at, name in enumerate(source.names)}
    readable = source.subset(np.array([position[name] for name in names]))
    distances = scores if options.measure == "distance" else _from_similarities(scores)
    return Family(readable, scores, join_neighbours(distances))


def _from_similarities(scores: np.ndarray) -> np.ndarray:
    """s(a, a) + s(b, b) − 2 s(a, b), as for an inner product."""
    distances = -2 * scores
    distances += scores.diagonal()
    distances += scores.diagonal()[:, None]
    return distances


def join_neighbours(distances: np.ndarray) -> Tree:
    """The tree of (n, n) distances. The two orders of a pair are averaged; the diagonal is unused.

    A branch that comes out negative, as it can if the distances fit no tree, gets a length of 0.
    """
    count = len(distances)
    if count == 1:
        return Tree(np.empty((0, 2), int), np.zeros(1))
    joining = _Joining(distances)
    links: list[dict[int, float]] = [{} for _ in range(2 * count - 2)]

    def link(this: int, that: int, length: float) -> None:
        links[this][that] = links[that][this] = max(0.0, float(length))

    nodes = list(range(count))
    with progress.task("joining", count - 2) as advance:
        for parent in range(count, len(links)):
            a, b = joining.closest()
            for row, length in zip((a, b), joining.join(a, b), strict=True):
                link(nodes[row], parent, length)
            nodes[a], nodes[b] = parent, nodes[-1]
            nodes.pop()
            advance(1)
    link(nodes[0], nodes[1], joining.distances[0, 1])
    return _midpoint_rooted(links, count)


class _Joining:
    """The distances between the m nodes that are not yet joined, in the matrix's top left corner.

    The pair to join has the least d(i, j) − u(i) − u(j), with u a row's sum over m − 2. Looking at
    every pair each time would take n³ / 6 steps. Instead each row keeps a floor under its least
    d(i, j) − u(j), which a join lowers by no more than any u rises. Only the few rows whose floor
    could beat the best pair so far are read again, and the result is the same.
    """

    def __init__(self, distances: np.ndarray) -> None:
        self.distances = np.add(distances, distances.T, dtype=float)
        self.distances /= 2
        np.fill_diagonal(self.distances, 0)
        self.sums = self.distances.sum(axis=1)
        np.fill_diagonal(self.distances, np.inf)
        self.floors = np.full(len(distances), -np.inf)

    @property
    def _u(self) -> np.ndarray:
        return self.sums / max(1, len(self.sums) - 2)

    def closest(self) -> tuple[int, int]:
        """The rows a < b to join next."""
        u = self._u
        bounds, best, pair = self.floors - u, np.inf, (0, 0)
        rows = bounds.argmin(keepdims=True)
        while len(rows):
            costs = self.distances[rows, : len(u)] - u
            self.floors[rows] = costs.min(axis=1)
            least = self.floors[rows] - u[rows]
            if least[at := least.argmin()] < best:
                best, pair = least[at], (int(rows[at]), int(costs[at].argmin()))
            bounds[rows] = np.inf
            # Among copies of one item all pairs tie, and rounding must not make each a rival.
            rows = np.flatnonzero(bounds < best - 1e-12 * abs(best))
            if len(rows) > _ROWS_AT_ONCE:
                rows = rows[bounds[rows].argpartition(_ROWS_AT_ONCE)[:_ROWS_AT_ONCE]]
        return min(pair), max(pair)

    def join(self, a: int, b: int) -> tuple[float, float]:
        """Put the parent of a and b in row a and the last row in b. Returns the two branches."""
        before, last = self._u, len(self.sums) - 1
        d = self.distances[: last + 1, : last + 1]
        apart = d[a, b]
        branch = min(max(0, (apart + before[a] - before[b]) / 2), apart)
        parent = (d[a] + d[b] - apart) / 2
        parent[[a, b]] = 0
        self.sums -= parent + apart
        self.sums[a], parent[a] = parent.sum(), np.inf
        d[a] = d[:, a] = parent
        d[b] = d[:, b] = d[last].copy()
        d[b, b] = np.inf
        for values in (self.sums, self.floors, before):
            values[b] = values[last]
        self.sums, self.floors = self.sums[:last], self.floors[:last]

        u = self._u
        rise = np.delete(u - before[:last], a).max()
        self.floors = np.minimum(self.floors - rise, d[a, :last] - u[a])
        self.floors[a] = -np.inf
        return branch, apart - branch


def _paths_to(links: list[dict[int, float]], start: int) -> dict[int, tuple[int, float]]:
    """For each node, the next one on the way to `start` and the distance there, nearer first."""
    reached, queue = {start: (-1, 0.0)}, [start]
    for node in queue:
        for other, length in links[node].items():
            if other not in reached:
                reached[other] = node, reached[node][1] + length
                queue.append(other)
    return reached


def _midpoint_rooted(links: list[dict[int, float]], count: int) -> Tree:
    """Hang an unrooted tree from the middle of its longest path, the earlier item first."""
    end = 0
    for _ in range(2):  # The furthest item from any other is one end of a longest path.
        start, reached = end, _paths_to(links, end)
        end = max((leaf for leaf in range(count) if leaf != start), key=lambda at: reached[at][1])
    middle, below = reached[end][1] / 2, end
    while reached[above := reached[below][0]][1] > middle:
        below = above
    del links[below][above], links[above][below]
    root = len(links)
    links.append({below: reached[below][1] - middle, above: middle - reached[above][1]})

    children, lengths = np.empty((count - 1, 2), int), np.zeros(2 * count - 1)
    numbers, firsts = list(range(len(links))), list(range(len(links)))
    hung = _paths_to(links, root)
    for row, node in enumerate(node for node in reversed(hung) if node >= count):
        pair = sorted((at for at in links[node] if hung[at][0] == node), key=firsts.__getitem__)
        numbers[node], firsts[node] = count + row, firsts[pair[0]]
        children[row] = [numbers[child] for child in pair]
        lengths[children[row]] = [links[node][child] for child in pair]
    return Tree(children, lengths)
