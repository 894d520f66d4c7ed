"""Rasters of any size, depth and number of bands, read a box at a time with their no-data."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from gpucomp.backends import Backend
from gpucomp.errors import InputError, UnreadableError
from gpucomp.io import gdal, images
from gpucomp.io.boxes import Box
from gpucomp.io.files import PathLike

#: JPEG decoders differ in the last bit, so up to this size a file gets the one that arrays get.
_PILLOW_JPEG_PIXELS = 16_000_000
_PROBE_SIDE = 256


class Patch(NamedTuple):
    """A box of a raster: (bands, height, width) values, and where they are data if not all are."""

    pixels: np.ndarray
    valid: np.ndarray | None = None

    def crop(self, rows: slice, columns: slice) -> Patch:
        valid = None if self.valid is None else self.valid[rows, columns]
        return Patch(self.pixels[:, rows, columns], valid)

    def copy(self) -> Patch:
        return Patch(self.pixels.copy(), None if self.valid is None else self.valid.copy())


class Place(NamedTuple):
    """Where a raster lies: by an affine transform from pixels, or by ground control points."""

    crs: Any = None
    transform: Any = None
    gcps: tuple[Any, ...] = ()

    @property
    def known(self) -> bool:
        return self.transform is not None or bool(self.gcps)

    @property
    def matrix(self) -> np.ndarray:
        """The transform from (column, row, 1) to (x, y, 1)."""
        return np.reshape(tuple(self.transform), (3, 3))


@dataclass(frozen=True, eq=False)
class Raster:
    """What is known of a raster before its pixels are read. One from a file pickles small.

    Attributes:
        name: As the user gave it.
        bands: The bands of data, counted from 1. An alpha band is not among them.
        files: The file, and those that it draws on. There are none for an array.
        sequential: Whether rows are stored whole, so that it is only quick to read from the top.
        palette: The (entries, 4) RGBA colours that the one band's values stand for.
        masked: Whether the file has a mask band of its own.
        decoded: Whether Pillow reads it whole, to turn it upright or to convert its colours.
        is_labels: Whether it is a label raster, with its classes' names among its tags.
    """

    name: str
    shape: tuple[int, int]
    dtype: np.dtype
    bands: tuple[int, ...]
    files: tuple[Path, ...] = ()
    place: Place = Place()  # noqa: RUF009  It is immutable.
    sequential: bool = False
    nodata: float | None = None
    alpha: int | None = None
    palette: np.ndarray | None = None
    masked: bool = False
    decoded: bool = False
    is_labels: bool = False
    array: Patch | None = None

    @classmethod
    def of(cls, image: Any, name: str = "the array") -> Raster:
        """From a path, a Pillow image, or an array of (height, width) or (height, width, bands).

        In an array, masked and NaN pixels are no-data.
        """
        if isinstance(image, Raster):
            return image
        if isinstance(image, str | os.PathLike):
            return _from_file(image)
        if isinstance(image, Image.Image):
            return _from_pillow(image, name)
        return _from_array(image, name)

    @property
    def count(self) -> int:
        """The number of bands that `read` gives."""
        if self.palette is None:
            return len(self.bands)
        return 1 if (self.palette[:, :3] == self.palette[:, :1]).all() else 3

    @property
    def pixel_bytes(self) -> int:
        return self.count * self.dtype.itemsize + 1

    def read(self, box: Box) -> Patch:
        """One box. Threads may call this at once."""
        with self.reader() as reader:
            return reader.read(box)

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """For reading many boxes, from the top down."""
        if self.array is not None:
            yield Reader(self, None, self.array)
        elif self.decoded:
            yield Reader(self, None, _from_array(images.decode(self.files[0]), self.name).array)
        else:
            with gdal.reading(self.name):
                dataset = gdal.dataset(self.files[0])
            try:
                yield Reader(self, dataset, None)
            finally:
                dataset.close()

    def probe(self) -> Box:
        """A small box that is quick to read."""
        top, left = (max(0, (extent - _PROBE_SIDE) // 2) for extent in self.shape)
        top = min(top, _PROBE_SIDE) if self.sequential else top
        return Box(top, left, top, left).grown(_PROBE_SIDE, self.shape)


class Reader:
    """An open raster. If it is sequential, the last rows are kept, so none is decoded twice."""

    def __init__(self, raster: Raster, dataset: Any, whole: Patch | None) -> None:
        self.raster, self.dataset, self.whole = raster, dataset, whole
        self.layers = [*raster.bands, *([raster.alpha] if raster.alpha else [])]
        self.rows = np.empty((len(self.layers), 0, raster.shape[1]), raster.dtype)
        self.top = self.bottom = 0

    def read(self, box: Box) -> Patch:
        """The values in `box`, with a palette's colours in place of its indices."""
        patch, palette = self.stored(box), self.raster.palette
        if palette is None:
            return patch
        indices = patch.pixels[0]
        colours = np.stack([palette[:, band][indices] for band in range(self.raster.count)])
        return Patch(colours, patch.valid)

    def stored(self, box: Box) -> Patch:
        """The values in `box` as the file holds them."""
        raster = self.raster
        if self.whole is not None:
            return self.whole.crop(*box.within(Box.whole(raster.shape)))
        with gdal.reading(raster.name):
            layers = self._through_rows(box) if raster.sequential else self._direct(box)
            masks = [self.dataset.read_masks(1, window=box.window) > 0] if raster.masked else []
        pixels = layers[: len(raster.bands)]
        if raster.alpha:
            masks.append(layers[-1] > 0)
        if raster.palette is not None and not raster.palette[:, 3].all():
            masks.append((raster.palette[:, 3] > 0)[pixels[0]])
        return Patch(pixels, _valid(pixels, raster.nodata, masks))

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


def _valid(pixels: np.ndarray, nodata: float | None, masks: Sequence[Any]) -> np.ndarray | None:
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


def _from_array(image: Any, name: str) -> Raster:
    array = Backend().download(image)
    if array.dtype == bool:
        array = np.where(array, np.uint8(255), np.uint8(0))
    if array.dtype.kind not in "iuf" or array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name}: an image is a path, or numbers of shape (height, width) or "
            f"(height, width, bands), not {array.dtype} of shape {array.shape}"
        )
    pixels = np.moveaxis(np.atleast_3d(array), 2, 0)
    hidden = [~np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2)] if np.ma.isMA(image) else []
    patch = Patch(pixels, _valid(pixels, None, hidden))
    bands = tuple(range(1, len(pixels) + 1))
    return Raster(name, array.shape[:2], array.dtype.newbyteorder("="), bands, array=patch)


def _from_pillow(image: Image.Image, name: str) -> Raster:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode == "P" and not image.has_transparency_data:
        indexed = _from_array(np.asarray(image), name)
        colours = np.reshape(image.getpalette("RGBA") or [], (-1, 4))
        return replace(indexed, palette=_palette(dict(enumerate(colours)), indexed.dtype))
    pixels = images.from_pillow(image)
    if not image.has_transparency_data:
        return _from_array(pixels, name)
    clear = np.asarray(image.convert("RGBA"))[..., 3:] == 0
    pixels = np.atleast_3d(pixels)
    return _from_array(np.ma.array(pixels, mask=np.broadcast_to(clear, pixels.shape)), name)


def _palette(colours: dict[int, Any], dtype: np.dtype) -> np.ndarray:
    palette = np.full((256**dtype.itemsize, 4), (0, 0, 0, 255), np.uint8)
    palette[list(colours)] = list(colours.values())
    return palette


def _from_file(path: PathLike) -> Raster:
    name, file = os.fspath(path), Path(path).absolute()
    files = tuple(gdal.sources(file, name))
    try:
        file.as_posix().encode()
    except UnicodeEncodeError as error:
        raise UnreadableError(f"{name}: GDAL needs a name in UTF-8; rename the file") from error
    with gdal.reading(name), gdal.dataset(file) as dataset:
        raster, driver = _described(dataset, name, files), dataset.driver
    if driver in ("JPEG", "PNG", "GTiff", "WEBP") and not raster.place.known:
        raster = _as_a_viewer_shows(raster, driver)
    if raster.alpha and driver in ("GTiff", "VRT") and not _is_opacity(raster):
        raster = replace(raster, bands=(*raster.bands, raster.alpha), alpha=None)
    return raster


def _described(dataset: Any, name: str, files: tuple[Path, ...]) -> Raster:
    if not dataset.count or any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise UnreadableError(f"{name}: it has no bands of real numbers")
    dtype, roles = np.result_type(*dataset.dtypes), [role.name for role in dataset.colorinterp]
    alpha = roles.index("alpha") + 1 if "alpha" in roles[1:] else None
    bands = tuple(band for band in dataset.indexes if band != alpha)
    palette = None
    if roles[0] == "palette" and dtype in (np.uint8, np.uint16):
        bands, palette = (1,), _palette(dataset.colormap(1), dtype)
    elif (bits := int(dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8))) < 8 and len(bands) == 1:
        greys = np.linspace(0, 255, 2**bits).round()
        palette = _palette({at: (grey,) * 3 + (255,) for at, grey in enumerate(greys)}, dtype)
    place = Place(dataset.crs, None if dataset.transform.is_identity else dataset.transform)
    if not place.known and dataset.gcps[0]:
        place = Place(dataset.gcps[1], None, tuple(dataset.gcps[0]))
    return Raster(
        name,
        dataset.shape,
        dtype,
        bands,
        files,
        place,
        sequential=dataset.block_shapes[0][1] == dataset.width,
        nodata=None if dataset.nodata is None or np.isnan(dataset.nodata) else dataset.nodata,
        alpha=alpha,
        palette=palette,
        is_labels=palette is not None and "CLASS_1" in dataset.tags(),
        masked=[flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"],
    )


def _as_a_viewer_shows(raster: Raster, driver: str) -> Raster:
    """Hand a photograph to Pillow where GDAL would ignore its orientation or its inks."""
    area = raster.shape[0] * raster.shape[1]
    if area > images.MAX_PIXELS or raster.masked or raster.nodata is not None:
        return raster
    try:
        with Image.open(raster.files[0]) as image:
            # PNG's own method would decode the image to look for EXIF after it.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            inked = image.mode == "CMYK"
    except (OSError, SyntaxError, ValueError):  # Such as a TIFF of many bands.
        return raster
    if orientation in (0, 1) and not inked and (driver != "JPEG" or area > _PILLOW_JPEG_PIXELS):
        return raster
    height, width = raster.shape
    return replace(
        raster,
        shape=(width, height) if orientation in (5, 6, 7, 8) else (height, width),
        bands=(1, 2, 3)[: raster.count],
        sequential=True,
        alpha=None,
        palette=None,
        decoded=True,
    )


def _is_opacity(raster: Raster) -> bool:
    """GDAL marks the fourth band of any 8-bit TIFF as alpha unless told not to, infrared too."""
    assert raster.alpha
    alone = replace(raster, bands=(raster.alpha,), alpha=None, palette=None)
    values = alone.read(raster.probe()).pixels
    shown = values[values > 0]
    return 2 * np.isin(shown, (1, 255, 65535)).sum() >= shown.size
