"""Building a shortlist, tuning it on the gallery's own items, and adding to it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.execution.rows import Spool
from gpucomp.similarity import nearest
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.nearest.shortlist.searching import ShortlistSearch
from gpucomp.similarity.nearest.shortlist.structure import (
    PENALTY,
    Projection,
    Shortlist,
    centroid_costs,
    embedded,
    hashes_of,
)

COMPONENTS = 384

_SAMPLE_VALUES = 1 << 25
_SAMPLES_A_CELL, _ROUNDS = 32, 8
_AT_ONCE = 1024
_TUNING_QUERIES, _TUNING_K = 300, 10
# The cells must hold this share of the exact nearest, and the whole search find this share.
_CELL_RECALL, _TARGET_RECALL = 0.9956, 0.985
_LEAST_PROBES = 8
RERANK_MARGINS = (0.35, 0.4, 0.45, 0.5, 0.6, 0.8, 1.0)


class _Encoded(NamedTuple):
    """Some items' columns of a `Shortlist`, and their cells, in any order."""

    cells: np.ndarray
    codes: np.ndarray
    steps: np.ndarray
    biases: np.ndarray
    rows: np.ndarray
    penalties: np.ndarray
    hashes: np.ndarray
    hashed_rows: np.ndarray


def built(gallery: Gallery, runtime: Runtime) -> Shortlist:
    """A new shortlist, tuned to the gallery."""
    runtime = replace(runtime, cluster=None)
    projection = _projection(gallery, runtime)
    centroids = _centroids(gallery, projection, runtime)
    parts = _encoded(gallery, np.arange(len(gallery)), projection, centroids, runtime)
    fitted = {"mean": projection.mean, "components": projection.components, "centroids": centroids}
    shortlist = Shortlist(
        **{name: runtime.backend.download(array) for name, array in fitted.items()},
        **_arranged(parts, len(centroids), runtime),
        counts=np.array([len(gallery), 0]),
    )
    return _tuned(shortlist, gallery, runtime)


def updated(old: Shortlist, rows: np.ndarray, gallery: Gallery, runtime: Runtime) -> Shortlist:
    """The shortlist of `gallery`, in which the items of `old` now have these `rows`, or −1."""
    search = ShortlistSearch.of(gallery, old, runtime.backend)
    new = np.setdiff1d(np.arange(len(gallery)), rows)
    added = _encoded(gallery, new, search.projection, search.partition.centroids, runtime)
    columns = _arranged(chain(_renumbered(old, rows), added), len(old.centroids), runtime)
    return old._replace(**columns, counts=old.counts + np.array([0, len(new)]))


def is_outgrown(shortlist: Shortlist, rows: np.ndarray, gallery: Gallery) -> bool:
    """Whether more items would have been added than it was built from."""
    built_from, added = shortlist.counts.tolist()
    return bool(added + len(gallery) - (rows >= 0).sum() > built_from)


def _sample(count: int, size: int) -> np.ndarray:
    """A stratified sample of the rows, so that their order does not matter."""
    cuts = np.arange(min(size, count) + 1) * count // min(size, count)
    return np.random.default_rng(size).integers(cuts[:-1], cuts[1:])


def _projection(gallery: Gallery, runtime: Runtime) -> Projection:
    from gpucomp import pca

    backend, specification = runtime.backend, gallery.method.specification
    assert specification is not None
    sample = gallery.block(_sample(len(gallery), _SAMPLE_VALUES // specification.width))
    rows = pca.Rows.of(embedded(specification, sample.signatures(backend), backend))
    basis = pca.fit(rows, pca.UpTo(COMPONENTS), runtime)
    mean, components = (
        backend.upload(a.astype(np.float32)) for a in (basis.mean, basis.components)
    )
    return Projection(specification, mean, components)


def _batches(rows: np.ndarray, gallery: Gallery, runtime: Runtime) -> list[np.ndarray]:
    size = fitting(runtime.tile_memory / 4, 8 * gallery.signatures.shape[1], _AT_ONCE)
    return [rows[span] for span in spans(len(rows), size)]


def _centroids(gallery: Gallery, projection: Projection, runtime: Runtime) -> Array:
    """Lloyd's k-means on a sample."""
    backend, count = runtime.backend, min(len(gallery), 2 * math.isqrt(len(gallery)))
    batches = _batches(_sample(len(gallery), _SAMPLES_A_CELL * count), gallery, runtime)

    def project(backend: Backend, rows: np.ndarray) -> Array:
        return projection.project(gallery.block(rows).signatures(backend), backend)[0]

    parts = list(runtime.map(project, batches, "sampling"))
    vectors = backend.download(backend.xp.concatenate(parts))
    centroids = vectors[_sample(len(vectors), count)]

    def assign(centroids: Array, backend: Backend, part: Array) -> np.ndarray:
        return backend.download(centroid_costs(part, centroids).argmin(axis=1))

    for _ in range(_ROUNDS):
        work = partial(assign, backend.upload(centroids))
        cells = np.concatenate(list(runtime.map(work, parts, "clustering")))
        order = np.argsort(cells, kind="stable")
        filled, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
        centroids[filled] = np.add.reduceat(vectors[order], starts) / sizes[:, None]
    return backend.upload(centroids)


def _encoded(
    gallery: Gallery, rows: np.ndarray, projection: Projection, centroids: Array, runtime: Runtime
) -> Iterator[_Encoded]:
    """These rows in batches. A code is a vector's offset from its centroid, rounded to 8 bits."""

    def encode(backend: Backend, rows: np.ndarray) -> _Encoded:
        xp, signatures = backend.xp, gallery.block(rows).signatures(backend)
        vectors, lost = projection.project(signatures, backend)
        cells = centroid_costs(vectors, centroids).argmin(axis=1)
        offsets = vectors - centroids[cells]
        steps = xp.maximum(abs(offsets).max(axis=1), np.float32(1e-20)) / 127
        codes = xp.rint(offsets / steps[:, None])
        penalties = np.float32(PENALTY) * lost
        biases = (codes * codes).sum(axis=1) * steps * steps + penalties
        hashes = hashes_of(backend.download(signatures))
        found = cells, codes.astype(np.int8), steps, biases, rows, penalties, hashes, rows
        return _Encoded._make(map(backend.download, found))

    return runtime.map(encode, _batches(rows, gallery, runtime), "shortlisting", local=True)


def _renumbered(old: Shortlist, rows: np.ndarray) -> Iterator[_Encoded]:
    """The items that are still there, in batches, with their new `rows`."""
    cells, now, hashed_now = old.cells, rows[old.rows], rows[old.hashed_rows]
    kept, hashed = np.flatnonzero(now >= 0), np.flatnonzero(hashed_now >= 0)
    for span in spans(len(kept), 64 * _AT_ONCE):
        columns = cells, old.codes, old.steps, old.biases, now, old.penalties
        by_cell = [column[kept[span]] for column in columns]
        yield _Encoded._make([*by_cell, old.hashes[hashed[span]], hashed_now[hashed[span]]])


def _arranged(parts: Iterable[_Encoded], cells: int, runtime: Runtime) -> dict[str, np.ndarray]:
    """The fields of a `Shortlist` that hold its items, in the order of cells and of hashes."""
    items = _Encoded(*Spool(runtime).filled(parts))
    by_cell = np.lexsort((items.rows, items.cells))
    by_hash = np.lexsort((items.hashed_rows, items.hashes))
    return {
        "starts": np.searchsorted(items.cells[by_cell], np.arange(cells + 1)),
        "codes": items.codes[by_cell],
        "steps": items.steps[by_cell],
        "biases": items.biases[by_cell],
        "rows": items.rows[by_cell],
        "penalties": items.penalties[by_cell],
        "hashes": items.hashes[by_hash],
        "hashed_rows": items.hashed_rows[by_hash],
    }


def _tuned(shortlist: Shortlist, gallery: Gallery, runtime: Runtime) -> Shortlist:
    """The fewest probes and the least margin that find nearly all of a sample's exact nearest."""
    backend, k = runtime.backend, min(_TUNING_K, len(gallery) - 1)
    chosen = _sample(len(gallery), _TUNING_QUERIES)
    queries = gallery.block(chosen)
    truth = nearest.exact_of_some(gallery, chosen, gallery, k, runtime)

    search = ShortlistSearch.of(gallery, shortlist, backend)
    vectors = search.project(queries.signatures(backend), backend)
    costs = backend.download(centroid_costs(vectors, search.partition.centroids))
    cell_of = np.empty(len(gallery), np.int64)
    cell_of[shortlist.rows] = shortlist.cells
    # For each of the exact nearest, how many cells are nearer to its query than its own is.
    ranks = np.take_along_axis(costs.argsort(axis=1).argsort(axis=1), cell_of[truth.rows], 1)
    probes = max(_LEAST_PROBES, math.ceil(np.quantile(ranks, _CELL_RECALL)) + 1)

    for rerank_margin in RERANK_MARGINS:
        shortlist = shortlist._replace(
            probes=np.array([probes]), rerank_margin=np.array([rerank_margin])
        )
        found = replace(search, shortlist=shortlist).nearest(queries, chosen, k, runtime)
        if (recall := (found.costs <= truth.costs[:, -1:]).mean()) >= _TARGET_RECALL:
            break
    return shortlist._replace(recall=np.array([recall]))
