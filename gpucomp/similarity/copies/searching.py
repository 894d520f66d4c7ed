"""The two tiled steps that grouping asks for: candidates for items, and links for pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint, Runtime
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import Rows, resumed
from gpucomp.similarity.copies import links
from gpucomp.similarity.copies.links import Link, Side
from gpucomp.similarity.copies.reading import tiles_of
from gpucomp.similarity.local import features
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.matching import TILE, Matcher

_VOTED, _KEPT = 10, 6


class Candidate(NamedTuple):
    """`whole` is whether it seems to have the query's own frame."""

    item: int
    whole: bool


class Linker:
    """Compares the items of two sides, which may be one, and remembers each pair."""

    def __init__(
        self,
        sides: tuple[Side, Side],
        matcher: Matcher,
        runtime: Runtime,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.sides, self.matcher = sides, matcher
        self.runtime, self.checkpoint = runtime.on_host(), checkpoint
        self.within = sides[0] is sides[1]
        self._links: dict[tuple[int, int], Link | None] = {}
        self._steps = count()  # The steps of a job always come in the same order.

    def candidates(
        self, items: np.ndarray, owners: np.ndarray | None = None
    ) -> dict[int, list[Candidate]]:
        """Each item's likely copies, the likeliest first, but for those with its own owner."""
        values, found = self.sides[0].values, defaultdict(list)
        work = partial(_candidates, self.matcher, owners)

        def with_features(tile: np.ndarray) -> tuple[np.ndarray, list[bytes]]:
            return tile, [values[item] for item in tile.tolist()]

        for (rows,) in self._run(work, tiles_of(items, TILE), "matching", with_features):
            for item, other, whole in rows.tolist():
                found[item].append(Candidate(other, bool(whole)))
        return found

    def compare(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Make `link` know these pairs."""
        new: dict[tuple[int, int], None] = {}
        for pair in pairs:
            if not self._knows(pair) and not (self.within and pair[::-1] in new):
                new[pair] = None
        work = partial(_links, self.sides, self.runtime.host_memory / 2)
        tiles = tiles_of(np.array(list(new)), 8)
        parts = self._run(work, tiles, "comparing", lambda tile: tile)
        found = [links.from_row(row) for (rows,) in parts for row in rows]
        self._links.update(zip(new, found, strict=True))

    def _knows(self, pair: tuple[int, int]) -> bool:
        return pair in self._links or (self.within and pair[::-1] in self._links)

    def link(self, first: int, second: int) -> Link | None:
        """The link of a pair that has been compared, if it has one."""
        if (first, second) in self._links:
            return self._links[first, second]
        back = self._links[second, first]
        return back and back.inverse()

    def _run(
        self,
        work: Callable[..., Rows],
        tiles: list[np.ndarray],
        label: str,
        filled: Callable[[np.ndarray], object],
    ) -> Iterator[Rows]:
        def run(todo: Sequence[np.ndarray]) -> Iterator[Rows]:
            local = len(todo) < self.runtime.tuning.min_remote_tiles
            return self.runtime.map(work, map(filled, todo), label, total=len(todo), local=local)

        name = "within" if self.within else "against"
        return resumed(self.checkpoint, f"{name}{next(self._steps)}", tiles, run)


def _candidates(
    matcher: Matcher,
    owners: np.ndarray | None,
    backend: Backend,
    tile: tuple[np.ndarray, list[bytes]],
) -> Rows:
    items, queries = tile
    excluded = None if owners is None else owners[items]
    queries = list(map(features.coarse, queries))
    coarse = replace(matcher, values=Mapped(features.coarse, matcher.values))
    asking, others, _, fits = coarse.candidates(backend, queries, _VOTED, None, owners, excluded)
    rows: dict[int, list[tuple[int, int, bool]]] = defaultdict(list)
    for at in np.lexsort((-fits.supports, asking)).tolist():
        query, other, transform = asking[at], others[at], fits.transforms[at]
        if len(own := rows[query]) == _KEPT:
            continue
        if fits.supports[at] >= links.PLAUSIBLE:
            if links.may_overlap(transform):
                own.append((items[query], other, links.is_whole(transform, 0.03)))
        else:
            pair = map(Features.unpack, (queries[query], matcher.values[other]))
            if links.whole_transform(*pair) is not None:
                own.append((items[query], other, True))
    return (np.array([row for own in rows.values() for row in own], np.int64).reshape(-1, 3),)


def _links(sides: tuple[Side, Side], memory: float, backend: Backend, pairs: np.ndarray) -> Rows:
    found = (links.compare(sides, first, second, memory) for first, second in pairs.tolist())
    return (np.array(list(map(links.to_row, found))),)
