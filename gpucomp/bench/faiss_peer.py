"""FAISS as the peer of the shortlist, tuned on the same sample to the same recall.

FAISS cannot compute the context distance. So it gets the shortlist's own projected vectors and
penalties, and its candidates are scored by the shortlist's own exact code.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import faiss
import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution import Runtime, spans
from gpucomp.similarity.nearest.shortlist.searching import ShortlistSearch

_K = 10
_CANDIDATES = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_EFFORTS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_MOST_IN_A_GRAPH = 100_000  # Building the graph of a million takes longer than the whole search.
_PAIR_SECONDS = 2.5e-6  # Of one thread, for choosing among the settings that reach the recall.


@dataclass(frozen=True)
class Peer:
    search: ShortlistSearch
    runtime: Runtime
    name: str
    index: Any
    effort: int = 0
    candidates: int = 0
    recall: float = 0.0

    def __str__(self) -> str:
        return f"{self.name}, {self._setting} {self._value}, {self.candidates} candidates"

    @property
    def _setting(self) -> str:
        return "efSearch" if "HNSW" in self.name else "nprobe"

    @property
    def _value(self) -> int:
        return 4 * self.effort if "HNSW" in self.name else self.effort

    @classmethod
    def fastest(
        cls,
        search: ShortlistSearch,
        sample: np.ndarray,
        kth: np.ndarray,
        recall: float,
        runtime: Runtime,
        tiny: bool,
    ) -> Peer:
        """Of several indexes and settings that reach `recall`, or come nearest to it."""
        faiss.omp_set_num_threads(runtime.threads)
        cells = len(search.shortlist.centroids)
        names = [f"IVF{cells},SQ8"]
        if not tiny:
            names += [f"IVF{cells},PQ{_width(search) // 2}x4fsr", f"IVF{cells},Flat"]
            names += ["HNSW32,SQ8"] * (len(search.gallery) <= _MOST_IN_A_GRAPH)
        peers = (cls(search, runtime, name, _filled(search, name)) for name in names)
        tuned = (found for peer in peers for found in peer._settings(sample, kth, recall))
        return min(tuned, key=lambda found: (max(0, recall - found[0].recall), found[1]))[0]

    def _settings(
        self, sample: np.ndarray, kth: np.ndarray, recall: float
    ) -> Iterator[tuple[Peer, float]]:
        """For rising efforts, the fewest candidates that reach `recall`, and the likely time."""
        signatures = self.search.gallery.block(sample).signatures(Backend())
        reached = 0
        for effort in _EFFORTS:
            peer = replace(self, effort=effort, candidates=_CANDIDATES[-1])
            rows = peer._rows(signatures, sample)
            costs = self.search.costs(signatures, np.arange(len(sample)), rows, self.runtime)
            recalls = np.minimum((costs <= kth * (1 + 1e-6)).cumsum(axis=1), _K).mean(axis=0) / _K
            count = next((n for n in _CANDIDATES if recalls[n - 1] >= recall), _CANDIDATES[-1])
            peer = replace(peer, candidates=count, recall=float(recalls[count - 1]))
            start = time.perf_counter()
            peer._rows(signatures, sample)
            scoring = _PAIR_SECONDS * count * len(sample) / self.runtime.threads
            yield peer, time.perf_counter() - start + scoring
            if (reached := reached + (peer.recall >= recall)) == 3:
                return

    def _rows(self, signatures: np.ndarray, own: np.ndarray) -> np.ndarray:
        vectors = self.search.project(signatures, Backend())
        padded = np.pad(vectors, [(0, 0), (0, _width(self.search) - vectors.shape[1])])
        faiss.ParameterSpace().set_index_parameter(self.index, self._setting, self._value)
        places = self.index.search(padded, self.candidates)[1]
        rows = np.where(places < 0, -1, self.search.shortlist.rows[places])
        return np.where(rows == own[:, None], -1, rows)

    def nearest(self, own: np.ndarray) -> np.ndarray:
        """The ten nearest of some of the gallery's rows."""
        signatures = self.search.gallery.block(own).signatures(Backend())
        rows = self._rows(signatures, own)
        costs = self.search.costs(signatures, np.arange(len(own)), rows, self.runtime)
        return np.take_along_axis(rows, costs.argsort(axis=1)[:, :_K], 1)


def _width(search: ShortlistSearch) -> int:
    """With a column for the penalty, and a multiple of 16 for FAISS's quick paths."""
    return int(search.shortlist.codes.shape[1]) // 16 * 16 + 16


def _filled(search: ShortlistSearch, name: str) -> Any:
    shortlist, cells = search.shortlist, search.shortlist.cells

    def vectors(at: slice) -> np.ndarray:
        whole = shortlist.centroids[cells[at]] + shortlist.codes[at] * shortlist.steps[at, None]
        both = np.column_stack([whole, np.sqrt(shortlist.penalties[at])])
        return np.pad(both, [(0, 0), (0, _width(search) - both.shape[1])])

    index = faiss.index_factory(_width(search), name)
    index.train(vectors(slice(None, None, max(1, len(cells) // (40 * len(shortlist.centroids))))))
    for span in spans(len(cells), 65536):
        index.add(vectors(span))
    return index
