"""Reading a raster a box at a time, with its no-data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box
from gpucomp.geo.collars import Collar


class Patch(NamedTuple):
    """A box of a raster: (bands, height, width) values, and where they are data if not all are."""

    pixels: np.ndarray
    valid: np.ndarray | None = None

    def crop(self, rows: slice, columns: slice) -> Patch:
        valid = None if self.valid is None else self.valid[rows, columns]
        return Patch(self.pixels[:, rows, columns], valid)

    def repeated(self, times: int) -> Patch:
        def enlarged(planes: np.ndarray) -> np.ndarray:
            return planes.repeat(times, axis=-1).repeat(times, axis=-2)

        return Patch(enlarged(self.pixels), None if self.valid is None else enlarged(self.valid))

    def copy(self) -> Patch:
        return Patch(self.pixels.copy(), None if self.valid is None else self.valid.copy())


class Scaling(NamedTuple):
    """A band's stored value stands for `value * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0

    @property
    def is_possible(self) -> bool:
        return 1e-30 < abs(self.scale) < 1e30 and abs(self.offset) < 1e30


class Conversion(NamedTuple):
    """Of each band's values to other units, and to the type that those are held in."""

    bands: tuple[Scaling, ...]
    dtype: np.dtype

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        converted = np.empty(pixels.shape, self.dtype)
        with np.errstate(invalid="ignore", over="ignore"):  # No-data may hold anything.
            for band, out, (scale, offset) in zip(pixels, converted, self.bands, strict=True):
                values = band * np.float32(scale) + np.float32(offset)
                if self.dtype.kind != "f":
                    limits = np.iinfo(self.dtype)
                    values = np.rint(values).clip(limits.min, limits.max)
                out[...] = values
        return converted


@dataclass(frozen=True, eq=False)
class Storage:
    """How a raster's pixels and its no-data are stored.

    Attributes:
        name: As the user gave it.
        bands: The bands of data, counted from 1. An alpha band is not among them.
        sequential: Whether rows are stored whole, so that it is only quick to read from the top.
        palette: The (entries, 4) RGBA colours that the one band's values stand for.
        masked: Whether the file has a mask band of its own.
        collar: A plain margin that is read as no-data.
        order: Which bands are read, counted from 0, if not all in their stored order.
        conversion: What is done to the values of those bands as they are read.
    """

    name: str
    shape: tuple[int, int]
    dtype: np.dtype
    bands: tuple[int, ...]
    sequential: bool = False
    nodata: float | None = None
    alpha: int | None = None
    palette: np.ndarray | None = None
    masked: bool = False
    collar: Collar | None = None
    order: tuple[int, ...] | None = None
    conversion: Conversion | None = None

    @property
    def count(self) -> int:
        """The number of bands, before any `order`."""
        if self.palette is None:
            return len(self.bands)
        return 1 if (self.palette[:, :3] == self.palette[:, :1]).all() else 3

    @property
    def value_type(self) -> np.dtype:
        """Of the values as they are read."""
        if self.palette is not None:
            return self.palette.dtype
        return self.conversion.dtype if self.conversion else self.dtype

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def pixel_bytes(self) -> int:
        return self.count * self.dtype.itemsize + 1


class Reader:
    """An open raster. If it is sequential, the last rows are kept, so none is decoded twice."""

    def __init__(self, raster: Storage, dataset: Any, whole: Patch | None) -> None:
        self.raster, self.dataset, self.whole = raster, dataset, whole
        self.layers = [*raster.bands, *([raster.alpha] if raster.alpha else [])]
        self.rows = np.empty((len(self.layers), 0, raster.shape[1]), raster.dtype)
        self.top = self.bottom = 0

    def read(self, box: Box) -> Patch:
        """The values in `box`, with a palette's colours in place of its indices."""
        raster, (pixels, valid) = self.raster, self.stored(box)
        if raster.palette is not None:
            pixels = np.stack([raster.palette[:, band][pixels[0]] for band in range(raster.count)])
        if raster.order:
            pixels = pixels[list(raster.order)]
        if raster.conversion:
            pixels = raster.conversion.applied(pixels)
        if raster.collar and not (inside := raster.collar.inside(box)).all():
            valid = inside if valid is None else valid & inside
        return Patch(pixels, valid)

    def stored(self, box: Box) -> Patch:
        """The values in `box` as the file holds them."""
        raster = self.raster
        if self.whole is not None:
            return self.whole.crop(*box.slices)
        with gdal.reading(raster.name):
            layers = self._through_rows(box) if raster.sequential else self._direct(box)
            masks = [self.dataset.read_masks(1, window=box.window) > 0] if raster.masked else []
        pixels = layers[: len(raster.bands)]
        if raster.alpha:
            masks.append(layers[-1] > 0)
        if raster.palette is not None and not raster.palette[:, 3].all():
            masks.append((raster.palette[:, 3] > 0)[pixels[0]])
        return Patch(pixels, validity(pixels, raster.nodata, masks))

    def _direct(self, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            out = np.empty((len(self.layers), *box.shape), self.raster.dtype)
        if len(set(self.dataset.dtypes)) == 1:
            return np.asarray(self.dataset.read(self.layers, window=box.window, out=out))
        for plane, band in zip(out, self.layers, strict=True):
            plane[...] = self.dataset.read(band, window=box.window)
        return out

    def _through_rows(self, box: Box) -> np.ndarray:
        (height, _), width = box.shape, self.raster.shape[1]
        if box.shape == self.raster.shape:
            return self._direct(box)
        if not self.top <= box.top <= box.bottom <= self.bottom:
            overlap = box.top - self.top if box.top >= self.top else self.bottom
            kept = self.rows[:, overlap : self.bottom - self.top].copy()
            if height > self.rows.shape[1]:
                del self.rows
                self.rows = np.empty((len(kept), height, width), kept.dtype)
            self.rows[:, : kept.shape[1]] = kept
            # In strips that fit GDAL's cache, or it would decode the file again for each band.
            step = max(1, gdal.CACHE_BYTES // 8 // self.rows[:, 0].nbytes)
            for row in range(kept.shape[1], height, step):
                strip = Box(box.top + row, 0, min(box.top + row + step, box.bottom), width)
                self.rows[:, row : row + strip.shape[0]] = self._direct(strip)
            self.top, self.bottom = box.top, box.bottom
        return self.rows[:, *box.within(Box(self.top, 0, self.bottom, width))].copy()


def validity(pixels: np.ndarray, nodata: float | None, masks: Sequence[Any]) -> np.ndarray | None:
    """Where (bands, height, width) are data and all of `masks` hold, or None if everywhere."""
    if pixels.dtype.kind == "f":
        masks = [*masks, np.isfinite(pixels).all(axis=0)]
    if nodata is not None:
        with np.errstate(over="ignore"):
            differs = pixels != (int(nodata) if abs(nodata) < 2**31 and not nodata % 1 else nodata)
        # Black and white are also real values of a single band. A mark such as -9999 never is.
        plausible = nodata == 0 or pixels.dtype == np.uint8
        masks = [*masks, differs.any(axis=0) if plausible else differs.all(axis=0)]
    masks = [mask for mask in masks if not mask.all()]
    return np.logical_and.reduce(masks) if masks else None
