"""Sampling the training rasters: chips of a few hundred pixels a side, where the labels are."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpucomp.backends.texture import CELL
from gpucomp.backends.threads import ordered_map
from gpucomp.errors import InputError
from gpucomp.execution import Runtime, progress
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.labelling import Labelled
from gpucomp.geo.masks import Truth, strided
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.texture.radiometry import PixelTile, Radiometry, depth_of

#: The least that a class can be learnt from: one domain's worth.
LEAST_PIXELS = 256

_SIDE, _MARGIN = 512, 64
_MOST_PIXELS = 48_000_000
_LEAST_COST = 192 * 192  # A tiny sample still takes this many pixels' time.


class Chip(NamedTuple):
    """A piece of a training raster, with the class number of each cell's middle pixel, or 0."""

    tile: PixelTile
    labels: np.ndarray
    name: str = ""
    box: Box = Box(0, 0, 0, 0)


class Sampled(NamedTuple):
    """The chips, and the cells of each class in all the rasters, the unlabelled ones first."""

    chips: list[Chip]
    radiometry: Radiometry
    cells: np.ndarray


class _Square(NamedTuple):
    pair: int
    box: Box
    cells: np.ndarray


def census(chips: Sequence[Chip], count: int) -> np.ndarray:
    """For each chip, its unlabelled cells and then those of each of `count` classes."""
    return np.array([np.bincount(chip.labels.ravel(), minlength=count + 1) for chip in chips])


def sample(data: Labelled, grey: bool, runtime: Runtime, rng: np.random.Generator) -> Sampled:
    """Read all the labels, but only as many pixels as learning can use."""
    _check_alike([raster for raster, _ in data.pairs], grey)
    if (count := len(data.classes)) < 2:
        raise InputError(
            f"{data.classes.names[0]!r} is the only class; label another, or make all the rest "
            "one with `background`"
        )

    def survey(pair: int) -> list[_Square]:
        with data.survey.skipping(data.pairs[pair][0].name):
            return _squares(pair, *data.pairs[pair], count)
        return []

    squares = []
    with progress.task("reading labels", len(data.pairs)) as advance:
        for found in ordered_map(survey, range(len(data.pairs)), runtime.threads):
            squares += found
            advance(1)
    data.survey.require(squares)
    cells = np.sum([square.cells for square in squares], axis=0)
    _check_enough(data, cells[1:], "in the labels")

    pixel_bytes = max(raster.pixel_bytes for raster, _ in data.pairs)
    most = min(_MOST_PIXELS, runtime.host_memory // (3 * pixel_bytes))
    chosen = defaultdict(list)
    for square in _chosen(squares, most, rng):
        chosen[square.pair].append(square)

    def read(pair: int) -> list[tuple[Patch, np.ndarray, str, Box]]:
        with data.survey.skipping(data.pairs[pair][0].name):
            return _read(*data.pairs[pair], sorted(square.box for square in chosen[pair]))
        return []

    pieces = [
        piece for some in ordered_map(read, sorted(chosen), runtime.threads) for piece in some
    ]
    if data.survey.skipped:
        data.survey.require(pieces)
    labelled = sum((np.bincount(p[1].ravel(), minlength=count + 1) for p in pieces), 0 * cells)
    _check_enough(data, labelled[1:], "outside no-data")
    # Labels on no-data say nothing of how common a class is. The squares read show how many do.
    drawn = np.sum([square.cells for some in chosen.values() for square in some], axis=0)
    kept = np.rint(cells[1:] * (labelled[1:] / drawn[1:])).astype(cells.dtype)
    cells = np.array([cells.sum() - kept.sum(), *kept])
    radiometry = Radiometry.fit([patch for patch, *_ in pieces], grey)
    chips = []
    while pieces:
        patch, labels, name, box = pieces.pop(0)
        tile = radiometry.tile(patch)
        padding = [(0, a - b) for a, b in zip(tile.weights.shape, labels.shape, strict=True)]
        chips.append(Chip(tile, np.pad(labels, padding), name, box))
    return Sampled(chips, radiometry, cells)


def _check_alike(rasters: Sequence[Raster], grey: bool) -> None:
    def kind(raster: Raster) -> str:
        depth = depth_of(raster.dtype)
        return f"{depth} pixels" if grey else f"{raster.count} band(s) of {depth} pixels"

    for raster in rasters:
        if kind(raster) != kind(rasters[0]):
            raise InputError(
                f"{raster.name} has {kind(raster)}, but {rasters[0].name} has {kind(rasters[0])}; "
                "a model is learnt on one kind, though `grey=True` takes any number of bands"
            )


def _check_enough(data: Labelled, cells: np.ndarray, where: str) -> None:
    classes = data.classes.to_json()
    for (name, values), pixels in zip(classes.items(), cells * CELL**2, strict=True):
        if pixels < LEAST_PIXELS:
            amount = f"only about {pixels}" if pixels else "no"
            raise InputError(
                f"class {name!r} has {amount} pixels {where}, and learning needs {LEAST_PIXELS}; "
                f"label more of it, check its value ({', '.join(values)}), or leave it out"
            )


def _squares(pair: int, raster: Raster, truth: Truth, count: int) -> list[_Square]:
    with truth.opened() as read:
        return [
            _Square(pair, box, np.bincount(read(box, CELL).ravel(), minlength=count + 1))
            for box in grid(raster.shape, _SIDE, _SIDE)
        ]


def _chosen(squares: list[_Square], most: int, rng: np.random.Generator) -> list[_Square]:
    """The classes take turns to draw a square, the more likely the more it has of them."""
    cells = np.array([square.cells[1:] for square in squares])
    with np.errstate(divide="ignore"):
        turns = rng.exponential(size=cells.shape) / np.sqrt(cells)
    draws = np.argsort(turns, axis=0)
    order = draws[np.isfinite(np.take_along_axis(turns, draws, axis=0))]
    chosen = [squares[at] for at in dict.fromkeys(order.tolist())]
    areas = [np.prod([n + _MARGIN * (n == _SIDE) for n in square.box.shape]) for square in chosen]
    fitting = np.searchsorted(np.cumsum(np.maximum(areas, _LEAST_COST)), most)
    return chosen[: max(fitting, 2 * cells.shape[1])]


def _read(
    raster: Raster, truth: Truth, boxes: list[Box]
) -> list[tuple[Patch, np.ndarray, str, Box]]:
    """Each square's labelled part, with a margin for context."""
    pieces = []
    with raster.reader() as reader, truth.opened() as read:
        for box in boxes:
            outer = box.grown(_MARGIN, raster.shape)
            patch = reader.read(outer)
            labels = np.zeros([len(range(2, n, CELL)) for n in outer.shape], np.uint8)
            own, (top, left) = read(box, CELL), np.subtract(box[:2], outer[:2]) // CELL
            labels[top : top + own.shape[0], left : left + own.shape[1]] = own
            if patch.valid is not None:
                labels *= strided(patch.valid, CELL)
            if labels.any():
                rows, columns = (_around(labels.any(axis=axis)) for axis in (1, 0))
                pixels = (slice(CELL * part.start, CELL * part.stop) for part in (rows, columns))
                patch = patch.crop(*pixels).copy()
                top, left = outer.top + CELL * rows.start, outer.left + CELL * columns.start
                kept = Box(top, left, top + patch.pixels.shape[1], left + patch.pixels.shape[2])
                pieces.append((patch, labels[rows, columns], raster.name, kept))
    return pieces


def _around(marked: ArrayLike) -> slice:
    first, last = np.flatnonzero(marked)[[0, -1]].tolist()
    return slice(max(0, first - _MARGIN // CELL), last + 1 + _MARGIN // CELL)
