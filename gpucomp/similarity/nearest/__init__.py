"""Each query's nearest items. Matrix products find candidates, and precise costs rank them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.execution.grid import Tile
from gpucomp.execution.resuming import joined
from gpucomp.execution.topk import Nearest, top_k
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block
from gpucomp.similarity.nearest.grid import grid_of, pieces

_OVERSAMPLING = 6  # Candidates kept beyond k when rounded costs choose them.
_HALF_ROUNDING = 2e-3  # What half precision may be expected to do to a cost.


def exact(
    queries: Gallery,
    gallery: Gallery,
    k: int,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> Iterator[Nearest]:
    """The k nearest by comparing every pair, for one chunk of the queries after another.

    If `queries is gallery`, no item matches itself. Where the method's tiles round, they only
    choose a few more than k candidates, which are then scored precisely.
    """
    method, within, done = gallery.method, queries is gallery, 0
    grid = grid_of(queries, gallery, runtime)
    if len(queries) > grid.height:  # Each row of tiles goes through the gallery again.
        gallery = gallery.resident(runtime)
        queries = gallery if within else queries
        grid = grid_of(queries, gallery, runtime)
    if not within:
        grid = replace(grid, right=gallery.prepared(runtime))
    costs = partial(_costs, method, swapped(gallery))
    if not method.rounds:
        yield from top_k(costs, grid, k, runtime, checkpoint)
        return
    available = len(gallery) - within
    for approximate in top_k(costs, grid, min(k + _OVERSAMPLING, available), runtime, checkpoint):
        span = slice(done, done := done + len(approximate.rows))
        asking = queries.block(span)
        own = np.arange(span.start, span.stop) if within else np.full(len(asking), -1)
        found = rescored(asking, gallery, approximate.rows, runtime)
        has_left_out = k + _OVERSAMPLING < available
        if has_left_out and runtime.workers.half_precision:
            chosen, bounds = _needs_recheck(approximate, found, k)
            if len(chosen):  # Their candidates are chosen again, in single precision.
                some = replace(grid, left=asking.at(chosen), upper=False)
                again = top_k(
                    partial(_recheck_costs, method, bounds), some, k + _OVERSAMPLING + 1, runtime
                )
                found.rows[chosen] = Nearest(*joined(again)).without(own[chosen]).rows
                found = rescored(asking, gallery, found.rows, runtime)
        yield (_break_ties(found, own, gallery, k) if has_left_out else found).first(k)


def exact_of_some(
    queries: Gallery, chosen: np.ndarray, gallery: Gallery, k: int, runtime: Runtime
) -> Nearest:
    """As `exact`, for the `chosen` queries alone."""
    some, within = queries.subset(chosen, runtime.backend), queries is gallery
    found = Nearest(*joined(exact(some, gallery, k + within, runtime)))
    return found.without(chosen) if within else found


def _costs(
    method: Method, swap: bool, backend: Backend, tile: Tile
) -> Iterator[tuple[int, int, Array]]:
    if not swap:
        return pieces(method, backend, tile.left, tile.right, approximate=True)
    turned = pieces(method, backend, tile.right, tile.left, approximate=True)
    return ((start, top, costs.T) for top, start, costs in turned)


def _needs_recheck(approximate: Nearest, precise: Nearest, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The queries for which half precision may have kept one of the k nearest from the candidates.

    An item that was left out had an approximate cost of at least the last candidate's. Its precise
    cost is at most the rounding below that, and matters if it is under the kth. Each query comes
    with the approximate cost up to which an item may be a candidate.
    """
    rounding = max(2 * float(np.abs(approximate.costs - precise.costs).max()), _HALF_ROUNDING)
    last, kth = approximate.costs[:, -1], precise.costs[:, k - 1]
    chosen = np.flatnonzero((last - rounding < kth) & (kth > 0))
    chosen = chosen[
        np.argsort(approximate.rows[chosen].min(axis=1))
    ]  # Copies of one item go together.
    return chosen, np.maximum(last, kth)[chosen] + rounding


def _recheck_costs(
    method: Method, bounds: np.ndarray, backend: Backend, tile: Tile
) -> Iterator[tuple[int, int, Array]]:
    """Single-precision costs, of the items whose approximate cost is under a query's bound."""
    for top, start, costs in pieces(method, backend, tile.left, tile.right, approximate=True):
        rows = slice(top, top + len(costs))
        near = (costs <= backend.upload(bounds[tile.rows][rows, None])).any(axis=0)
        if len(columns := backend.xp.flatnonzero(near)):
            items = tile.right.at(start + backend.download(columns))
            costs[...] = np.inf
            costs[:, columns] = method.tile(backend, tile.left[rows], items)
            yield top, start, costs


def _break_ties(found: Nearest, own: np.ndarray, gallery: Gallery, k: int) -> Nearest:
    """The candidates that were `found`, with ties going to the lower row.

    If the kth candidate ties with the last, the gallery may have more exact copies of that item
    than there were places, and rounding has chosen among them. The earliest take their places,
    but for the query's `own` row.
    """
    rows, costs = found
    if not len(tied := np.flatnonzero(costs[:, k - 1] == costs[:, -1])):
        return found
    hashes = gallery.derived("hashes", gallery.block().hashes)
    by_hash = np.argsort(hashes, kind="stable")  # Copies lie together, the earliest first.
    starts = np.searchsorted(hashes[by_hash], hashes[rows[tied, -1]])
    for query, start in zip(tied, starts, strict=True):
        places = np.flatnonzero(hashes[rows[query]] == hashes[rows[query, -1]])
        earliest = by_hash[start : start + len(places) + 1]
        rows[query, places] = earliest[earliest != own[query]][: len(places)]
    return Nearest.sorted(rows, costs)


def swapped(gallery: Gallery) -> bool:
    """Whether the gallery's item goes first in a pair.

    Text follows the text that it is tested against, as in Benedetto's method, so that a
    compressor reads each long gallery file once. An image goes on the left, as in the paper.
    """
    return not gallery.method.symmetric and not gallery.collection.are_images


def rescored(queries: Block, gallery: Gallery, rows: np.ndarray, runtime: Runtime) -> Nearest:
    """Each query's candidate `rows`, scored in full precision and sorted. Ties go to the lower."""
    method, each = gallery.method, rows.shape[1]

    def job(runtime: Runtime) -> np.ndarray:
        pairs = method.pairs_at_once(queries, gallery.block(), runtime)
        blocks = [
            (span, part)
            for span in spans(len(rows), max(1, pairs // each))
            for part in spans(each, pairs)
        ]
        tiles = ((queries[span], gallery.block(rows[span, part].ravel())) for span, part in blocks)
        work = partial(_paired, method, swapped(gallery))
        # Shipping a signature to a worker takes longer than scoring it.
        results = runtime.map(work, tiles, "scoring", total=len(blocks), local=not method.rereads)
        costs = runtime.backend.xp.empty(rows.shape, method.dtype)
        for result, block in zip(results, blocks, strict=True):
            costs[block] = result
        return runtime.backend.download(costs)

    return Nearest.sorted(rows, runtime.retry_on_out_of_memory(job))


def _paired(method: Method, swap: bool, backend: Backend, parts: tuple[Block, Block]) -> Array:
    queries, others = parts
    if not swap:
        return method.paired(backend, queries, others)
    repeated = queries.at(np.arange(len(others)) // (len(others) // len(queries)))
    return method.paired(backend, others, repeated).reshape(len(queries), -1)
