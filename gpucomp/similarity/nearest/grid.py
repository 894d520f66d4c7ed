"""Cutting all pairs into tiles, and computing a tile's costs."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gpucomp.backends import Array, Backend
from gpucomp.backends.base import lacks_memory
from gpucomp.execution import Runtime, even_size, spans
from gpucomp.execution.grid import Grid, Tile
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block

# A product's rounding is about 1e-6 of a tile's largest cost, so it matters only below this share.
_INEXACT_BELOW = 3e-4
_PAIRED_VALUES = 1 << 22
_LEAST_SPLIT = 1024


def grid_of(left: Gallery, right: Gallery, runtime: Runtime, upper: bool = True) -> Grid:
    """Tiles whose sides are each a `Block`. A symmetric matrix has only its upper ones if asked."""
    rows = left.block()
    columns = rows if left is right else right.block()
    upper = upper and left is right and left.method.symmetric
    # Enough tiles to keep every thread busy, and to make the diagonal's waste small.
    share = math.sqrt(len(left) * len(right) / (64 if upper else 4 * runtime.workers.lanes))
    side = min(left.method.side(rows, columns, runtime), max(_LEAST_SPLIT, math.ceil(share)))
    return Grid(rows, columns, even_size(len(left), side), even_size(len(right), side), upper)


def pieces(
    method: Method,
    backend: Backend,
    left: Block,
    right: Block,
    approximate: bool,
    top: int = 0,
    start: int = 0,
) -> Iterator[tuple[int, int, Array]]:
    """A tile's costs with their first row and column: whole, or in halves if memory runs out."""
    try:
        costs = method.tile(backend, left, right, approximate)
    except (MemoryError, RuntimeError) as error:
        if not lacks_memory(error) or len(left) * len(right) == 1:
            raise
    else:
        yield top, start, costs
        return
    backend.release()
    if len(left) >= len(right):
        half = len(left) // 2
        yield from pieces(method, backend, left[:half], right, approximate, top, start)
        yield from pieces(method, backend, left[half:], right, approximate, top + half, start)
    else:
        half = len(right) // 2
        yield from pieces(method, backend, left, right[:half], approximate, top, start)
        yield from pieces(method, backend, left, right[half:], approximate, top, start + half)


def precise_costs(method: Method, backend: Backend, tile: Tile) -> Array:
    """A tile in full precision. Equal items get exactly 0, and no cost is negative."""
    costs = backend.xp.empty((len(tile.left), len(tile.right)), method.dtype)
    for top, start, piece in pieces(method, backend, tile.left, tile.right, approximate=False):
        costs[top : top + piece.shape[0], start : start + piece.shape[1]] = piece
    if method.rounds:
        inexact = costs <= _INEXACT_BELOW * max(1, float(costs.max()))
        if int(inexact.sum()) > 4 * sum(costs.shape):  # Many blank items, say: hashing is quicker.
            these, those = (backend.upload(side.hashes()) for side in (tile.left, tile.right))
            equal = these[:, None] == those
            costs[equal] = 0
            inexact &= ~equal
        rows, columns = backend.xp.nonzero(inexact)
        for span in spans(len(rows), max(1, _PAIRED_VALUES // method.terms(tile.left))):
            left = tile.left.at(backend.download(rows[span]))
            right = tile.right.at(backend.download(columns[span]))
            costs[rows[span], columns[span]] = method.paired(backend, left, right)[:, 0]
    return costs
