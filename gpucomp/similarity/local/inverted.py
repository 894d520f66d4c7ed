"""The inverted file, which finds the few items that share features with a query.

`backends.local.voting` describes its words and postings. The vocabulary is the same for every
collection, and so the file does not depend on the order in which it grew.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.local import Voting
from gpucomp.backends.local.layout import ranges
from gpucomp.backends.local.voting import (
    INVARIANT_WORDS,
    ITEM_SHIFT,
    MAX_ITEMS,
    WORDS,
    Effort,
    Postings,
)
from gpucomp.errors import InputError
from gpucomp.execution import Runtime, spans
from gpucomp.execution.runtime import FEEDERS
from gpucomp.io import npy
from gpucomp.similarity.local import features

#: How hard a query looks: for its copies, for its neighbours among all items, and in a search.
#: From 16 words to 40 and to 150, the votes' mean average precision on Oxford rose by 5 and 4.
FOR_COPIES, FOR_NEIGHBOURS, FOR_SEARCH = Effort(40, 500), Effort(96, 2000), Effort(240, 16_000)

_COLUMNS = {"signatures": np.uint64, "tags": np.uint32, "poses": np.uint16}
_POSTINGS_AN_ITEM = 512  # Roughly.
_RUNS_KEPT = 16  # About 30 MB.


class Shortlists(NamedTuple):
    """The items that some queries voted for, by query and then with the best first."""

    queries: np.ndarray
    items: np.ndarray
    votes: np.ndarray


class _Run(NamedTuple):
    """Some postings in the order of their words, with the distinct words and the size of each."""

    words: np.ndarray
    sizes: np.ndarray
    columns: list[np.ndarray]

    @classmethod
    def of(cls, words: np.ndarray, *columns: np.ndarray) -> _Run:
        keys = np.sort(words.astype(np.int64) << 32 | np.arange(len(words)))
        words, order = keys >> 32, keys & 0xFFFFFFFF
        firsts = np.flatnonzero(np.diff(words, prepend=-1))
        return cls(words[firsts], np.diff(firsts, append=len(words)), [c[order] for c in columns])


@dataclass(frozen=True)
class InvertedFile:
    """The features of `count` items, by word."""

    count: int
    postings: Postings
    _resident: dict[type, Postings] = field(default_factory=dict, init=False, repr=False)
    _uploading: dict[type, threading.Lock] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, values: Sequence[bytes], runtime: Runtime) -> InvertedFile:
        """The inverted file of items whose features are `values`, from `features.describe`."""
        columns = (np.empty(0, kind) for kind in _COLUMNS.values())
        empty = cls(0, Postings(np.zeros(WORDS + 1, np.int64), *columns))
        return empty.updated(np.empty(0, int), values, runtime)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], count: int) -> InvertedFile:
        """The inverse of `arrays`. They may be mapped from disk, and are not copied."""
        sizes = np.frombuffer(zlib.decompress(arrays["sizes"].tobytes()), "<u4")
        found = [(arrays[name].shape, arrays[name].dtype) for name in _COLUMNS]
        fit = found == [((sizes.sum(),), kind) for kind in _COLUMNS.values()]
        if not fit or len(sizes) != WORDS or arrays["count"].tolist() != [count]:
            raise ValueError("its arrays do not fit one another")
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        return cls(count, Postings(starts, *(arrays[name] for name in _COLUMNS)))

    def arrays(self) -> dict[str, np.ndarray]:
        """All that needs storing: 14 bytes a feature, and the words' sizes."""
        sizes = zlib.compress(np.diff(self.postings.starts).astype("<u4").tobytes(), 1)
        columns = dict(zip(_COLUMNS, self.postings[1:], strict=True))
        return {"count": np.array([self.count]), "sizes": np.frombuffer(sizes, np.uint8), **columns}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_resident": {}, "_uploading": {}}

    def updated(
        self, rows: np.ndarray, values: Sequence[bytes], runtime: Runtime, at_once: int = 128
    ) -> InvertedFile:
        """The file of `values`, among which this file's items now have these `rows`, or −1.

        It is a counting sort in two passes over `at_once` items at a time, so that little is held
        besides the result. Only the first few runs are kept from one pass to the next.
        """
        if len(values) > MAX_ITEMS:
            raise InputError(f"local features can be searched in up to {MAX_ITEMS:,} items")
        new = np.setdiff1d(np.arange(len(values)), rows)

        def run_of(backend: Backend, tile: slice | np.ndarray) -> _Run:
            if isinstance(tile, slice):
                return _Run.of(*self._renumbered(tile, rows))
            batch = features.batch_of([values[row] for row in tile.tolist()])
            return _Run.of(*backend.use(Voting).postings(batch, tile, vocabulary()))

        def runs(tiles: Sequence[slice | np.ndarray]) -> Iterator[_Run]:
            return runtime.map(run_of, tiles, "sorting features", local=True, feeders=FEEDERS)

        old = spans(len(self.postings.tags), at_once * _POSTINGS_AN_ITEM)
        tiles: list[slice | np.ndarray] = [*old, *(new[span] for span in spans(len(new), at_once))]
        sizes, kept = np.zeros(WORDS, np.int64), list[_Run]()
        for run in runs(tiles):
            sizes[run.words] += run.sizes
            kept += [run] * (len(kept) < _RUNS_KEPT)
        starts = np.append(0, sizes.cumsum())
        columns = [np.empty(starts[-1], kind) for kind in _COLUMNS.values()]
        free = starts[:-1].copy()  # Where each word's next posting goes.
        for run in chain(kept, runs(tiles[len(kept) :])):
            places = ranges(free[run.words], run.sizes)
            free[run.words] += run.sizes
            for column, part in zip(columns, run.columns, strict=True):
                column[places] = part
        return InvertedFile(len(values), Postings(starts, *columns))

    def _renumbered(self, span: slice, rows: np.ndarray) -> list[np.ndarray]:
        starts, signatures, tags, poses = self.postings
        words = np.repeat(np.arange(WORDS), np.diff(starts.clip(span.start, span.stop)))
        items, rest = np.divmod(tags[span], 1 << ITEM_SHIFT)
        now = np.append(rows, -1).take(items, mode="clip")  # A damaged tag may name no item.
        columns = words, signatures[span], now << ITEM_SHIFT | rest, poses[span]
        return [column[now >= 0] for column in columns]

    def shortlists(
        self,
        backend: Backend,
        queries: Sequence[bytes],
        k: int,
        effort: Effort = FOR_NEIGHBOURS,
        owners: np.ndarray | None = None,
        excluded: Sequence[int] | np.ndarray | None = None,
    ) -> Shortlists:
        """The k items with the most votes from each query, or as many as have any.

        Args:
            owners: A number for each item. Query q passes over the items of `excluded[q]`.
                By default an item's number is its position.
        """
        voting = backend.use(Voting)
        with self._uploading.setdefault(type(voting), threading.Lock()):
            if type(voting) not in self._resident:
                self._resident[type(voting)] = voting.resident(self.postings)
        known = self.count if owners is None else owners.astype(np.int64, copy=False)
        skipped = np.full(len(queries), -1) if excluded is None else np.asarray(excluded)
        asked = features.batch_of(queries), known, skipped, effort, k
        return Shortlists(*voting.vote(self._resident[type(voting)], vocabulary(), *asked))


@cache
def vocabulary() -> np.ndarray:
    """The shipped words, as `Voting` takes them."""
    words = np.array(npy.mapped(Path(__file__).with_name("vocabulary.npy")))
    invariant, flipped = np.split(words, [INVARIANT_WORDS])
    return np.append(invariant, np.column_stack([flipped, ~flipped]))
