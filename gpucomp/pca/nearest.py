"""Nearest neighbours among coefficients, and the labels that they lead to."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.ranking import Ranking
from gpucomp.errors import InputError
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.io.items import Collection
from gpucomp.io.labels import Labels, labels_of
from gpucomp.pca import solvers

NEEDS = (*solvers.NEEDS, Ranking)
_QUERIES = 256

#: Given a span of queries and one of the gallery, marks the pairs to leave out.
Barred: TypeAlias = Callable[[slice, slice], np.ndarray]


class Answers(NamedTuple):
    """A label and a score for each query that could be read. None stands for "unknown"."""

    names: list[str]
    labels: list[str | None]
    scores: np.ndarray

    def accuracy(self, truth: Sequence[object] | np.ndarray) -> float:
        """The share of the queries whose label is the one in `truth`."""
        return float(np.mean([a == str(b) for a, b in zip(self.labels, truth, strict=True)]))


def labels_for(collection: Collection, positions: np.ndarray, labels: Labels) -> list[str]:
    """The labels of the items at `positions`, as text."""
    if labels is None or isinstance(labels, str | os.PathLike):
        return labels_of(names_at(collection, positions), labels)
    if len(labels) != len(collection):
        raise InputError(f"there are {len(labels)} labels for {len(collection)} images")
    return [str(labels[position]) for position in positions.tolist()]


def names_at(collection: Collection, positions: np.ndarray) -> list[str]:
    return [collection.names[position] for position in positions.tolist()]


def shortlist(
    gallery: np.ndarray,
    queries: np.ndarray,
    count: int,
    runtime: Runtime,
    barred: Barred | None = None,
) -> np.ndarray:
    """The indices of each query's `count` nearest gallery rows, in float32; -1 for no row."""
    # |g − q|² ranks as |g|² − 2 g·q does, which one product gives once each side has a column more.
    right = np.column_stack([gallery, (gallery**2).sum(axis=1)]).astype(np.float32)
    left = np.column_stack([-2 * queries, np.ones(len(queries))]).astype(np.float32)
    right, left = runtime.backend.upload(right), runtime.backend.upload(left)

    def job(runtime: Runtime) -> np.ndarray:
        # Small tiles, since each is ranked straight after a product that does little work on it.
        most = runtime.backend.use(LinearAlgebra).tile_values // 8 // _QUERIES
        parts = spans(len(gallery), fitting(runtime.tile_memory // 2, 8 * _QUERIES, most))

        def work(backend: Backend, span: slice) -> Array:
            ranking = backend.use(Ranking)
            best = ranking.vacant(span.stop - span.start, count)
            for part in parts:
                tile = left[span] @ right[part].T
                if barred:
                    tile[backend.upload(barred(span, part))] = np.inf
                ranking.keep_rows(best, tile, part.start)
            return ranking.unpack(best)[1]

        found = runtime.map(work, spans(len(queries), _QUERIES), "finding neighbours", local=True)
        return runtime.backend.download(runtime.backend.xp.concatenate(list(found)))

    return runtime.shrinking(job)


def closest(
    gallery: np.ndarray, queries: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest candidate and its exact distance, or -1 and infinity if it has none."""
    candidates = np.sort(candidates, axis=1)  # Ties go to the lower index.
    squares = np.empty(candidates.shape)
    for span in spans(
        len(queries), fitting(1 << 20, 8 * candidates[0].size * len(queries[0]), 4096)
    ):
        differences = np.subtract(gallery[candidates[span]], queries[span, None], dtype=np.float64)
        squares[span] = np.einsum("qcd,qcd->qc", differences, differences)
    squares[candidates < 0] = np.inf
    best = np.arange(len(queries)), squares.argmin(axis=1)
    return candidates[best], np.sqrt(squares[best])
