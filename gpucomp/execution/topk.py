"""The top-k: each row's k least costs in a matrix that is computed tile by tile and never held."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.ranking import VACANT, Ranking
from gpucomp.execution.grid import Grid, Tile
from gpucomp.execution.resuming import Checkpoint, Journal, joined
from gpucomp.execution.runtime import Runtime
from gpucomp.execution.tiles import fitting, spans

#: A tile's float32 costs in one or more pieces, each after its first row and column in the tile.
Costs: TypeAlias = Callable[[Backend, Tile], Iterable[tuple[int, int, Array]]]
#: Given a span of the queries and one of the gallery, marks the pairs to leave out.
Excluded: TypeAlias = Callable[[slice, slice], np.ndarray]

_QUERIES_A_TILE, _CANDIDATES = 256, 16
_BYTES_A_PLACE = 64  # While a ranking is unpacked, scored again and sorted.


class Nearest(NamedTuple):
    """For each query, rows of the gallery from the nearest on, and their costs. Both are (n, k).

    A place that no row could fill has the row -1 and an infinite cost.
    """

    rows: np.ndarray
    costs: np.ndarray

    @classmethod
    def sorted(cls, rows: np.ndarray, costs: np.ndarray) -> Nearest:
        """Candidates in the order of their costs. Ties go to the lower row."""
        order = np.lexsort((rows, costs))
        return cls(np.take_along_axis(rows, order, 1), np.take_along_axis(costs, order, 1))

    def first(self, k: int) -> Nearest:
        return Nearest(self.rows[:, :k], self.costs[:, :k])

    def without(self, own: np.ndarray) -> Nearest:
        """One place fewer. Each query drops its `own` row if it has met it, and else its last."""
        met = self.rows == own[:, None]
        met[:, -1] = True
        kept = np.arange(met.shape[1]) != met.argmax(axis=1)[:, None]
        return Nearest(*(values[kept].reshape(len(own), -1) for values in self))


def top_k(
    costs: Costs, grid: Grid, k: int, runtime: Runtime, checkpoint: Checkpoint | None = None
) -> Iterator[Nearest]:
    """The k least costs in each row of `grid`, for as many rows at a time as the budget holds.

    A pair of infinite cost is left out. If the grid's two sides are one object, no row meets
    itself. Ties go to the lower column. During the pass, each of a row's k places takes 8 bytes.
    """
    backend, ranking = runtime.backend, runtime.backend.use(Ranking)
    grid, saved = grid.resumed(journal := Journal(checkpoint, "nearest"))
    best = backend.upload(saved[0]) if saved else ranking.vacant(len(grid.left), k)

    def bounds(tile: Tile) -> tuple[Array, Array | None]:
        """The keys to beat: the last in each ranking so far."""
        of_columns = best[tile.columns, -1:].copy() if tile.mirrored else None
        return best[tile.rows, -1:].copy(), of_columns

    work: Callable[..., Any] = partial(_best_of_tile, costs, k, grid.left is grid.right)
    if runtime.cluster:
        work = partial(_trimmed, work)
    for (by_row, by_column), tile in grid.map(work, runtime, bounds):
        ranking.merge(best[tile.rows], by_row)
        if tile.mirrored:
            ranking.merge(best[tile.columns], by_column)
        journal.snapshot(lambda: [grid.cut, backend.download(best)])
    size = fitting(runtime.host_memory / 8, _BYTES_A_PLACE * k, runtime.tuning.max_chunk)
    for span in spans(len(best), size):
        values, rows = map(backend.download, ranking.unpack(best[span]))
        yield Nearest(rows, values)


def _best_of_tile(
    costs: Costs,
    k: int,
    within: bool,
    backend: Backend,
    tile: Tile,
    row_bounds: Array,
    column_bounds: Array | None,
) -> tuple[Array, Array | None]:
    """The keys in a tile that beat each row's bound, and each column's if it is mirrored."""
    xp, ranking = backend.xp, backend.use(Ranking)
    by_row, by_column = xp.repeat(backend.upload(row_bounds), k, axis=1), None
    if tile.mirrored:
        by_column = xp.repeat(backend.upload(column_bounds), k, axis=1)
    for top, start, piece in costs(backend, tile):
        first_row, first_column = tile.rows.start + top, tile.columns.start + start
        height, width = piece.shape
        shared = range(max(first_row, first_column), min(first_row + height, first_column + width))
        if within and shared:
            diagonal = xp.arange(shared.start, shared.stop)
            piece[diagonal - first_row, diagonal - first_column] = np.inf
        ranking.keep_rows(by_row[top : top + height], piece, first_column)
        if by_column is not None:
            ranking.keep_columns(by_column[start : start + width], piece, first_row)
    if by_column is not None:
        by_column = xp.where(by_column < backend.upload(column_bounds), by_column, VACANT)
    return xp.where(by_row < backend.upload(row_bounds), by_row, VACANT), by_column


def _trimmed(work: Callable[..., Any], *arguments: Any) -> tuple[Array | None, ...]:
    """Rankings without the places that are vacant in every row, which soon are nearly all."""
    return tuple(
        None if keys is None else keys[:, : int((keys != VACANT).any(axis=0).sum())].copy()
        for keys in work(*arguments)
    )


def nearest_vectors(
    gallery: np.ndarray,
    queries: np.ndarray,
    runtime: Runtime,
    exact: tuple[np.ndarray, np.ndarray] | None = None,
    excluded: Excluded | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest row of the gallery, and the Euclidean distance to it.

    Products in float32 choose some candidates, and distances in float64 decide between them.

    Args:
        exact: The gallery and the queries to take those distances between, if they are others.
    """
    # |g − q|² ranks as |g|² − 2 g·q does, which one product gives once each side has a column more.
    left = np.column_stack([-2 * queries, np.ones(len(queries))]).astype(np.float32)
    right = np.column_stack([gallery, (gallery**2).sum(axis=1)]).astype(np.float32)
    upload = runtime.backend.upload
    grid = Grid(upload(left), upload(right), _QUERIES_A_TILE, len(right))

    def costs(width: int, backend: Backend, tile: Tile) -> Iterator[tuple[int, int, Array]]:
        for columns in spans(len(tile.right), width):
            piece = tile.left @ tile.right[columns].T
            if excluded:
                piece[backend.upload(excluded(tile.rows, columns))] = np.inf
            yield 0, columns.start, piece

    def job(runtime: Runtime) -> np.ndarray:
        # Small pieces, since each is ranked straight after a product that does little work on it.
        most = runtime.backend.use(LinearAlgebra).tile_values // 8 // _QUERIES_A_TILE
        width = fitting(runtime.tile_memory // 2, 8 * _QUERIES_A_TILE, most)
        return joined(top_k(partial(costs, width), grid, _CANDIDATES, runtime))[0]

    candidates = replace(runtime, cluster=None).retry_on_out_of_memory(job)
    gallery, queries = exact or (gallery, queries)
    squares = np.empty(candidates.shape)
    at_once = fitting(1 << 20, 8 * candidates.shape[1] * queries.shape[1], len(queries))
    for span in spans(len(queries), at_once):
        differences = np.subtract(gallery[candidates[span]], queries[span, None], dtype=np.float64)
        squares[span] = np.einsum("qcd,qcd->qc", differences, differences)
    squares[candidates < 0] = np.inf
    best = Nearest.sorted(candidates, np.sqrt(squares))
    return best.rows[:, 0], best.costs[:, 0]
