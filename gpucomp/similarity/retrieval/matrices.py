"""All pairs, as an array or streamed to a file."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend, is_device_array, placed_like
from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.execution.grid import Grid, Tile
from gpucomp.execution.resuming import Journal
from gpucomp.io import npy, tables
from gpucomp.io.files import PathLike, publish
from gpucomp.io.images import Size, size_of
from gpucomp.io.items import Items, Reading
from gpucomp.io.outputs import Guard
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.nearest.grid import grid_of, precise_costs
from gpucomp.similarity.options import Options


def pairwise(
    a: Items,
    b: Items | None = None,
    *,
    method: str = "context",
    measure: str = "distance",
    device: str = "auto",
    grey: bool = False,
    resize: Size = None,
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Array:
    """Compare every item of `a` with every item of `b`, or of `a` itself.

    Args:
        a, b: Paths of files or folders, arrays, Pillow images or bytes; or a stack of images.
            An unreadable file is an error, so that row i is always item i.
        method, measure: See `similarity.Options`.
        grey, resize: Discard colour, and give every image one size, such as `"92x112"`.
        device, threads, memory, client: See `Resources`.

    Returns:
        An array of (len(a), len(b)); a CuPy array if the items were.

    >>> pairwise([b"the cat sat", b"the cat sat", b"0123456789"]).round(1)[0, :2]
    array([0., 0.], dtype=float32)
    """
    resources = Resources(device, threads, memory, client)
    reading = Reading(grey, strict=True, size=size_of(resize))
    options = Options(method, measure, reading=reading, resources=resources)
    gallery, queries = (a, None) if b is None else (b, a)
    given = (item for side in (a, b) for item in (side if isinstance(side, list) else [side]))
    on_device = next(filter(is_device_array, given), None)
    with Comparison.open(gallery, queries, options) as comparison:
        home = Backend() if on_device is None else comparison.runtime.backend
        return placed_like(_assembled(comparison, home), on_device)


class Matrix(NamedTuple):
    """The scores of all pairs of the items that could be read."""

    names: list[str]
    scores: np.ndarray


def matrix(items: Items, options: Options = Options()) -> Matrix:
    """All pairs in memory, with the items' names. `write_matrix` has no need to hold them."""
    with Comparison.open(items, None, options) as comparison:
        return Matrix(comparison.gallery.names, _assembled(comparison, Backend()))


def _assembled(comparison: Comparison, home: Backend) -> Array:
    method, runtime = comparison.gallery.method, comparison.runtime
    grid = grid_of(comparison.queries, comparison.gallery, runtime)
    scores = home.xp.empty((len(grid.left), len(grid.right)), method.dtype)
    for block, tile in grid.map(partial(_scores, method, grid.upper), runtime):
        scores[tile.rows, tile.columns] = block = home.upload(block)
        if tile.mirrored:
            scores[tile.columns, tile.rows] = block.T
    return scores


def _scores(method: Method, diagonal: bool, backend: Backend, tile: Tile) -> Array:
    costs = precise_costs(method, backend, tile)
    if diagonal and not tile.mirrored:  # Rounding must not make a symmetric matrix lopsided.
        costs = backend.xp.minimum(costs, costs.T)
    return method.scores(costs)


def write_matrix(
    items: Items, output: PathLike, options: Options = Options(), *, overwrite: bool = False
) -> list[str]:
    """Write all pairs to a `.npy` or `.csv` file, and return the names of its rows.

    Only a tile is held in memory. If the run is interrupted, the same call goes on from there.
    """
    source = find(items, options.reading)
    path = Guard(source.paths(), overwrite).claim(output, "matrix", (".npy", ".csv"))
    with Comparison.resumable(source, options, path) as (comparison, checkpoint):
        assert checkpoint is not None
        gallery, runtime = comparison.gallery, comparison.runtime
        file = _MatrixFile(checkpoint.folder / "matrix.npy", len(gallery), gallery.method.dtype)
        grid, journal = grid_of(gallery, gallery, runtime), Journal(checkpoint, "tiles")
        if file.path.exists():
            grid, _ = grid.resumed(journal)
        if not grid.done:
            file.create()
        for block, tile in grid.map(partial(_scores, gallery.method, grid.upper), runtime):
            block = runtime.backend.download(block)
            file.write(tile.rows.start, tile.columns.start, block)
            if tile.mirrored:
                file.write(tile.columns.start, tile.rows.start, block.T)
            journal.snapshot(partial(file.flushed, grid))
        if path.suffix == ".npy":
            publish(file.path, path)
        else:
            matrix_table(gallery.names, file.rows()).save(path)
    return gallery.names


def matrix_table(names: list[str], rows: Iterable[np.ndarray]) -> tables.Table:
    """A square matrix with the items' names along its top and down its side."""
    lines = ([name, *row.tolist()] for name, row in zip(names, rows, strict=True))
    return tables.Table(["item", *map(tables.path_cell, names)], lines, paths=("item",))


class _MatrixFile:
    """A square `.npy` file written block by block. A memory map would crash on a full disk."""

    _HEADER = 128

    def __init__(self, path: Path, count: int, dtype: type) -> None:
        self.path, self.count, self.dtype = path, count, np.dtype(dtype)

    def create(self) -> None:
        size = self.count**2 * self.dtype.itemsize
        if size > shutil.disk_usage(self.path.parent).free:
            raise InputError(
                f"the matrix of {self.count:,} items takes {size / 1e9:,.1f} GB, which the disk "
                "does not have; `neighbors` keeps only each item's nearest"
            )
        with self.path.open("wb") as file:
            npy.write_header(file, self.dtype, (self.count, self.count))
            assert file.tell() == self._HEADER

    def write(self, top: int, start: int, block: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            for number, row in enumerate(np.ascontiguousarray(block), top):
                file.seek(self._HEADER + (number * self.count + start) * self.dtype.itemsize)
                file.write(row.data)

    def flushed(self, grid: Grid) -> list[np.ndarray]:
        """The snapshot of a pass over `grid`, whose results are in the file."""
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
        return [grid.cut]

    def rows(self) -> Iterator[np.ndarray]:
        with self.path.open("rb") as file:
            file.seek(self._HEADER)
            for _ in range(self.count):
                yield np.fromfile(file, self.dtype, self.count)
