"""Each query's nearest items, found tile by tile without holding the matrix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.ranking import VACANT, Ranking
from gpucomp.execution import Checkpoint, Runtime, spans
from gpucomp.similarity.grid import Grid, Resumed, Tile, pieces
from gpucomp.similarity.signed import Part, Signed

#: Candidates kept beyond k when rounded costs choose them.
SPARE = 6
# What single and half precision may be expected to do to a cost.
_SINGLE_ROUNDING, _HALF_ROUNDING = 2e-5, 2e-3
_AGAIN_AT_ONCE = 4096


class Nearest(NamedTuple):
    """For each query, rows of the gallery from the nearest on, and their costs. Both are (n, k)."""

    rows: np.ndarray
    costs: np.ndarray

    def first(self, k: int) -> Nearest:
        return Nearest(self.rows[:, :k], self.costs[:, :k])


def exact(
    queries: Signed, gallery: Signed, k: int, runtime: Runtime, checkpoint: Checkpoint | None = None
) -> Nearest:
    """The k nearest by comparing every pair. If `queries is gallery`, no item matches itself."""
    if not gallery.method.rounds:
        return scan(queries, gallery, k, runtime, checkpoint)
    most = len(gallery) - (queries is gallery)
    found = scan(queries, gallery, min(k + SPARE, most), runtime, checkpoint)
    scored = rescored(queries, gallery, found.rows, runtime)
    # An item that was left out cost at least the last rough cost, less its rounding. Among close
    # items half precision can put that under the kth cost: those queries are searched again.
    rounding = float(np.abs(found.costs - scored.costs).max())
    kth = scored.costs[:, k - 1]
    could_cost = found.costs[:, -1] - max(2 * rounding, _HALF_ROUNDING)
    doubtful = np.flatnonzero((could_cost < kth) & (kth > 0) & (rounding > _SINGLE_ROUNDING))
    for span in spans(len(doubtful) if k + SPARE < most else 0, _AGAIN_AT_ONCE):
        again = doubtful[span]
        some = queries.subset(again, runtime.backend)
        rows = scan(some, gallery, k + SPARE + 1, runtime, rough=False).rows
        own = (rows == again[:, None]) & (queries is gallery)
        rows = np.take_along_axis(rows, np.argsort(own, kind="stable"), 1)[:, :-1]
        scored.rows[again], scored.costs[again] = rescored(some, gallery, rows, runtime)
    return settled(queries, gallery, scored, k)


def settled(queries: Signed, gallery: Signed, scored: Nearest, k: int) -> Nearest:
    """The best k of the `scored` candidates.

    Where an item has more exact copies than there are places, rounding has chosen among them.
    They are exchanged for the copies of lowest index.
    """
    rows, costs = scored
    tied = np.flatnonzero(costs[:, k - 1] == costs[:, -1])
    if len(tied) and rows.shape[1] < len(gallery) - (queries is gallery):
        kinds = gallery.part(slice(0, len(gallery))).kinds()
        order = np.argsort(kinds, kind="stable")
        for query, start in zip(
            tied, np.searchsorted(kinds[order], kinds[rows[tied, -1]]), strict=True
        ):
            copies = kinds[rows[query]] == kinds[order[start]]
            lowest = order[start : start + copies.sum() + 1]
            rows[query, copies] = lowest[(lowest != query) | (queries is not gallery)][
                : copies.sum()
            ]
    return _sorted(rows, costs).first(k)


def _sorted(rows: np.ndarray, costs: np.ndarray) -> Nearest:
    order = np.lexsort((rows, costs))
    return Nearest(np.take_along_axis(rows, order, 1), np.take_along_axis(costs, order, 1))


def scan(
    queries: Signed,
    gallery: Signed,
    k: int,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
    rough: bool = True,
) -> Nearest:
    """The k least costs of each query. The rankings stay on the backend until the end."""
    backend = runtime.backend
    ranking = backend.use(Ranking)
    resumed = Resumed(Grid.of(queries, gallery, runtime), checkpoint, "nearest")
    best = backend.upload(resumed.arrays[0]) if resumed.done else ranking.vacant(len(queries), k)
    grid, start = resumed.grid, resumed.done

    def tiles() -> Iterator[tuple[Tile, Array, Array]]:
        for tile in islice(grid, start, None):
            yield tile, best[tile.rows, -1:].copy(), best[tile.columns, -1:].copy()

    work = partial(_best_of_tile, k, queries is gallery, swapped(gallery), rough)
    results = runtime.map(work, tiles(), "comparing", total=len(grid) - start)
    for (by_row, by_column), tile in zip(results, islice(grid, start, None), strict=True):
        ranking.merge(best[tile.rows], by_row)
        if tile.mirrored:
            ranking.merge(best[tile.columns], by_column)
        resumed.advance(lambda: [backend.download(best)])
    costs, rows = map(backend.download, ranking.unpack(best))
    return Nearest(rows, costs)


def swapped(gallery: Signed) -> bool:
    """Whether the gallery's item goes first in a pair.

    Text follows the text that it is tested against, as in Benedetto's method, so that a
    compressor reads each long gallery file once. An image goes on the left, as in the paper.
    """
    return not gallery.method.symmetric and not gallery.collection.are_images


def _best_of_tile(
    k: int, within: bool, swap: bool, rough: bool, backend: Backend, job: tuple[Tile, Array, Array]
) -> tuple[Array, Array | None]:
    """The keys in a tile that beat the last of each row's ranking so far, and each column's."""
    tile, row_bars, column_bars = job[0], backend.upload(job[1]), backend.upload(job[2])
    xp, ranking = backend.xp, backend.use(Ranking)
    by_row = xp.repeat(row_bars, k, axis=1)
    by_column = xp.repeat(column_bars, k, axis=1) if tile.mirrored else None
    sides = (tile.right, tile.left) if swap else (tile.left, tile.right)
    for top, start, costs in pieces(backend, *sides, rough):
        if swap:
            top, start, costs = start, top, costs.T
        first_row, first_column = tile.rows.start + top, tile.columns.start + start
        height, width = costs.shape
        if within:
            own = range(max(first_row, first_column), min(first_row + height, first_column + width))
            if own:
                same = xp.arange(own.start, own.stop)
                costs[same - first_row, same - first_column] = np.inf
        ranking.keep_rows(by_row[top : top + height], costs, first_column)
        if by_column is not None:
            ranking.keep_columns(by_column[start : start + width], costs, first_row)
    return (
        xp.where(by_row < row_bars, by_row, VACANT),
        None if by_column is None else xp.where(by_column < column_bars, by_column, VACANT),
    )


def rescored(queries: Signed, gallery: Signed, rows: np.ndarray, runtime: Runtime) -> Nearest:
    """Each query's candidate `rows`, scored in full precision and sorted. Ties go to the lower."""
    method, each = gallery.method, rows.shape[1]

    def job(runtime: Runtime) -> np.ndarray:
        pairs = method.pairs_at_once(queries, gallery, runtime)
        blocks = [
            (span, part)
            for span in spans(len(rows), max(1, pairs // each))
            for part in spans(each, pairs)
        ]
        tiles = (
            (queries.part(span), gallery.part(rows[span, part].ravel())) for span, part in blocks
        )
        work = partial(_paired, swapped(gallery))
        # Shipping a signature to a worker takes longer than scoring it.
        results = runtime.map(work, tiles, "scoring", total=len(blocks), local=not method.rereads)
        costs = runtime.backend.xp.empty(rows.shape, method.dtype)
        for result, block in zip(results, blocks, strict=True):
            costs[block] = result
        return runtime.backend.download(costs)

    return _sorted(rows, runtime.shrinking(job))


def _paired(swap: bool, backend: Backend, parts: tuple[Part, Part]) -> Array:
    queries, others = parts
    method = others.signed.method
    if not swap:
        return method.paired(backend, queries, others)
    repeated = queries.at(np.arange(len(others)) // (len(others) // len(queries)))
    return method.paired(backend, others, repeated).reshape(len(queries), -1)
