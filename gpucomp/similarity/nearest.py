"""Each query's nearest items. Matrix products find candidates, and precise costs rank them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.execution.grid import Tile
from gpucomp.execution.topk import Nearest, top_k
from gpucomp.similarity.block import Block
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.grid import grid_of, pieces
from gpucomp.similarity.methods.base import Method

#: Candidates kept beyond k when rounded costs choose them.
SPARE = 6
_HALF_ROUNDING = 2e-3  # What half precision may be expected to do to a cost.


def exact(
    queries: Gallery,
    gallery: Gallery,
    k: int,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> Nearest:
    """The k nearest by comparing every pair. If `queries is gallery`, no item matches itself."""
    if not gallery.method.rounds:
        return scan(queries, gallery, k, runtime, checkpoint)
    available = len(gallery) - (queries is gallery)
    rough = scan(queries, gallery, min(k + SPARE, available), runtime, checkpoint)
    found = rescored(queries, gallery, rough.rows, runtime)
    if k + SPARE < available and runtime.workers.half_precision:
        doubtful, bars = _doubtful(rough, found, k)
        if len(doubtful):
            found.rows[doubtful] = _again(queries, doubtful, bars, gallery, k, runtime)
            found = rescored(queries, gallery, found.rows, runtime)
    return break_ties(queries, gallery, found, k)


def _doubtful(rough: Nearest, precise: Nearest, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The queries for which half precision may have kept one of the k nearest from the candidates.

    An item that was left out had a rough cost of at least the last candidate's. Its precise cost is
    at most the rounding below that, and matters if it is under the kth. Each query comes with the
    rough cost up to which an item may be a candidate.
    """
    rounding = max(2 * float(np.abs(rough.costs - precise.costs).max()), _HALF_ROUNDING)
    last, kth = rough.costs[:, -1], precise.costs[:, k - 1]
    chosen = np.flatnonzero((last - rounding < kth) & (kth > 0))
    chosen = chosen[np.argsort(rough.rows[chosen].min(axis=1))]  # Copies of one item go together.
    return chosen, np.maximum(last, kth)[chosen] + rounding


def _again(
    queries: Gallery,
    chosen: np.ndarray,
    bars: np.ndarray,
    gallery: Gallery,
    k: int,
    runtime: Runtime,
) -> np.ndarray:
    """The candidates of the `chosen` queries, told apart in single precision."""
    grid = replace(grid_of(queries, gallery, runtime, upper=False), left=queries.block(chosen))
    rows = top_k(partial(_under, gallery.method, bars), grid, k + SPARE + 1, runtime).rows
    # The queries have met their own items. Each query drops itself, or else its last candidate.
    unwanted = (rows == chosen[:, None]) & (queries is gallery)
    unwanted[~unwanted.any(axis=1), -1] = True
    return rows[~unwanted].reshape(len(rows), -1)


def _under(
    method: Method, bars: np.ndarray, backend: Backend, tile: Tile
) -> Iterator[tuple[int, int, Array]]:
    """Single-precision costs, only of the items whose rough cost is under some query's bar."""
    for top, start, costs in pieces(method, backend, tile.left, tile.right, rough=True):
        rows = slice(top, top + len(costs))
        near = (costs <= backend.upload(bars[tile.rows][rows, None])).any(axis=0)
        if len(columns := backend.xp.flatnonzero(near)):
            items = tile.right.at(start + backend.download(columns))
            costs[...] = np.inf
            costs[:, columns] = method.tile(backend, tile.left[rows], items)
            yield top, start, costs


def break_ties(queries: Gallery, gallery: Gallery, found: Nearest, k: int) -> Nearest:
    """The best k of the candidates that were `found`, with ties going to the lower row.

    If the kth candidate ties with the last, the gallery may have more exact copies of that item
    than there were places, and rounding has chosen among them. The earliest take their places.
    """
    rows, costs = found
    within = queries is gallery
    tied = np.flatnonzero(costs[:, k - 1] == costs[:, -1])
    if len(tied) and rows.shape[1] < len(gallery) - within:
        hashes = gallery.derived("hashes", gallery.block().hashes)
        by_hash = np.argsort(hashes, kind="stable")  # Copies lie together, the earliest first.
        starts = np.searchsorted(hashes[by_hash], hashes[rows[tied, -1]])
        for query, start in zip(tied, starts, strict=True):
            places = np.flatnonzero(hashes[rows[query]] == hashes[rows[query, -1]])
            earliest = by_hash[start : start + len(places) + 1]
            if within:
                earliest = earliest[earliest != query]
            rows[query, places] = earliest[: len(places)]
    return Nearest.sorted(rows, costs).first(k)


def scan(
    queries: Gallery,
    gallery: Gallery,
    k: int,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> Nearest:
    """The k least costs of each query, as the method's rough `tile` gives them."""
    grid = grid_of(queries, gallery, runtime)
    if queries is not gallery:
        grid = replace(grid, right=gallery.prepared(runtime))
    costs = partial(_costs, gallery.method, swapped(gallery))
    return top_k(costs, grid, k, runtime, checkpoint)


def _costs(
    method: Method, swap: bool, backend: Backend, tile: Tile
) -> Iterator[tuple[int, int, Array]]:
    if not swap:
        return pieces(method, backend, tile.left, tile.right, rough=True)
    turned = pieces(method, backend, tile.right, tile.left, rough=True)
    return ((start, top, costs.T) for top, start, costs in turned)


def swapped(gallery: Gallery) -> bool:
    """Whether the gallery's item goes first in a pair.

    Text follows the text that it is tested against, as in Benedetto's method, so that a
    compressor reads each long gallery file once. An image goes on the left, as in the paper.
    """
    return not gallery.method.symmetric and not gallery.collection.are_images


def rescored(queries: Gallery, gallery: Gallery, rows: np.ndarray, runtime: Runtime) -> Nearest:
    """Each query's candidate `rows`, scored in full precision and sorted. Ties go to the lower."""
    method, each = gallery.method, rows.shape[1]

    def job(runtime: Runtime) -> np.ndarray:
        pairs = method.pairs_at_once(queries.block(), gallery.block(), runtime)
        blocks = [
            (span, part)
            for span in spans(len(rows), max(1, pairs // each))
            for part in spans(each, pairs)
        ]
        tiles = (
            (queries.block(span), gallery.block(rows[span, part].ravel())) for span, part in blocks
        )
        work = partial(_paired, method, swapped(gallery))
        # Shipping a signature to a worker takes longer than scoring it.
        results = runtime.map(work, tiles, "scoring", total=len(blocks), local=not method.rereads)
        costs = runtime.backend.xp.empty(rows.shape, method.dtype)
        for result, block in zip(results, blocks, strict=True):
            costs[block] = result
        return runtime.backend.download(costs)

    return Nearest.sorted(rows, runtime.shrinking(job))


def _paired(method: Method, swap: bool, backend: Backend, parts: tuple[Block, Block]) -> Array:
    queries, others = parts
    if not swap:
        return method.paired(backend, queries, others)
    repeated = queries.at(np.arange(len(others)) // (len(others) // len(queries)))
    return method.paired(backend, others, repeated).reshape(len(queries), -1)
