"""All pairs of two sets of rows, cut into tiles, and passes over them that can be resumed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucomp.backends import Backend
from gpucomp.execution.cluster import SharedTile
from gpucomp.execution.resuming import Journal, Rows
from gpucomp.execution.runtime import Runtime
from gpucomp.execution.tiles import spans

R = TypeVar("R")


class Tile(NamedTuple):
    """A block of pairs, with its slices of both sides. If `mirrored`, it is its transpose too."""

    rows: slice
    columns: slice
    left: Any
    right: Any
    mirrored: bool


@dataclass(frozen=True)
class Grid:
    """The tiles of `left` × `right`, row by row. A side is whatever has a length and slices.

    Attributes:
        upper: Whether the matrix is symmetric, so that only its upper tiles are needed.
        done: How many tiles an earlier run has finished. They are passed over.
    """

    left: Any
    right: Any
    height: int
    width: int
    upper: bool = False
    done: int = 0

    def __len__(self) -> int:
        rows, columns = -(-len(self.left) // self.height), -(-len(self.right) // self.width)
        return (rows * (rows + 1) // 2 if self.upper else rows * columns) - self.done

    def __iter__(self) -> Iterator[Tile]:
        all_columns = spans(len(self.right), self.width)
        places = (
            (rows, columns)
            for number, rows in enumerate(spans(len(self.left), self.height))
            for columns in all_columns[number if self.upper else 0 :]
        )
        for rows, columns in islice(places, self.done, None):
            mirrored = self.upper and rows != columns
            yield Tile(rows, columns, self.left[rows], self.right[columns], mirrored)

    @property
    def cut(self) -> np.ndarray:
        """How the pairs are cut into tiles. It is the first array of a snapshot of a pass."""
        return np.array([len(self.left), len(self.right), self.height, self.width])

    def resumed(self, journal: Journal) -> tuple[Grid, Rows]:
        """The tiles that are left, cut as before whatever the budget is now, and the last state."""
        saved = next(journal.replay(), None)
        if saved is None or saved[0][:2].tolist() != self.cut[:2].tolist():
            journal.done = 0
            return self, ()
        height, width = saved[0][2:].tolist()
        return replace(self, height=height, width=width, done=journal.done), saved[1:]

    def map(
        self,
        work: Callable[..., R],
        runtime: Runtime,
        extras: Callable[[Tile], tuple[Any, ...]] = lambda tile: (),
    ) -> Iterator[tuple[R, Tile]]:
        """Yield `work(backend, tile, *extras(tile))` with its tile, for each tile in order."""
        jobs = (self._job(tile, extras(tile), runtime) for tile in self)
        results = runtime.map(partial(_apply, work), jobs, "comparing", total=len(self))
        return zip(results, self, strict=True)

    def _job(self, tile: Tile, extras: tuple[Any, ...], runtime: Runtime) -> Any:
        """On a cluster, a slice of a side is sent once, and not with each of its tiles."""
        if not runtime.cluster:
            return tile, *extras
        rows = (id(self.left), tile.rows.start, tile.rows.stop), tile.left
        columns = (id(self.right), tile.columns.start, tile.columns.stop), tile.right
        spread = len(self.right) / self.width >= 2 * runtime.workers.lanes
        build = partial(_with_sides, tile._replace(left=None, right=None), extras)
        return SharedTile(build, (rows, columns), follows=spread)


def _with_sides(tile: Tile, extras: tuple[Any, ...], left: Any, right: Any) -> tuple[Any, ...]:
    return tile._replace(left=left, right=right), *extras


def _apply(work: Callable[..., R], backend: Backend, arguments: tuple[Any, ...]) -> R:
    return work(backend, *arguments)
