"""From candidates to groups, in which every member is verified against the one to keep.

Items are first connected by verified links, of which a spanning tree is enough. The best item of
each tree is then compared with all the others. Both steps take a bounded number of comparisons an
item, however many copies a picture has. This is done for `same` links, and then for all links.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from gpucomp.similarity.copies import originals
from gpucomp.similarity.copies.links import BEYOND_DOUBT, Link
from gpucomp.similarity.copies.searching import Candidate, Linker
from gpucomp.similarity.copies.traits import Traits

Pair: TypeAlias = tuple[int, int]
Accepts: TypeAlias = Callable[[Link | None], bool]

# These bound the work for each item, and decide nothing about what is spare.
# Every candidate for `same` is tried, as pages of one template come in no telling order.
_MOST_FAILURES = 3  # Of an item's candidates for an edit, after which its others are not tried.
_ROUNDS = 3  # How often a tree's remaining items are compared with the best of them.
_WAVES = 5  # For so many waves, only one pair between two trees is tried at a time.
# A tree is a chain if a round leaves more items than this, and more than this share of them.
_SMALL_TREE, _CHAIN_SHARE = 32, 0.8
_SAME_FRAME = 0.05  # A transform this near to the identity leaves hope of a `same` candidate.
_SCOUTS = 4  # The members of a tree that look for items outside it.


def is_same(link: Link | None) -> bool:
    return link is not None and bool(link.same)


def is_copy(link: Link | None) -> bool:
    return link is not None


def against(linker: Linker, items: np.ndarray) -> dict[int, int]:
    """For each of the items that has one, its closest original in the reference."""
    waiting = linker.candidates(items)
    found: dict[int, int] = {}
    for _ in range(_MOST_FAILURES + 1):
        pairs = [(item, others.pop(0).item) for item, others in waiting.items() if others]
        linker.compare(pairs)
        for item, other in pairs:
            link = linker.link(item, other)
            if link and (
                item not in found or originals.is_closer(link, linker.link(item, found[item]))
            ):
                found[item] = other
                if link.same or not link.seen:
                    waiting[item] = []
                elif link.bits >= BEYOND_DOUBT:  # Only one that is the same would be better.
                    is_whole = np.allclose(link.transform, np.eye(3), atol=_SAME_FRAME)
                    waiting[item] = [rest for rest in waiting[item] if is_whole and rest.whole]
    return found


def same_trees(linker: Linker, candidates: dict[int, list[Candidate]]) -> list[list[int]]:
    """The sets of items that are connected by `same` links."""
    forest = _Forest(linker, is_same, np.arange(len(linker.sides[0].values)))
    forest.grow(candidates)
    return forest.trees()


def among_edits(
    linker: Linker,
    candidates: dict[int, list[Candidate]],
    heads: np.ndarray,
    followers: Counter[int],
    traits: Callable[[int], Traits],
    chosen: Callable[[int], bool],
) -> dict[int, int]:
    """The original of each edited copy.

    Args:
        heads: For each item, the keep among those that look the same as it, which stands for it.
        followers: How many copies each such keep has. One that has any heads a group of its own.
        chosen: Whether the user, or the kind of its file, makes an item the original.
    """
    forest = _Forest(linker, is_copy, heads)
    forest.grow(candidates)
    neighbours = _neighbours(forest.edges)
    merits = originals.merits(linker, neighbours, traits, followers)
    ranked = [
        sorted(tree, key=lambda item: (chosen(item), merits[item]), reverse=True)
        for tree in forest.trees()
    ]
    originals.put_unedited_first(linker, [tree for tree in ranked if not chosen(tree[0])])
    edited, sources = _stars(linker, ranked, forest.edges, is_copy, set(followers))
    return sources | originals.with_closest_sources(linker, edited, neighbours, ranked)


class _Forest:
    """Trees of accepted links between `heads`, each of which stands for the items that name it."""

    def __init__(self, linker: Linker, accepts: Accepts, heads: np.ndarray) -> None:
        self.linker, self.accepts, self.heads = linker, accepts, heads.tolist()
        self.parents = heads.tolist()
        self.edges: list[Pair] = []
        self.failures: Counter[int] = Counter()

    def root(self, item: int) -> int:
        parents = self.parents
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    def trees(self) -> list[list[int]]:
        found = defaultdict(list)
        for item in sorted({item for edge in self.edges for item in edge}):
            found[self.root(item)].append(item)
        return list(found.values())

    def grow(self, candidates: dict[int, list[Candidate]]) -> None:
        """Follow the candidates. A tree's own items may fill its lists, so it looks again."""
        self._follow(candidates)
        known: dict[int, int] = {}
        while True:
            owners = np.array(list(map(self.root, range(len(self.parents)))))
            sizes, scouts = np.bincount(owners), []
            by_owner = np.argsort(owners, kind="stable")
            for root in np.flatnonzero(sizes > _SCOUTS).tolist():
                if known.get(root) != sizes[root]:
                    known[root] = size = int(sizes[root])
                    first = np.searchsorted(owners, root, sorter=by_owner)
                    scouts += by_owner[first + np.arange(_SCOUTS) * size // _SCOUTS].tolist()
            if not scouts:
                return
            self.failures.clear()
            self._follow(self.linker.candidates(np.array(scouts), owners))

    def _follow(self, candidates: dict[int, list[Candidate]]) -> None:
        heads, any_frame = self.heads, self.accepts is is_copy
        waiting = {
            item: [other for other, whole in reversed(found) if whole or any_frame]
            for item, found in candidates.items()
        }
        patience = _WAVES
        while waiting:
            pairs, bridged = {}, set()
            for item, others in waiting.items():
                while others and self.root(others[-1]) == self.root(item):
                    others.pop()
                # One link joins two trees, so any other between them waits to see if it holds.
                ends = frozenset(map(self.root, (item, *others[-1:])))
                if others and (ends not in bridged or patience <= 0):
                    pairs[item] = heads[item], heads[others.pop()]
                    bridged.add(ends)
            self.linker.compare(pairs.values())
            for item, (first, second) in pairs.items():
                if not self.accepts(self.linker.link(first, second)):
                    self.failures[item] += 1
                elif self.root(first) != self.root(second):
                    self.parents[self.root(first)] = self.root(second)
                    self.edges.append((first, second))
            waiting = {
                item: others
                for item, others in waiting.items()
                if others and (self.failures[item] < _MOST_FAILURES or not any_frame)
            }
            patience -= 1


def _stars(
    linker: Linker, trees: list[list[int]], edges: list[Pair], accepts: Accepts, apart: set[int]
) -> tuple[dict[int, int], dict[int, int]]:
    """The keep of each member; and for the items that must stay `apart`, the keep they match."""
    keeps: dict[int, int] = {}
    sources: dict[int, int] = {}

    def gather(keep: int, others: Iterable[int]) -> bool:
        linked = [item for item in others if accepts(linker.link(item, keep))]
        for item in linked:
            (sources if item in apart else keeps).setdefault(item, keep)
        return any(item not in apart for item in linked)

    chains: list[list[int]] = []
    for attempt in range(_ROUNDS):
        linker.compare((item, keep) for keep, *others in trees for item in others)
        compared, trees = trees, []
        for keep, *others in compared:
            # A keep that nothing joins may yet be a copy of a later one.
            last = [] if gather(keep, others) or keep in apart else [keep]
            left = [item for item in others if item not in keeps] + last
            is_chain = attempt and len(left) > max(_SMALL_TREE, _CHAIN_SHARE * len(others))
            (chains if is_chain else trees).append(left)
        trees = [tree for tree in trees if len(tree) > 1]
    # What remains are long chains, such as a film's frames. Their known links must do.
    trees += chains
    neighbours = _neighbours(edges)
    free = {item for tree in trees for item in tree}
    for keep in (item for tree in trees for item in tree):
        if keep not in keeps and gather(
            keep, [n for n in neighbours[keep] if n in free and n not in keeps]
        ):
            free.remove(keep)
    return keeps, sources


def _neighbours(edges: list[Pair]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for first, second in edges:
        found[first].append(second)
        found[second].append(first)
    return found
