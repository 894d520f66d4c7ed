"""Sampling the training rasters: chips of a few hundred pixels a side, where the labels are."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpucomp.backends.texture import CELL
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.labels.labelling import Labelled
from gpucomp.geo.labels.masks import Truth, strided
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import Survey
from gpucomp.geo.views import View
from gpucomp.texture.recognition.imagery import Imagery, image_checksum, in_memory, read_each
from gpucomp.texture.recognition.radiometry import PixelTile, Radiometry, depth_of
from gpucomp.texture.recognition.training_pixels import TrainingPixelSample

log = logging.getLogger(__name__)

#: The least that a class can be learnt from: a little less than one point marks.
LEAST_CELLS = 5
#: The labels are read in squares of this many cells a side.
SQUARE_CELLS = 128

_SIDE, _MARGIN = CELL * SQUARE_CELLS, 64
_UNLABELLED_SIDE = 384
_MOST_PIXELS, _REMEMBERED = 48_000_000, 512
_LEAST_COST = 192 * 192  # A tiny sample still takes this many pixels' time.


class Chip(NamedTuple):
    """A piece of a training raster.

    Attributes:
        labels: The class number of each cell's middle pixel, or 0.
        areas: int32, the number of each labelled cell's area, once those are known.
        box: Where it lies in `view`.
    """

    tile: PixelTile
    labels: np.ndarray
    areas: np.ndarray
    view: View | None = None
    box: Box = Box(0, 0, 0, 0)

    @property
    def name(self) -> str:
        return self.view.raster.name if self.view else ""


class Sampled(NamedTuple):
    """The chips, and the cells of each class in all the rasters, the unlabelled ones first.

    Attributes:
        data: What they are from, less any class that could not be learnt.
    """

    chips: list[Chip]
    radiometry: Radiometry
    cells: np.ndarray
    data: Labelled


class _Square(NamedTuple):
    raster: Raster
    box: Box
    cells: np.ndarray


class RawChip(NamedTuple):
    """A chip before the scale of its grey levels is known."""

    patch: Patch
    labels: np.ndarray
    view: View
    box: Box

    def chip(self, radiometry: Radiometry) -> Chip:
        tile = radiometry.tile(self.patch)
        padding = [(0, a - b) for a, b in zip(tile.weights.shape, self.labels.shape, strict=True)]
        labels = np.pad(self.labels, padding)
        return Chip(tile, labels, labels, self.view, self.box)


def class_counts(chips: Sequence[Chip | RawChip], count: int) -> np.ndarray:
    """For each chip, its unlabelled cells and then those of each of `count` classes."""
    return np.array([np.bincount(chip.labels.ravel(), minlength=count + 1) for chip in chips])


@dataclass
class Sampler:
    """Reads pieces of a survey, with the same bands and pixel size and without their collars.

    Attributes:
        views: The rasters that can be made like `imagery`.
        keys: By its name, the key of each raster that has been read.
    """

    survey: Survey
    imagery: Imagery
    grey: bool
    runtime: Runtime
    views: dict[Raster, View]
    keys: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        survey: Survey,
        needed: Sequence[Raster],
        grey: bool,
        runtime: Runtime,
        imagery: Imagery,
    ) -> Sampler:
        """The `needed` rasters must be alike. Any other that is unlike them is not used."""
        _check_alike(needed, grey)
        kind, depth, views = _kind(needed[0], grey), depth_of(needed[0].value_type), {}
        for raster in survey.rasters:
            try:
                if _kind(raster, grey) == kind:
                    views[raster] = imagery.view(raster, grey, depth)
            except InputError:
                if raster in needed:
                    raise
        return cls(survey, imagery, grey, runtime, views)

    def _opened(self, raster: Raster) -> tuple[View, View]:
        """Its view without any collar, and the same to read from, which may hold all its pixels."""
        view = self.views[raster]
        held = in_memory(view.raster)
        if raster.name not in self.keys:
            self.keys[raster.name], held = image_checksum(held), held.without_collar()
            self.views[raster] = view.of(replace(view.raster, collar=held.collar))
        return self.views[raster], view.of(held)

    def _affordable(self, pixels: int) -> int:
        pixel_bytes = max(view.raster.pixel_bytes for view in self.views.values())
        return min(pixels, self.runtime.host_memory // (3 * pixel_bytes))

    def labelled(self, data: Labelled, rng: np.random.Generator) -> Sampled:
        """Read all the labels, but only as many pixels as learning can use."""
        if (count := len(data.classes)) < 2:
            raise InputError(
                f"{data.classes.names[0]!r} is the only class; label another, or make all the "
                "rest one with `background`"
            )
        truths = dict(data.pairs)
        squares = read_each(
            self.survey,
            list(truths),
            lambda one: _squares(one, self.views[one], truths[one], count),
            "reading labels",
            self.runtime,
        )
        self.survey.require(squares)
        cells = np.sum([square.cells for square in squares], axis=0)
        _check_enough(data, cells[1:], self.imagery.cell, "in the labels")

        chosen, boxes = _chosen(squares, self._affordable(_MOST_PIXELS), rng), defaultdict(list)
        for square in chosen:
            boxes[square.raster].append(square.box)
        cuttings = read_each(
            self.survey,
            [raster for raster in truths if raster in boxes],
            lambda one: _cut(*self._opened(one), truths[one], sorted(boxes[one])),
            "reading images",
            self.runtime,
        )
        if self.survey.skipped:
            self.survey.require(cuttings)
        labelled = sum(class_counts(cuttings, count), 0 * cells)
        usable = labelled[1:] >= LEAST_CELLS
        if not data.are_listed and 2 <= usable.sum() < count:
            for name in compress(data.classes.names, ~usable):
                log.warning("left out the class %r, as its labels lie on no-data", name)
            return self.labelled(data.only(usable), rng)
        _check_enough(data, labelled[1:], self.imagery.cell, "outside no-data")
        # Labels on no-data say nothing of how common a class is. The squares read show how many do.
        drawn = np.sum([square.cells for square in chosen], axis=0)
        shares = labelled[1:] / drawn[1:]
        kept = np.rint(cells[1:] * shares).astype(cells.dtype)
        for name, lost in zip(data.classes.names, 100 - 100 * shares, strict=True):
            if lost >= 1:
                log.warning(
                    "left out the %.0f%% of the labels of %r that lie on no-data", lost, name
                )
        radiometry = Radiometry.fit([cutting.patch for cutting in cuttings], self.grey)
        chips = [cuttings.pop(0).chip(radiometry) for _ in range(len(cuttings))]
        return Sampled(chips, radiometry, np.array([cells.sum() - kept.sum(), *kept]), data)

    def training_pixels(self, sampled: Sampled, rng: np.random.Generator) -> TrainingPixelSample:
        counts, places = np.array([np.count_nonzero(chip.labels) for chip in sampled.chips]), []
        drawn = rng.multinomial(_REMEMBERED, counts / counts.sum())
        for chip, count in zip(sampled.chips, drawn, strict=True):
            assert chip.view
            middles = CELL * rng.choice(np.argwhere(chip.labels), count) + CELL // 2 + chip.box[:2]
            own = ((middles + 0.5) * chip.view.scale).astype(np.int64)
            places.append(np.insert(own, 0, self.keys[chip.name], axis=1))
        pixels = float(self.imagery.cell**2 * sampled.cells[1:].sum() / _REMEMBERED)
        return TrainingPixelSample(np.concatenate(places), pixels)

    def unlabelled(self, pixels: int, rng: np.random.Generator) -> list[RawChip]:
        """About so many pixels, in squares drawn evenly from all of the survey."""
        side = _UNLABELLED_SIDE
        squares = [
            (one, box) for one, view in self.views.items() for box in grid(view.shape, side, side)
        ]
        order = rng.permutation(len(squares))
        costs = np.cumsum([max(squares[at][1].area, _LEAST_COST) for at in order])
        boxes = defaultdict(list)
        for at in np.sort(order[: 1 + np.searchsorted(costs, self._affordable(pixels))]):
            boxes[squares[at][0]].append(squares[at][1])

        def cut(raster: Raster) -> list[RawChip]:
            view, readable = self._opened(raster)
            with readable.reader() as read:
                patches = [(read(box).copy(), box) for box in boxes[raster]]
            return [
                RawChip(patch, np.zeros((0, 0), np.uint8), view, box)
                for patch, box in patches
                if patch.valid is None or patch.valid.any()
            ]

        return read_each(self.survey, list(boxes), cut, "reading unlabelled pixels", self.runtime)


def _kind(raster: Raster, grey: bool) -> str:
    depth = depth_of(raster.value_type)
    return f"{depth} pixels" if grey else f"{raster.count} band(s) of {depth} pixels"


def _check_alike(rasters: Sequence[Raster], grey: bool) -> None:
    for raster in rasters:
        if (kind := _kind(raster, grey)) != (first := _kind(rasters[0], grey)):
            raise InputError(
                f"{raster.name} has {kind}, but {rasters[0].name} has {first}; a model is learnt "
                "on one kind, though `grey=True` takes any number of bands"
            )


def _check_enough(data: Labelled, cells: np.ndarray, cell: int, where: str) -> None:
    classes, least = data.classes.to_json(), LEAST_CELLS * cell**2
    for (name, values), pixels in zip(classes.items(), cells * cell**2, strict=True):
        if pixels < least:
            amount = f"only about {pixels}" if pixels else "no"
            raise InputError(
                f"class {name!r} has {amount} pixels {where}, and learning needs {least}; "
                f"label more of it, check its value ({', '.join(values)}), or leave it out"
            )


def _squares(raster: Raster, view: View, truth: Truth, count: int) -> list[_Square]:
    with truth.opened() as stored:
        read = view.labels(stored)
        return [
            _Square(raster, box, np.bincount(read(box, CELL).ravel(), minlength=count + 1))
            for box in grid(view.shape, _SIDE, _SIDE)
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


def _cut(view: View, readable: View, truth: Truth, boxes: list[Box]) -> list[RawChip]:
    """Each square's labelled part, with a margin for context."""
    pieces = []
    with readable.reader() as read_pixels, truth.opened() as stored:
        read = view.labels(stored)
        for box in boxes:
            outer = box.grown(_MARGIN, view.shape)
            patch = read_pixels(outer)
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
                pieces.append(RawChip(patch, labels[rows, columns], view, kept))
    return pieces


def _around(marked: ArrayLike) -> slice:
    first, last = np.flatnonzero(marked)[[0, -1]].tolist()
    return slice(max(0, first - _MARGIN // CELL), last + 1 + _MARGIN // CELL)
