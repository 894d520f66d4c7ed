"""Building a shortlist, tuning it on the gallery's own items, and adding to it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.similarity import nearest
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.shortlist.searching import Search
from gpucomp.similarity.shortlist.structure import (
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
_IN_THE_CELLS, _FOUND = 0.9956, 0.985
_LEAST_PROBES = 8
_CAUTIONS = (0.35, 0.4, 0.45, 0.5, 0.6, 0.8, 1.0)


def built(gallery: Gallery, runtime: Runtime) -> Shortlist:
    runtime = replace(runtime, cluster=None)
    projection, download = _projection(gallery, runtime), runtime.backend.download
    centroids = _centroids(gallery, projection, runtime)
    nothing, no_rows = np.empty(0, np.float32), np.empty(0, np.int64)
    empty = Shortlist(
        mean=download(projection.mean),
        components=download(projection.components),
        centroids=download(centroids),
        starts=np.zeros(len(centroids) + 1, np.int64),
        codes=np.empty((0, centroids.shape[1]), np.int8),
        steps=nothing,
        biases=nothing,
        rows=no_rows,
        penalties=nothing,
        hashes=np.empty(0, np.uint32),
        hashed_rows=no_rows,
        counts=np.array([len(gallery), -len(gallery)]),
        probes=no_rows,
        caution=nothing,
        recall=nothing,
    )
    return _tuned(updated(empty, no_rows, gallery, runtime), gallery, runtime)


def is_outgrown(shortlist: Shortlist, rows: np.ndarray, gallery: Gallery) -> bool:
    """Whether more items would have been added than it was built from."""
    built_from, added = shortlist.counts.tolist()
    return bool(added + len(gallery) - (rows >= 0).sum() > built_from)


def _sample(count: int, size: int) -> np.ndarray:
    """One from each stretch of the rows, so that neither their order nor a period in it matters."""
    cuts = np.arange(min(size, count) + 1) * count // min(size, count)
    return np.random.default_rng(size).integers(cuts[:-1], cuts[1:])


def _projection(gallery: Gallery, runtime: Runtime) -> Projection:
    from gpucomp import pca

    backend, specification = runtime.backend, gallery.method.specification
    assert specification is not None
    sample = gallery.block(_sample(len(gallery), _SAMPLE_VALUES // specification.width))
    rows = pca.Rows.of(embedded(specification, sample.signatures(backend), backend))
    basis = pca.fit(rows, pca.UpTo(COMPONENTS), runtime)
    return Projection(
        *(backend.upload(a.astype(np.float32)) for a in (basis.mean, basis.components))
    )


def _shrunk(
    gallery: Gallery, projection: Projection, backend: Backend, rows: np.ndarray
) -> tuple[Array, Array, Array]:
    """The signatures of some rows, their vectors, and what those have lost."""
    assert gallery.method.specification is not None
    signatures = gallery.block(rows).signatures(backend)
    return signatures, *projection.shrunk(gallery.method.specification, signatures, backend)


def _batches(rows: np.ndarray, gallery: Gallery, runtime: Runtime) -> list[np.ndarray]:
    size = fitting(runtime.tile_memory / 4, 8 * gallery.signatures.shape[1], _AT_ONCE)
    return [rows[span] for span in spans(len(rows), size)]


def _centroids(gallery: Gallery, projection: Projection, runtime: Runtime) -> Array:
    """Lloyd's k-means on a sample."""
    backend, count = runtime.backend, min(len(gallery), 2 * math.isqrt(len(gallery)))
    batches = _batches(_sample(len(gallery), _SAMPLES_A_CELL * count), gallery, runtime)
    shrunk = runtime.map(partial(_shrunk, gallery, projection), batches, "sampling")
    parts = [vectors for _, vectors, _ in shrunk]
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
    gallery: Gallery, projection: Projection, centroids: Array, backend: Backend, rows: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The cells, codes, steps, biases, penalties and hashes of some rows."""
    xp = backend.xp
    signatures, vectors, lost = _shrunk(gallery, projection, backend, rows)
    cells = centroid_costs(vectors, centroids).argmin(axis=1)
    offsets = vectors - centroids[cells]
    steps = xp.maximum(abs(offsets).max(axis=1), np.float32(1e-20)) / 127
    codes = xp.rint(offsets / steps[:, None])
    penalties = np.float32(PENALTY) * lost
    biases = (codes * codes).sum(axis=1) * steps * steps + penalties
    found = cells, codes.astype(np.int8), steps, biases, penalties
    return *map(backend.download, found), hashes_of(backend.download(signatures))


def updated(old: Shortlist, rows: np.ndarray, gallery: Gallery, runtime: Runtime) -> Shortlist:
    """The shortlist of `gallery`, in which the items of `old` now have these `rows`, or −1."""
    upload, count = runtime.backend.upload, len(gallery)
    kept = np.flatnonzero(rows[old.rows] >= 0)
    theirs = rows[old.rows[kept]]
    new = np.setdiff1d(np.arange(count), theirs, assume_unique=True)
    codes = np.empty((count, old.codes.shape[1]), np.int8)
    cells, hashes = np.empty(count, np.int64), np.empty(count, np.uint32)
    steps, biases, penalties = np.empty((3, count), np.float32)
    columns: tuple[np.ndarray, ...] = cells, codes, steps, biases, penalties, hashes

    for column, held in zip(
        columns, (old.cells, old.codes, old.steps, old.biases, old.penalties), strict=False
    ):
        for span in spans(len(kept), 64 * _AT_ONCE):
            column[theirs[span]] = held[kept[span]]
    hashed = rows[old.hashed_rows]
    hashes[hashed[hashed >= 0]] = old.hashes[hashed >= 0]
    projection = Projection(upload(old.mean), upload(old.components))
    work = partial(_encoded, gallery, projection, upload(old.centroids))
    batches = _batches(new, gallery, runtime)
    for found, batch in zip(
        runtime.map(work, batches, "shortlisting", local=True), batches, strict=True
    ):
        for column, values in zip(columns, found, strict=True):
            column[batch] = values

    order, by_hash = np.argsort(cells, kind="stable"), np.argsort(hashes, kind="stable")
    return replace(
        old,
        starts=np.searchsorted(cells[order], np.arange(len(old.centroids) + 1)),
        codes=codes[order],
        steps=steps[order],
        biases=biases[order],
        rows=order,
        penalties=penalties[order],
        hashes=hashes[by_hash],
        hashed_rows=by_hash,
        counts=old.counts + np.array([0, len(new)]),
    )


def _tuned(shortlist: Shortlist, gallery: Gallery, runtime: Runtime) -> Shortlist:
    """The fewest probes and the least caution that find nearly all of some items' exact nearest."""
    backend, k = runtime.backend, min(_TUNING_K, len(gallery) - 1)
    chosen = _sample(len(gallery), _TUNING_QUERIES)
    queries = gallery.block(chosen)
    truth = nearest.exact_of_some(gallery, chosen, gallery, k, runtime)

    search = Search.of(gallery, shortlist, backend)
    vectors = search.shrunk(queries.signatures(backend), backend)
    costs = backend.download(centroid_costs(vectors, search.partition.centroids))
    cell_of = np.empty(len(gallery), np.int64)
    cell_of[shortlist.rows] = shortlist.cells
    ranks = np.take_along_axis(costs.argsort(axis=1).argsort(axis=1), cell_of[truth.rows], 1)
    probes = max(_LEAST_PROBES, math.ceil(np.quantile(ranks, _IN_THE_CELLS)) + 1)

    for caution in _CAUTIONS:
        shortlist = replace(shortlist, probes=np.array([probes]), caution=np.array([caution]))
        found = replace(search, shortlist=shortlist).nearest(queries, chosen, k, runtime)
        if (recall := (found.costs <= truth.costs[:, -1:]).mean()) >= _FOUND:
            break
    return replace(shortlist, recall=np.array([recall]))
