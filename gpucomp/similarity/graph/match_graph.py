"""The match graph: each item's candidates in its own gallery, and the geometric fit to each.

An item's outgoing edges are computed once, and an index keeps them. A new item is matched against
all the others, so each pair has been tried by at least the later of its two items.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gpucomp.backends.local.layout import ranges
from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import joined
from gpucomp.execution.rows import Spool
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.graph import verification
from gpucomp.similarity.graph.candidates import nearest_of
from gpucomp.similarity.graph.verification import LOOK_ALIKES, VOTED_WITHIN
from gpucomp.similarity.index.contents import IndexedItems
from gpucomp.similarity.local import features
from gpucomp.similarity.local.geometry import Fits
from gpucomp.similarity.local.matching import Candidates

#: An edge, with a field for each of those of `Fits`.
EDGE = np.dtype(
    [("source", "<i8"), ("target", "<i8"), ("votes", "<f4")]
    + [(name, like.dtype, like.shape[1:]) for name, like in Fits.none(0)._asdict().items()]
)

_FORMAT = 2  # Of the stored edges. Raise it with any change to how they are found.
_LAYOUT = zlib.crc32(str(EDGE).encode())
_LOADED_AT_ONCE = 4096


def fits_of(edges: np.ndarray) -> Fits:
    return Fits(*(edges[name] for name in Fits._fields))


def as_edges(found: Candidates) -> np.ndarray:
    edges = np.empty(len(found.items), EDGE)
    for name, values in zip(EDGE.names or (), found.arrays(), strict=True):
        edges[name] = values
    return edges


def as_candidates(edges: np.ndarray) -> Candidates:
    return Candidates(edges["source"], edges["target"], edges["votes"], fits_of(edges))


class MatchGraph:
    """The `EDGE`s between `count` rows of a gallery, in any order."""

    def __init__(self, count: int, edges: np.ndarray) -> None:
        self.count, self.edges = count, edges

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        degree: int = VOTED_WITHIN,
        checkpoint: Checkpoint | None = None,
        near: np.ndarray | None = None,
    ) -> MatchGraph:
        """The graph of the comparison's gallery. Only what an index has not stored is computed.

        Args:
            degree: How many of the items with the most votes are tried, besides the look-alikes.
            near: Each item's nearest rows by the context distance, if they are known.
        """
        gallery, within = comparison.gallery, _within(comparison)

        def build() -> MatchGraph:
            compute = partial(_computed, within, degree, checkpoint, near)
            parts = _edges_from(within, np.arange(len(gallery)), degree, compute, store=True)
            spool = Spool(comparison.runtime)
            spool.append((np.empty(0, EDGE),))
            return cls(len(gallery), spool.filled((part,) for part in parts)[0])

        return gallery.derived(("match graph", degree, comparison.options.exact), build)

    def outgoing(self, rows: np.ndarray) -> np.ndarray:
        """The edges from these rows, in their order."""
        return self.edges[_runs(*self._by_ends[0], rows)]

    def around(self, rows: np.ndarray, most: int | None = None) -> np.ndarray:
        """The edges from these rows, and the matched ones to them, reversed.

        They are in the order of their sources. Of a pair's two edges, the better fit is given.

        Args:
            most: Of the edges to a row, only this many of the best are taken.
        """
        others = self.edges[_runs(*self._by_ends[1], rows, most)]
        back = Candidates(
            others["target"], others["source"], others["votes"], fits_of(others).inverse()
        )
        edges = np.concatenate([self.outgoing(rows), as_edges(back)])
        edges = edges[np.lexsort((-edges["supports"], edges["target"], edges["source"]))]
        return edges[np.unique(edges["source"] * self.count + edges["target"], True)[1]]

    def matched_pairs(self) -> np.ndarray:
        """One edge for each pair that is verified or partial, from its lower row to its higher."""
        parts = (self.around(np.arange(self.count)[s]) for s in spans(self.count, _LOADED_AT_ONCE))
        return np.concatenate([e[fits_of(e).matched & (e["source"] < e["target"])] for e in parts])

    @cached_property
    def _by_ends(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The places of all edges by source, and of the matched by target, as in a CSR matrix."""
        matched = np.flatnonzero(fits_of(self.edges).matched)
        found = []
        for places, end in ((np.arange(len(self.edges)), "source"), (matched, "target")):
            ends = self.edges[end][places]
            starts = np.append(0, np.bincount(ends, minlength=self.count).cumsum())
            found.append((places[np.lexsort((-self.edges["supports"][places], ends))], starts))
        return found


def _runs(
    values: np.ndarray, starts: np.ndarray, rows: np.ndarray, most: int | None = None
) -> np.ndarray:
    """`values[starts[row] : starts[row + 1]][:most]` for each of `rows`, joined."""
    sizes = (starts[rows + 1] - starts[rows]).clip(0, most)
    return values[ranges(starts[rows], sizes)]


class PartialGraph:
    """The edges from only those rows of a gallery that are asked for. No index stores them."""

    def __init__(self, comparison: Comparison) -> None:
        self._within = _within(comparison)
        key = "partial graph", comparison.options.exact
        self._known: dict[int, np.ndarray] = comparison.gallery.derived(key, dict)

    def outgoing(self, rows: np.ndarray) -> np.ndarray:
        """As in `MatchGraph`."""
        known, none = self._known, np.empty(0, EDGE)
        new = np.array([row for row in rows.tolist() if row not in known], int)
        compute = partial(_computed, self._within, VOTED_WITHIN, None, None)
        for edges in _edges_from(self._within, new, VOTED_WITHIN, compute):
            known.update(_by_source(edges))
        return np.concatenate([none, *(known.get(row, none) for row in rows.tolist())])


def _within(comparison: Comparison) -> Comparison:
    return replace(comparison, queries=comparison.gallery)


def _by_source(edges: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    sources, starts = np.unique(edges["source"], return_index=True)
    return zip(sources.tolist(), np.split(edges, starts[1:]), strict=False)


def _edges_from(
    within: Comparison,
    rows: np.ndarray,
    degree: int,
    compute: Callable[[np.ndarray], Iterator[np.ndarray]],
    store: bool = False,
) -> Iterator[np.ndarray]:
    """The edges from these rows, in parts: first those that an index has stored.

    Args:
        store: Add the others to the index.
    """
    gallery, items = within.gallery, within.gallery.collection
    if not (isinstance(items, IndexedItems) and items.serves(gallery.method)):
        yield from compute(rows)
        return
    stored = gallery.derived(("stored edges", degree), partial(_StoredEdges, within, degree))
    missing = []
    for span in spans(len(rows), _LOADED_AT_ONCE):
        edges, lacking = stored.load(rows[span])
        missing.append(lacking)
        yield edges
    if not len(rows := np.concatenate([rows[:0], *missing])):
        return
    with ExitStack() as stack:
        put = None
        # Edges that were found among only some of the items would be wrong for all of them.
        if store and len(gallery) + len(items.stale) >= len(items.contents.entries):
            put = stack.enter_context(stored.cache.writing(within.runtime.tuning.save_seconds))
        for edges in compute(rows):
            if put:
                for key, value in stored.records(edges):
                    put(key, value)
            yield edges


class _StoredEdges:
    """An item's record has the size of the index at the time, and its edges with keys for rows."""

    def __init__(self, within: Comparison, degree: int) -> None:
        items = within.gallery.collection
        assert isinstance(items, IndexedItems)
        self.cache = items.cache(f"edges {_FORMAT} {degree} {features.VERSION} {_LAYOUT}")
        self.keys, self.slots = items.keys(within.gallery.positions), items.contents.meta.slots
        self.by_key = np.argsort(self.keys)
        self.sorted_keys = self.keys[self.by_key]

    def records(self, edges: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
        for row, own in _by_source(edges.copy()):
            if self.keys[row] >= 0:
                own["source"], own["target"] = self.slots, self.keys[own["target"]]
                yield self.keys[row].tobytes(), own[own["target"] >= 0].tobytes()

    def load(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the rows whose records still hold, and the other rows.

        A record no longer holds once the index has doubled, or half of its targets have gone.
        """
        values = [value or b"" for value in self.cache.get(map(np.int64.tobytes, self.keys[rows]))]
        edges = np.frombuffer(b"".join(values), EDGE).copy()
        sizes = np.array([len(value) // EDGE.itemsize for value in values])
        owners = np.repeat(np.arange(len(rows)), sizes)
        places = np.searchsorted(self.sorted_keys, edges["target"]).clip(max=len(self.keys) - 1)
        kept = (self.sorted_keys[places] == edges["target"]) & (2 * edges["source"] > self.slots)
        holds = 2 * np.bincount(owners[kept], minlength=len(rows)) > sizes
        edges["source"], edges["target"] = rows[owners], self.by_key[places]
        return edges[kept & holds[owners]], rows[~holds]


def _computed(
    within: Comparison,
    degree: int,
    checkpoint: Checkpoint | None,
    near: np.ndarray | None,
    rows: np.ndarray,
) -> Iterator[np.ndarray]:
    """Each part has all the edges of its sources, in their order."""
    if len(within.gallery) < 2 or not len(rows):
        return
    if len(rows) < len(within.gallery):
        checkpoint = None  # Its records are of all the rows.
    if near is None:
        near = joined(nearest_of(within, rows, LOOK_ALIKES))[0]
    else:
        near = near[rows, :LOOK_ALIKES]
    values = within.gallery.features(within.runtime)
    asked = Mapped(values.__getitem__, rows.tolist())
    yield from map(as_edges, verification.candidates(within, rows, asked, degree, near, checkpoint))
