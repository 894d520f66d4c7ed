"""Search among more pairs than can be afforded: a shortlist on shrunk signatures, scored again.

To second order the context distance is a squared Euclidean distance between the signatures, which
hold the square roots of the frequencies. Their principal components therefore keep most of it.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpucomp import pca
from gpucomp.backends import Array, Backend
from gpucomp.backends.context.signature import FULL_SCALE
from gpucomp.backends.products import Products
from gpucomp.execution import Checkpoint, Runtime, fitting, spans
from gpucomp.execution.rows import Collector
from gpucomp.similarity import nearest
from gpucomp.similarity.block import Block
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.context import Context

log = logging.getLogger(__name__)

COMPONENTS = 188
# The share of an item's discarded variance that counts against it. Near items have some in common.
_RESIDUAL = 0.5
_SAMPLE_VALUES = 1 << 24
_LEAST_LENGTH = 100
_LENGTH_A_MATCH = 10
_RECALL_QUERIES = 200


@dataclass(frozen=True)
class _Shrunk(Method):
    """Squared distances between rows that end in two columns which sum to their own term."""

    def sign(self, backend: Backend, items: Sequence[Array], names: Sequence[str]) -> Array:
        raise NotImplementedError("shrunk signatures are made from whole ones")

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        raise NotImplementedError("candidates are scored on their whole signatures")

    def tile(self, backend: Backend, left: Block, right: Block, rough: bool = False) -> Array:
        xp, products = backend.xp, backend.use(Products)
        a, b = left.signatures(backend), right.signatures(backend)
        rows = xp.concatenate([-2 * a[:, :-2], a[:, -2:], xp.ones_like(a[:, -2:])], axis=1)
        columns = xp.concatenate([b[:, :-2], xp.ones_like(b[:, -2:]), b[:, -2:]], axis=1)
        return products.multiply(products.narrow(rows), products.narrow(columns))


def _roots(method: Context, backend: Backend, part: Block) -> Array:
    scales = backend.upload(
        method.specification.spread(np.sqrt(method.specification.weights) / FULL_SCALE)
    )
    return part.signatures(backend) * scales


def _shrink(
    method: Context, mean: Array, components: Array, backend: Backend, part: Block
) -> Array:
    centred = _roots(method, backend, part)
    centred -= mean
    kept = centred @ components.T
    own = (kept * kept).sum(axis=1, keepdims=True)
    own += _RESIDUAL * (backend.xp.einsum("ij,ij->i", centred, centred)[:, None] - own)
    coarse = own.astype(np.float16).astype(np.float32)
    return backend.xp.concatenate([kept, coarse, own - coarse], axis=1)


def shrunk(queries: Gallery, gallery: Gallery, method: Context, runtime: Runtime) -> list[Gallery]:
    """The queries and the gallery on the principal components of a sample of the gallery."""
    backend, width = runtime.backend, gallery.signatures.shape[1]
    count = min(len(gallery), _SAMPLE_VALUES // width)
    # One from each stretch of the gallery, so that neither its order nor a period in it matters.
    cuts = np.arange(count + 1) * len(gallery) // count
    sample = gallery.block(np.random.default_rng(0).integers(cuts[:-1], cuts[1:]))
    rows = pca.Rows.of(_roots(method, backend, sample))
    basis = pca.fit(rows, pca.UpTo(COMPONENTS), replace(runtime, cluster=None))
    arrays = (backend.upload(array.astype(np.float32)) for array in (basis.mean, basis.components))
    work = partial(_shrink, method, *arrays)

    def shrink(signed: Gallery) -> Gallery:
        size = fitting(min(runtime.tile_memory, backend.tile_flops / 500), 32 * width, len(signed))
        collector = Collector(runtime, len(signed))
        parts = map(signed.block, spans(len(signed), size))
        for block in runtime.map(work, parts, "shrinking", local=True):
            collector.append(block)
        return replace(signed, method=_Shrunk("shrunk", COMPONENTS), signatures=collector.store())

    small = shrink(gallery)
    return [small if queries is gallery else shrink(queries), small]


def search(
    queries: Gallery,
    gallery: Gallery,
    k: int,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> nearest.Nearest:
    """Nearly always the k nearest, with their exact costs."""
    assert isinstance(gallery.method, Context)
    length = max(_LEAST_LENGTH, _LENGTH_A_MATCH * k)
    if length >= len(gallery):
        return nearest.exact(queries, gallery, k, runtime, checkpoint)
    small_queries, small_gallery = shrunk(queries, gallery, gallery.method, runtime)
    rows = nearest.scan(small_queries, small_gallery, length, runtime, checkpoint).rows
    found = nearest.break_ties(
        queries, gallery, nearest.rescored(queries, gallery, rows, runtime), k
    )
    log.info(
        "the shortlist found %.1f%% of the exact %d nearest, on a sample; `exact=True` finds all",
        100 * recall(queries, gallery, found, runtime),
        k,
    )
    return found


def recall(queries: Gallery, gallery: Gallery, found: nearest.Nearest, runtime: Runtime) -> float:
    """The share of the exact nearest that were found, or matched in cost, for some queries."""
    k, within = found.rows.shape[1], queries is gallery
    chosen = np.unique(np.linspace(0, len(queries) - 1, _RECALL_QUERIES).astype(np.int64))
    truth = nearest.exact(queries.subset(chosen, runtime.backend), gallery, k + within, runtime)
    return float((found.costs[chosen] <= truth.costs[:, -1:]).mean())
