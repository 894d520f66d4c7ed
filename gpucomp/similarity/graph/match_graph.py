"""The match graph: each item's candidates in its own gallery, and the geometric fit to each.

An item's outgoing edges are computed once, and an index keeps them. A new item is matched against
all the others, so each pair has been tried by at least the later of its two items.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gpucomp.execution import Checkpoint, spans
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.resuming import joined
from gpucomp.execution.rows import Spool
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.graph import verification
from gpucomp.similarity.graph.candidates import nearest_of
from gpucomp.similarity.graph.verification import VOTED_WITHIN
from gpucomp.similarity.index.contents import IndexedItems
from gpucomp.similarity.local import features
from gpucomp.similarity.local.geometry import Fits
from gpucomp.similarity.local.matching import Candidates

#: An edge, with a field for each of those of `Fits`.
EDGE = np.dtype(
    [("source", "<i8"), ("target", "<i8"), ("votes", "<f4")]
    + [(name, like.dtype, like.shape[1:]) for name, like in Fits.none(0)._asdict().items()]
)

_FORMAT = 1  # Of the stored edges. Raise it with any change to how they are found.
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
    ) -> MatchGraph:
        """The graph of the comparison's gallery. Only what an index has not stored is computed.

        Args:
            degree: How many of the items with the most votes are tried, besides the look-alikes.
        """
        gallery = comparison.gallery

        def build() -> MatchGraph:
            parts = outgoing(comparison, np.arange(len(gallery)), degree, checkpoint, store=True)
            spool = Spool(comparison.runtime)
            spool.append((np.empty(0, EDGE),))
            return cls(len(gallery), spool.filled((part,) for part in parts)[0])

        return gallery.derived(("match graph", degree, comparison.options.exact), build)

    def around(self, rows: np.ndarray) -> np.ndarray:
        """The edges from these rows, and the matched ones to them, reversed.

        They are in the order of their sources. Of a pair's two edges, the better fit is given.
        """
        own, others = (self.edges[_runs(*index, rows)] for index in self._by_ends)
        back = Candidates(
            others["target"], others["source"], others["votes"], fits_of(others).inverse()
        )
        edges = np.concatenate([own, as_edges(back)])
        edges = edges[np.lexsort((-edges["supports"], edges["target"], edges["source"]))]
        return edges[np.unique(edges["source"] * self.count + edges["target"], True)[1]]

    def verified_pairs(self) -> np.ndarray:
        """One edge for each pair that is verified, from its lower row to its higher."""
        edges = self.around(np.arange(self.count))
        return edges[fits_of(edges).verified & (edges["source"] < edges["target"])]

    @cached_property
    def _by_ends(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The places of all edges by source, and of the matched by target, as in a CSR matrix."""
        matched = np.flatnonzero(fits_of(self.edges).matched)
        found = []
        for places, end in ((np.arange(len(self.edges)), "source"), (matched, "target")):
            ends = self.edges[end][places]
            starts = np.append(0, np.bincount(ends, minlength=self.count).cumsum())
            found.append((places[np.argsort(ends, kind="stable")], starts))
        return found


def _runs(values: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[starts[row] : starts[row + 1]]` for each of `rows`, joined."""
    sizes = starts[rows + 1] - starts[rows]
    return values[np.arange(sizes.sum()) + np.repeat(starts[rows + 1] - sizes.cumsum(), sizes)]


def outgoing(
    comparison: Comparison,
    rows: np.ndarray,
    degree: int = VOTED_WITHIN,
    checkpoint: Checkpoint | None = None,
    store: bool = False,
) -> Iterator[np.ndarray]:
    """The edges from these rows of the gallery, in parts: first those that an index has stored.

    Args:
        store: Add the others to the index.
    """
    gallery, items = comparison.gallery, comparison.gallery.collection
    within = replace(comparison, queries=gallery)
    if not (isinstance(items, IndexedItems) and items.serves(gallery.method)):
        yield from _computed(within, rows, degree, checkpoint)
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
            put = stack.enter_context(stored.cache.writing(comparison.runtime.tuning.save_seconds))
        for edges in _computed(within, rows, degree, checkpoint):
            if put:
                for key, value in stored.records(edges):
                    put(key, value)
            yield edges


class _StoredEdges:
    """An item's record has the size of the index at the time, and its edges with keys for rows."""

    def __init__(self, within: Comparison, degree: int) -> None:
        items = within.gallery.collection
        assert isinstance(items, IndexedItems)
        self.cache = items.cache(f"edges/{_FORMAT} {degree} {features.VERSION} {_LAYOUT}")
        self.keys, self.slots = items.keys(within.gallery.positions), items.contents.meta.slots
        self.by_key = np.argsort(self.keys)
        self.sorted_keys = self.keys[self.by_key]

    def records(self, edges: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
        keyed = edges.copy()
        keyed["source"], keyed["target"] = self.slots, self.keys[edges["target"]]
        sources, starts = np.unique(edges["source"], return_index=True)
        for key, own in zip(self.keys[sources], np.split(keyed, starts[1:]), strict=False):
            if key >= 0:
                yield key.tobytes(), own[own["target"] >= 0].tobytes()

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
    within: Comparison, rows: np.ndarray, degree: int, checkpoint: Checkpoint | None
) -> Iterator[np.ndarray]:
    """Each part has all the edges of its sources, in their order."""
    if len(within.gallery) < 2 or not len(rows):
        return
    if len(rows) < len(within.gallery):
        checkpoint = None  # Its records are of all the rows.
    near = joined(nearest_of(within, rows, verification.LOOK_ALIKES, checkpoint))[0]
    values = within.gallery.features(within.runtime)
    asked = Mapped(values.__getitem__, rows.tolist())
    yield from map(as_edges, verification.candidates(within, rows, asked, degree, near, checkpoint))
