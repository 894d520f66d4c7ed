"""The two tiled steps that grouping asks for: candidates for items, and links for pairs."""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from gpucomp import __version__
from gpucomp.backends import Backend
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import Rows, resumed
from gpucomp.execution.runtime import FEEDERS
from gpucomp.io.files import stamp
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.copies import links
from gpucomp.similarity.copies.links import Link, Side
from gpucomp.similarity.copies.reading import MIN_VOTE_SHARE, MIN_VOTES, Described
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.graph.match_graph import MatchGraph, as_candidates
from gpucomp.similarity.graph.verification import VOTED_WITHIN
from gpucomp.similarity.local import features
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.matching import TILE, Candidates, Matcher, tile_size
from gpucomp.similarity.options import Options

# Of the items with the most votes from a query, so many are fitted, and so many of those are kept.
# A picture with more copies than that reaches the rest through them.
_VOTED, _KEPT = 10, 6
_WHOLE_SLACK = 0.03  # Of the frame. A fit to a few blurred features is no more exact.
_PAIRS_A_TILE, _TILES_A_LANE, _EDGES_AT_ONCE = 8, 4, 1024
#: Another release may judge a pair differently, so it uses none of the links that this one stored.
_STORED_LINKS = f"links {__version__} {' '.join(Link._fields)}"


class Candidate(NamedTuple):
    """`whole` is whether it seems to have the query's own frame."""

    item: int
    whole: bool


class Linker:
    """Compares the items of two sides, which may be one, and remembers each pair.

    Among the items of an index, candidates come from its match graph, and links are stored in it.
    """

    def __init__(
        self,
        sides: tuple[Side, Side],
        searched: Described,
        runtime: Runtime,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.sides, self.searched = sides, searched
        self.runtime, self.checkpoint = runtime, checkpoint
        self.within = sides[0] is sides[1]
        self._links: dict[tuple[int, int], Link | None] = {}
        self._steps = count()  # The steps of a job always come in the same order.

    def candidates(
        self, items: np.ndarray, owners: np.ndarray | None = None
    ) -> dict[int, list[Candidate]]:
        """Each item's likely copies, the likeliest first, but for those with its own owner.

        Among the items themselves, each is by default its own owner.
        """
        values, found = self.sides[0].values, defaultdict(list)
        parts: list[np.ndarray] = []
        if owners is None and self.within:
            owners = np.arange(len(values))
            if self.searched.gallery and (self.searched.rows[items] >= 0).any():
                parts, items = self._from_graph(self.searched.gallery, items)

        def with_features(tile: np.ndarray) -> tuple[np.ndarray, list[bytes]]:
            return tile, [values[item] for item in tile.tolist()]

        if len(items):
            work = partial(_candidates, self._matcher, owners)
            parts += [rows for (rows,) in self._run(work, items, TILE, "matching", with_features)]
        for item, other, whole in chain.from_iterable(part.tolist() for part in parts):
            found[item].append(Candidate(other, bool(whole)))
        return defaultdict(list, sorted(found.items()))

    @cached_property
    def _matcher(self) -> Matcher:
        return self.searched.matcher(self.runtime)

    def _from_graph(
        self, gallery: Gallery, items: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The `_likely` copies of the items for which the graph will do, and the other items.

        It will not do for a thumbnail, nor where half the edges go to items that are not searched.
        """
        rows, values = self.searched.rows, self.sides[0].values
        known, rest = items[rows[items] >= 0], [items[rows[items] < 0]]
        item_of = np.full(len(gallery), -1)
        item_of[rows[known]] = known
        graph = MatchGraph.of(Comparison(gallery, gallery, self.runtime, Options()))
        wholes = {item: _whole(values[item]) for item in known.tolist()}
        parts = []
        for span in spans(len(known), _EDGES_AT_ONCE):
            edges = graph.outgoing(rows[known[span]])
            edges["source"], edges["target"] = item_of[edges["source"]], item_of[edges["target"]]
            lost = np.bincount(edges["source"], edges["target"] < 0)
            is_crowded = lost > VOTED_WITHIN // 2
            rest.append(np.flatnonzero(is_crowded))
            edges = edges[(edges["target"] >= 0) & ~is_crowded[edges["source"]]]
            best = np.zeros(len(lost))
            np.maximum.at(best, edges["source"], edges["votes"])
            edges = edges[
                edges["votes"] >= np.maximum(MIN_VOTE_SHARE * best, MIN_VOTES)[edges["source"]]
            ]
            parts.append(_likely(as_candidates(edges), wholes.__getitem__, wholes.__getitem__))
        return parts, np.sort(np.concatenate(rest))

    def compare(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Make `link` know these pairs."""
        new: dict[tuple[int, int], None] = {}
        for pair in pairs:
            if not self._knows(pair) and not (self.within and pair[::-1] in new):
                new[pair] = None
        keys = {pair: key for pair in new if (key := self._key(*pair))}
        with ExitStack() as stack:
            if keys and (indexed := self.sides[0].archive.indexed):
                cache = indexed.cache(_STORED_LINKS)
                put = stack.enter_context(cache.writing(self.runtime.tuning.save_seconds))
                for pair, value in zip(keys, cache.get(keys.values()), strict=True):
                    if value:
                        self._links[pair] = links.from_row(np.frombuffer(value))
                        del new[pair]
            work = partial(_links, self.sides, self.runtime.host_memory / 2)
            parts = self._run(
                work,
                np.array(list(new)),
                _PAIRS_A_TILE,
                "comparing",
                np.asarray,
                feeders=self.runtime.threads,
            )
            for row, pair in zip((row for (rows,) in parts for row in rows), new, strict=True):
                self._links[pair] = link = links.from_row(row)
                if pair in keys and (link is None or link.seen) and self._key(*pair):
                    put(keys[pair], row.tobytes())

    def _key(self, first: int, second: int) -> bytes | None:
        """The hashes of two files of an index, if both can be read and are as they were indexed."""
        archive, hashes = self.sides[0].archive, list[str]()
        for item in (first, second) if self.within else ():
            entry, path = archive.stored(item), archive.file(item)
            if entry and path and stamp(path) == entry.stamp and os.access(path, os.R_OK):
                hashes += filter(None, [entry.content])
        return "".join(hashes).encode() if len(hashes) == 2 else None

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
        items: np.ndarray,
        most: int,
        label: str,
        filled: Callable[[np.ndarray], object],
        feeders: int = FEEDERS,
    ) -> Iterator[Rows]:
        """In tiles of at `most` so many. A small job has small ones, so every thread gets some."""

        def run(todo: Sequence[np.ndarray]) -> Iterator[Rows]:
            local = len(todo) < self.runtime.tuning.min_remote_tiles
            return self.runtime.map(
                work, map(filled, todo), label, total=len(todo), local=local, feeders=feeders
            )

        lanes = max(min(feeders, self.runtime.threads), self.runtime.workers.lanes)
        size = min(tile_size(most, self.runtime), len(items) // (_TILES_A_LANE * lanes) + 1)
        tiles = [items[span] for span in spans(len(items), size)]
        # What an index has stored meanwhile changes the items of a step.
        name = f"{self.within}-{next(self._steps)}-{label}-{size}-{zlib.crc32(items.tobytes())}"
        return resumed(self.checkpoint, name, tiles, run)


def _whole(value: bytes) -> Features:
    """Only the feature that stands for the whole picture."""
    return Features(value[:1], Features.unpack(value).codes[:1].copy())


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
    found = coarse.candidates(backend, queries, _VOTED, None, owners, excluded)
    rows = _likely(found, lambda at: _whole(queries[at]), lambda at: _whole(matcher.values[at]))
    rows[:, 0] = items[rows[:, 0]]
    return (rows,)


def _likely(
    found: Candidates, ours: Callable[[int], Features], theirs: Callable[[int], Features]
) -> np.ndarray:
    """Rows of a query, an item that may be its copy, and whether they seem to have one frame."""
    asking, others, supports = (a.tolist() for a in (*found[:2], found.fits.supports))
    rows: dict[int, list[tuple[int, int, bool]]] = defaultdict(list)
    for at in np.lexsort((-found.fits.supports, found.queries)).tolist():
        query, other = asking[at], others[at]
        if len(own := rows[query]) == _KEPT:
            continue
        if supports[at] >= links.PLAUSIBLE:
            if links.may_overlap(transform := found.fits.transforms[at]):
                own.append((query, other, links.is_whole(transform, _WHOLE_SLACK)))
        elif links.whole_transform(ours(query), theirs(other)) is not None:
            own.append((query, other, True))
    return np.array([row for own in rows.values() for row in own], np.int64).reshape(-1, 3)


def _links(sides: tuple[Side, Side], memory: float, backend: Backend, pairs: np.ndarray) -> Rows:
    found = links.compare(sides, pairs.tolist(), memory, backend)
    return (np.array(list(map(links.to_row, found))),)
