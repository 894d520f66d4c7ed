"""Cutting all pairs into tiles, and computing a tile's costs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Checkpoint, Runtime, even_size, spans
from gpucomp.similarity.signed import Part, Signed

# A product's rounding is about 1e-6 of a tile's largest cost, so it matters only below this share.
_DOUBTFUL = 3e-4
_PAIRED_VALUES = 1 << 22
_SAVE_SECONDS = 1.0
_SAVE_SPACING = 20  # Times as long as a save took.
_LEAST_SPLIT = 1024


class Tile(NamedTuple):
    """A block of pairs. If `mirrored`, it also stands for its transpose."""

    rows: slice
    columns: slice
    left: Part
    right: Part
    mirrored: bool


@dataclass(frozen=True)
class Grid:
    """The tiles of `left` × `right`, row by row. A symmetric matrix has only its upper ones."""

    left: Signed
    right: Signed
    height: int
    width: int
    upper: bool

    @classmethod
    def of(cls, left: Signed, right: Signed, runtime: Runtime, upper: bool = True) -> Grid:
        upper = upper and left is right and left.method.symmetric
        side = left.method.side(left, right, runtime)
        # Enough tiles to keep every thread busy, and to make the diagonal's waste small.
        share = math.sqrt(len(left) * len(right) / (64 if upper else 4 * runtime.backend.lanes))
        side = min(side, max(_LEAST_SPLIT, math.ceil(share)))
        return cls(left, right, even_size(len(left), side), even_size(len(right), side), upper)

    def __len__(self) -> int:
        rows, columns = -(-len(self.left) // self.height), -(-len(self.right) // self.width)
        return rows * (rows + 1) // 2 if self.upper else rows * columns

    def __iter__(self) -> Iterator[Tile]:
        all_columns = spans(len(self.right), self.width)
        for number, rows in enumerate(spans(len(self.left), self.height)):
            for columns in all_columns[number if self.upper else 0 :]:
                parts = self.left.part(rows), self.right.part(columns)
                yield Tile(rows, columns, *parts, self.upper and rows != columns)


class Resumed:
    """How far a pass over a grid had come, and the arrays that it had filled by then."""

    def __init__(self, grid: Grid, checkpoint: Checkpoint | None, name: str) -> None:
        self.checkpoint, self.name, self.due = checkpoint, name, time.monotonic() + _SAVE_SECONDS
        self.grid, self.done = grid, 0
        self.arrays: Sequence[np.ndarray] = ()
        saved = checkpoint.load(name) if checkpoint else None
        if saved and saved[0][:2].tolist() == [len(grid.left), len(grid.right)]:
            # The earlier tiles are kept even if the budget has changed since.
            height, width, self.done = saved[0][2:].tolist()
            self.grid, self.arrays = (
                Grid(grid.left, grid.right, height, width, grid.upper),
                saved[1:],
            )

    def advance(self, state: Callable[[], Sequence[np.ndarray]]) -> None:
        """Count a tile as finished. Now and then, save `state()`."""
        self.done += 1
        if self.checkpoint and (start := time.monotonic()) >= self.due:
            grid = self.grid
            place = np.array([len(grid.left), len(grid.right), grid.height, grid.width, self.done])
            self.checkpoint.save(self.name, place, *state())
            self.due = time.monotonic() + max(
                _SAVE_SECONDS, _SAVE_SPACING * (time.monotonic() - start)
            )


def pieces(
    backend: Backend, left: Part, right: Part, rough: bool, top: int = 0, start: int = 0
) -> Iterator[tuple[int, int, Array]]:
    """A tile's costs with their first row and column: whole, or in halves if memory runs out."""
    try:
        costs = left.signed.method.tile(backend, left, right, rough)
    except MemoryError:
        if len(left) * len(right) == 1:
            raise
    else:
        yield top, start, costs
        return
    backend.release()
    if len(left) >= len(right):
        half = len(left) // 2
        yield from pieces(backend, left[:half], right, rough, top, start)
        yield from pieces(backend, left[half:], right, rough, top + half, start)
    else:
        half = len(right) // 2
        yield from pieces(backend, left, right[:half], rough, top, start)
        yield from pieces(backend, left, right[half:], rough, top, start + half)


def precise_costs(backend: Backend, tile: Tile) -> Array:
    """A tile in full precision. Equal items get exactly 0, and no cost is negative."""
    method = tile.left.signed.method
    costs = backend.xp.empty((len(tile.left), len(tile.right)), method.dtype)
    for top, start, piece in pieces(backend, tile.left, tile.right, rough=False):
        costs[top : top + piece.shape[0], start : start + piece.shape[1]] = piece
    if method.rounds:
        doubtful = costs <= _DOUBTFUL * max(1, float(costs.max()))
        if int(doubtful.sum()) > 4 * sum(costs.shape):  # Many blank items, say: hashing is quicker.
            equal = backend.upload(tile.left.kinds())[:, None] == backend.upload(tile.right.kinds())
            costs[equal] = 0
            doubtful &= ~equal
        rows, columns = backend.xp.nonzero(doubtful)
        for span in spans(len(rows), max(1, _PAIRED_VALUES // method.terms(tile.left.signed))):
            left = tile.left.at(backend.download(rows[span]))
            right = tile.right.at(backend.download(columns[span]))
            costs[rows[span], columns[span]] = method.paired(backend, left, right)[:, 0]
    return costs
