"""Reading label rasters, gpucomp's or any others, as one map in which no ground counts twice."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box, strips
from gpucomp.geo.maps.label_rasters import NO_PROBABILITY
from gpucomp.geo.maps.pixel_areas import PixelAreas
from gpucomp.geo.rasters import Raster
from gpucomp.geo.sheets import Sheet, mosaics
from gpucomp.geo.surveys import entries
from gpucomp.geo.warping import Warp, mosaic_reader

log = logging.getLogger(__name__)

#: Classes are numbered in a byte, and 0 is no data.
NUMBERS = 256


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Label rasters that adjoin on one grid.

    Attributes:
        grid: Their joint extent and place, with no pixels.
        finer: The rasters of other mosaics that count in its place where they have labels.
    """

    grid: Raster
    sheets: tuple[Sheet, ...]
    finer: tuple[Raster, ...]

    @cached_property
    def pixel_areas(self) -> PixelAreas:
        return PixelAreas.of(self.grid.place, self.grid.shape)

    @cached_property
    def overlaps(self) -> bool:
        """Whether any of its ground lies in two rasters."""
        boxes = np.array([box for _, box in self.sheets])
        shared = (np.minimum(boxes[:, 2:], b[2:]) > np.maximum(boxes[:, :2], b[:2]) for b in boxes)
        return bool(self.finer) or any(own.all(axis=1).sum() > 1 for own in shared)


@dataclass(frozen=True, eq=False)
class LabelMap:
    """Class number k, counted from 1, has the value `labels[k - 1]` in the rasters.

    Attributes:
        names: By their values, the classes that the rasters name.
    """

    mosaics: tuple[Mosaic, ...]
    labels: np.ndarray
    names: dict[int, str]
    files: tuple[Path, ...]

    @classmethod
    def of(cls, given: Any, zero_may_be_a_class: bool = True) -> LabelMap:
        """From a raster, a folder or a list. Beside gpucomp's own, a folder's others are ignored.

        Args:
            zero_may_be_a_class: It is one if another value marks no data, or if the map has only
                one other value and marks none.
        """
        listed = [(Raster.of(one.source), one.in_folder) for one in entries(given)]
        if any(_is_ours(raster) for raster, _ in listed):
            listed = [(raster, found) for raster, found in listed if _is_ours(raster) or not found]
        rasters = [_checked(raster) for raster, _ in listed]
        names = _class_names(rasters)
        zero_is_free = zero_may_be_a_class and not names and any(r.nodata != 0 for r in rasters)
        labels = np.arange(1, NUMBERS)
        if zero_is_free or any(raster.dtype != np.uint8 for raster in rasters):
            labels = _values(rasters)
            is_marked = all(raster.nodata is not None for raster in rasters)
            if 0 in labels and not (zero_is_free and (is_marked or len(labels) == 2)):
                log.info("%s: 0 is taken as no data, as no other value marks it", rasters[0].name)
                labels = labels[labels != 0]
        if 0 not in labels:
            rasters = [r if r.nodata is not None else replace(r, nodata=0) for r in rasters]
        files = tuple(file for raster in rasters for file in raster.files)
        return cls(_mosaics(rasters), labels, names, files)

    @property
    def name(self) -> str:
        return self.mosaics[0].grid.name

    @property
    def in_metres(self) -> bool:
        return all(mosaic.pixel_areas.in_metres for mosaic in self.mosaics)

    def class_of(self, number: int) -> tuple[str, int]:
        """Its name and its label."""
        label = int(self.labels[number - 1])
        return self.names.get(label, str(label)), label

    def check_alike(self) -> None:
        """Pixels and square metres cannot be added."""
        if len({mosaic.pixel_areas.in_metres for mosaic in self.mosaics}) > 1:
            raise InputError(f"{self.name}: some of these rasters are on a map, and some are not")

    @contextmanager
    def reader(self, mosaic: Mosaic) -> Iterator[Callable[[Box], np.ndarray]]:
        """For reading a mosaic's uint8 class numbers, from the top down."""
        own = [Warp(raster, mosaic.grid) for raster, _ in mosaic.sheets]
        finer = [Warp(raster, mosaic.grid) for raster in mosaic.finer]
        with mosaic_reader(own) as read, mosaic_reader(finer or own) as read_finer:

            def numbers(box: Box) -> np.ndarray:
                found = self._numbers(*read(box))
                return found * (self._numbers(*read_finer(box)) == 0) if finer else found

            yield numbers

    def _numbers(self, pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8 and np.array_equal(self.labels, np.arange(1, NUMBERS)):
            return np.asarray(pixels[0] * valid)
        valid = valid if 0 in self.labels else valid & (pixels[0] != 0)
        return np.asarray((np.searchsorted(self.labels, pixels[0]) + 1).astype(np.uint8) * valid)

    def strips(self) -> Iterator[tuple[Mosaic, Box, np.ndarray]]:
        for mosaic in self.mosaics:
            with self.reader(mosaic) as read:
                yield from ((mosaic, box, read(box)) for box in strips(mosaic.grid.shape))

    def totals(self) -> np.ndarray:
        """(2, NUMBERS): the pixels of each class number, and their area."""
        parts = (own.pixel_areas.totals(box, found, NUMBERS) for own, box, found in self.strips())
        return sum(parts, np.zeros((2, NUMBERS)))


def _is_ours(raster: Raster) -> bool:
    return bool(raster.class_names) and raster.nodata != NO_PROBABILITY


def _own_names(raster: Raster) -> dict[int, str]:
    if raster.class_names or len(raster.files) < 2:
        return raster.class_names
    return Raster.of(raster.files[-1]).class_names  # A VRT does not carry over its sheets' tags.


def _checked(raster: Raster) -> Raster:
    may_have_confidence = bool(_own_names(raster)) and raster.nodata != NO_PROBABILITY
    if raster.lossy or len(raster.bands) > 1 + may_have_confidence:
        raise InputError(f"{raster.name}: not a label raster, which has one band of whole numbers")
    return replace(raster, bands=raster.bands[:1])


def _class_names(rasters: Sequence[Raster]) -> dict[int, str]:
    names: dict[int, str] = {}
    for raster in rasters:
        for label, name in _own_names(raster).items():
            if names.setdefault(label, name) != name:
                raise InputError(
                    f"{raster.name}: its label {label} is {name!r}, and in another raster it is "
                    f"{names[label]!r}; give the labels of one model"
                )
    return {label: name for label, name in names.items() if 0 < label < NUMBERS}


def _values(rasters: Sequence[Raster]) -> np.ndarray:
    found = np.empty(0)
    for raster in rasters:
        with raster.reader() as reader:
            for pixels, valid in map(reader.stored, strips(raster.shape)):
                own = pixels[0].ravel() if valid is None else pixels[0][valid]
                found = np.union1d(found, np.concatenate([own[:1], own[1:][own[1:] != own[:-1]]]))
                if len(found) >= NUMBERS or (found % 1).any() or (np.abs(found) >= 2**31).any():
                    raise InputError(
                        f"{raster.name}: not a label raster, which has up to {NUMBERS - 1} "
                        "different whole numbers"
                    )
    return found.astype(np.int64)


def _mosaics(rasters: Sequence[Raster]) -> tuple[Mosaic, ...]:
    """The finest first."""
    groups = mosaics(rasters)
    groups.sort(key=lambda own: float(f"{math.prod(own[0].raster.pixel_size or [0]):.2g}"))
    grids = [_grid(sheets) for sheets in groups]
    bounds = np.array([_bounds(grid) for grid in grids])
    found = []
    for at, (grid, sheets) in enumerate(zip(grids, groups, strict=True)):
        near = (bounds[:at, 0] <= bounds[at, 1]) & (bounds[:at, 1] >= bounds[at, 0])
        others = (raster for n in np.flatnonzero(near.all(axis=1)) for raster, _ in groups[n])
        finer = tuple(raster for raster in others if Warp(raster, grid).footprint.area)
        found.append(Mosaic(grid, tuple(sheets), finer))
    return tuple(found)


def _grid(sheets: Sequence[Sheet]) -> Raster:
    first, box = sheets[0]
    _, _, height, width = np.max([box for _, box in sheets], axis=0).tolist()
    return replace(first, shape=(height, width), place=first.place.moved(-box.top, -box.left))


def _bounds(grid: Raster) -> np.ndarray:
    """(2, 3): a box that holds its ground, in any projection. Off a map it meets no other."""
    rows, columns = np.meshgrid(*(np.linspace(0, extent, 9) for extent in grid.shape))
    if (points := grid.place.geocentric(rows, columns)) is None:
        return np.full((2, 3), np.nan)
    if not np.isfinite(points).all():
        return np.array([[-np.inf] * 3, [np.inf] * 3])
    low, high = points.min(axis=(0, 1)), points.max(axis=(0, 1))
    bulge = np.linalg.norm(high - low) / 20
    return np.array([low - bulge, high + bulge])
