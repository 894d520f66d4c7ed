"""Rasters of any size, depth and number of bands, as files, arrays and Pillow images."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from gpucomp.backends import Backend
from gpucomp.errors import InputError, UnreadableError
from gpucomp.geo import gdal
from gpucomp.geo.bands import RGB, meanings
from gpucomp.geo.boxes import Box
from gpucomp.geo.collars import Collar
from gpucomp.geo.patches import Patch, Reader, Scaling, Storage, validity
from gpucomp.geo.places import Georeference
from gpucomp.io import images
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.images import decoding

#: JPEG decoders differ in the last bit, so up to this size a file gets the one that arrays get.
_PILLOW_JPEG_PIXELS = 16_000_000
_PROBE_SIDE = 256
_FEW_BANDS = 16


@dataclass(frozen=True, eq=False)
class Raster(Storage):
    """What is known of a raster before its pixels are read. One from a file pickles small.

    Attributes:
        files: The file, and those that it draws on. There are none for an array.
        decoded: Whether Pillow reads it whole, to turn it upright or to convert its colours.
        tags: The file's metadata.
        lossy: Whether it was stored as JPEG, so that its values are only near those saved.
        names: What each of its bands means, as `bands.meanings` gives it, if the file says.
        scaling: Each band's scale and offset tags. An array has no place for them.
    """

    files: tuple[Path, ...] = ()
    place: Georeference = Georeference()  # noqa: RUF009  It is immutable.
    decoded: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    lossy: bool = False
    array: Patch | None = None
    names: tuple[str, ...] = ()
    scaling: tuple[Scaling, ...] = ()

    @classmethod
    def of(cls, image: Any, name: str = "the array") -> Raster:
        """From a path, a Pillow image, or an array of (height, width) or (height, width, bands).

        In an array, masked and NaN pixels are no-data. An open rasterio dataset and an xarray
        DataArray, with its bands first or last, keep their place on the map.
        """
        if isinstance(image, Raster):
            return image
        if isinstance(image, str | os.PathLike):
            return _from_file(image)
        if isinstance(image, Image.Image):
            return replace(_from_pillow(image, name), lossy=image.format == "JPEG")
        if hasattr(image, "read_masks"):
            return _from_dataset(image)
        if hasattr(image, "dims") and hasattr(image, "coords"):
            return _from_xarray(image, name)
        return _from_array(image, name)

    @property
    def class_names(self) -> dict[int, str]:
        """If it is a label raster of gpucomp's, the class of each of its values."""
        found = (re.fullmatch(r"CLASS_([0-9]{1,3})", key) for key in self.tags)
        return {int(tag[1]): self.tags[tag[0]] for tag in found if tag}

    @cached_property
    def pixel_size(self) -> tuple[float, float] | None:
        """The middle pixel's height and width on the ground in metres, if that is known."""
        return self.place.pixel_size(self.shape[0] / 2, self.shape[1] / 2)

    def identity(self) -> object:
        """Changes whenever its pixels may have."""
        if self.array is not None:
            parts = [np.ascontiguousarray(part).data for part in self.array if part is not None]
            return self.shape, self.dtype.str, [zlib.crc32(part) for part in parts]
        # Sidecars can set these. A GIS rewrites `.aux.xml` on a mere look, so its stamp won't do.
        place = str(self.place.crs), tuple(self.place.transform or ())
        described = self.nodata, self.bands, self.names, self.scaling, place
        return described, [(str(file), stamp(file), stamp(f"{file}.msk")) for file in self.files]

    def without_collar(self, values: Container[float] | None = None, threads: int = 1) -> Raster:
        """With a plain margin, if it has one and that is of one of `values`, as no-data."""
        with replace(self, collar=None, conversion=None).reader(threads) as reader:
            sequential = self.sequential and reader.whole is None
            collar = Collar.find(reader.read, self.shape, self.lossy, values, sequential)
        return replace(self, collar=collar)

    def read(self, box: Box) -> Patch:
        """One box. Threads may call this at once."""
        with self.reader() as reader:
            return reader.read(box)

    @contextmanager
    def reader(self, threads: int = 1) -> Iterator[Reader]:
        """For reading many boxes, from the top down. GDAL may decode on `threads`."""
        if self.array is not None:
            yield Reader(self, None, self.array)
        elif self.decoded:
            pixels = decoding.decode(self.files[0], as_stored=True)
            yield Reader(self, None, _from_array(pixels, self.name).array)
        else:
            with gdal.reading(self.name, threads):
                dataset = gdal.dataset(self.files[0])
            with closing(dataset):
                yield Reader(self, dataset, None)

    def probes(self) -> Iterator[Patch]:
        """Up to nine small patches from all over the raster, from the top down."""
        rows, columns = ([extent * sixths // 6 for sixths in (1, 3, 5)] for extent in self.shape)
        if self.sequential:
            rows[0] = min(rows[0], _PROBE_SIDE)
        boxes = (Box(y, x, y, x).grown(_PROBE_SIDE, self.shape) for y in rows for x in columns)
        with self.reader() as reader:
            yield from map(reader.read, dict.fromkeys(boxes))


def _from_array(image: Any, name: str) -> Raster:
    array = Backend().download(image)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name}: an image is a path, or numbers of shape (height, width) or "
            f"(height, width, bands), not {array.dtype} of shape {array.shape}"
        )
    if array.ndim == 3 and len(array) <= _FEW_BANDS < min(array.shape[1:]):
        raise InputError(
            f"{name}: its shape is {array.shape}, but an image's is (height, width, bands); "
            "move the bands last with numpy.moveaxis(image, 0, -1), or give several as a list"
        )
    palette = None
    if array.dtype == bool and array.size == array.shape[0] * array.shape[1]:
        array, palette = array.astype(np.uint8), _greys(1)  # As a 1-bit file is read.
    elif array.dtype == bool:
        array = array * np.uint8(255)
    pixels = np.moveaxis(np.atleast_3d(array), 2, 0)
    hidden = [~np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2)] if np.ma.isMA(image) else []
    patch = Patch(pixels, validity(pixels, None, hidden))
    bands = tuple(range(1, len(pixels) + 1))
    dtype = array.dtype.newbyteorder("=")
    return Raster(name, array.shape[:2], dtype, bands, palette=palette, array=patch)


def _from_dataset(dataset: Any) -> Raster:
    """A file is opened again, to be read by the tile. Any other dataset is read whole."""
    if dataset.closed:
        raise InputError(f"{dataset.name}: this dataset is closed; give its path, or open it")
    if dataset.mode == "r" and Path(dataset.name).is_file():
        stored = _from_file(dataset.name)
        if stored.shape == dataset.shape:  # Or else an overview was opened.
            return stored
    raster = _described(dataset, dataset.name, ())
    with gdal.reading(raster.name):
        return replace(raster, array=Reader(raster, dataset, None).stored(Box.whole(raster.shape)))


def _from_xarray(image: Any, name: str) -> Raster:
    """The rows and columns are the dimensions `y` and `x`, or else those that are not `band`."""
    from rasterio import CRS, Affine

    plane = ["y", "x"] if {"y", "x"} <= {*image.dims} else [d for d in image.dims if d != "band"]
    if len(plane) != 2 or image.ndim > 3:
        raise InputError(f"{name}: its dimensions are {image.dims}; name them band, y and x")
    pixels = np.asarray(image.transpose(..., *plane)).reshape(-1, *map(image.sizes.get, plane))
    mark = image.attrs.get("_FillValue", image.attrs.get("nodata"))
    valid = validity(pixels, None if mark is None or np.isnan(mark) else mark, [])
    names = image.attrs.get("long_name")
    if not isinstance(names, tuple | list) or len(names) != len(pixels):
        others = [image[dimension].values for dimension in image.dims if dimension not in plane]
        names = [str(value) for value in others[0]] if others else [""]
    place, (y, x) = Georeference(), (image[dimension].values for dimension in plane)
    if {*plane} <= {*image.coords} and min(len(y), len(x)) > 1:
        reference = image.coords.get(image.attrs.get("grid_mapping", "spatial_ref"))
        crs = image.attrs.get("crs") if reference is None else reference.attrs.get("crs_wkt")
        down, across = ((line[-1] - line[0]) / (len(line) - 1) for line in (y, x))
        transform = Affine(across, 0, x[0] - across / 2, 0, down, y[0] - down / 2)
        place = Georeference(CRS.from_user_input(crs), transform) if crs else place
    bands, patch = tuple(range(1, len(pixels) + 1)), Patch(pixels, valid)
    shape, dtype = (len(y), len(x)), pixels.dtype.newbyteorder("=")
    return Raster(name, shape, dtype, bands, place=place, array=patch, names=meanings(names))


def _from_pillow(image: Image.Image, name: str) -> Raster:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode == "P" and not image.has_transparency_data:
        indexed = _from_array(np.asarray(image), name)
        colours = np.reshape(image.getpalette("RGBA") or [], (-1, 4))
        return replace(indexed, palette=_palette(dict(enumerate(colours)), indexed.dtype))
    pixels = np.asarray(image) if image.mode == "1" else images.from_pillow(image, as_stored=True)
    if not image.has_transparency_data:
        return _from_array(pixels, name)
    clear = np.asarray(image.convert("RGBA"))[..., 3:] == 0
    pixels = np.atleast_3d(pixels)
    return _from_array(np.ma.array(pixels, mask=np.broadcast_to(clear, pixels.shape)), name)


def _palette(colours: dict[int, Any], dtype: np.dtype) -> np.ndarray:
    palette = np.full((256**dtype.itemsize, 4), (0, 0, 0, 255), np.uint8)
    palette[list(colours)] = list(colours.values())
    return palette


def _greys(bits: int) -> np.ndarray:
    greys = np.linspace(0, 255, 2**bits).round()
    return _palette({at: (grey,) * 3 + (255,) for at, grey in enumerate(greys)}, np.dtype("u1"))


def _from_file(path: PathLike) -> Raster:
    name, file = os.fspath(path), Path(path).absolute()
    files = tuple(gdal.sources(file, name))
    try:
        file.as_posix().encode()
    except UnicodeEncodeError as error:
        raise UnreadableError(f"{name}: GDAL needs a name in UTF-8; rename the file") from error
    with gdal.reading(name), gdal.dataset(file) as dataset:
        raster, driver = _described(dataset, name, files), dataset.driver
        alpha_name = dataset.descriptions[(raster.alpha or 1) - 1]
    if driver in ("JPEG", "PNG", "GTiff", "WEBP") and not raster.place.known:
        raster = _as_a_viewer_shows(raster, driver)
    if raster.alpha and driver in ("GTiff", "VRT") and not _is_opacity(raster):
        raster = replace(raster, bands=(*raster.bands, raster.alpha), alpha=None)
        raster = replace(raster, names=(*raster.names, meanings([alpha_name])[0]))
        raster = replace(raster, scaling=raster.scaling and (*raster.scaling, raster.scaling[0]))
    # GDAL reads what is missing from raw pixels as zeros.
    if driver == "ENVI" and file.stat().st_size < raster.area * (raster.pixel_bytes - 1):
        raise UnreadableError(f"{name}: damaged image (it is shorter than its header says)")
    return raster


def _described(dataset: Any, name: str, files: tuple[Path, ...]) -> Raster:
    if not dataset.count or any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise UnreadableError(f"{name}: it has no bands of real numbers")
    dtype, roles = np.result_type(*dataset.dtypes), [role.name for role in dataset.colorinterp]
    alpha = roles.index("alpha") + 1 if "alpha" in roles[1:] else None
    bands = tuple(band for band in dataset.indexes if band != alpha)
    palette, structure = None, dataset.tags(ns="IMAGE_STRUCTURE")
    if roles[0] == "palette" and dtype in (np.uint8, np.uint16):
        bands, palette = (1,), _palette(dataset.colormap(1), dtype)
    elif (bits := int(dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8))) < 8 and len(bands) == 1:
        palette = _greys(bits)
    names = meanings(*([texts[b - 1] for b in bands] for texts in (dataset.descriptions, roles)))
    place = Georeference(dataset.crs, None if dataset.transform.is_identity else dataset.transform)
    if not place.known and dataset.gcps[0]:
        place = Georeference(dataset.gcps[1], None, tuple(dataset.gcps[0]))
    if place.transform and not (np.isfinite(place.matrix).all() and np.linalg.det(place.matrix)):
        raise UnreadableError(f"{name}: damaged image (its map grid is impossible)")
    scaling = tuple(Scaling(dataset.scales[band - 1], dataset.offsets[band - 1]) for band in bands)
    if not all(own.is_possible for own in scaling):
        raise UnreadableError(f"{name}: damaged image (its scale or its offset is impossible)")
    return Raster(
        name,
        dataset.shape,
        dtype,
        bands,
        files=files,
        place=place,
        sequential=dataset.block_shapes[0][1] == dataset.width,
        nodata=None if dataset.nodata is None or np.isnan(dataset.nodata) else dataset.nodata,
        alpha=alpha,
        palette=palette,
        names=names if palette is None else (),
        scaling=scaling if palette is None else (),
        tags=dataset.tags(),
        lossy=dataset.driver == "JPEG" or "JPEG" in structure.get("COMPRESSION", ""),
        masked=[flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"],
    )


def _as_a_viewer_shows(raster: Raster, driver: str) -> Raster:
    """Hand a photograph to Pillow where GDAL would ignore its orientation or its inks."""
    if raster.area > images.MAX_PIXELS or raster.masked or raster.nodata is not None:
        return raster
    try:
        with Image.open(raster.files[0]) as image:
            # PNG's own method would decode the image to look for EXIF after it.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            inked = image.mode == "CMYK"
    except (OSError, SyntaxError, ValueError):  # Such as a TIFF of many bands.
        return raster
    is_small_jpeg = driver == "JPEG" and raster.area <= _PILLOW_JPEG_PIXELS
    if orientation in (0, 1) and not inked and not is_small_jpeg:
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
        scaling=(),
        names=RGB if raster.count >= 3 else (),
    )


def _is_opacity(raster: Raster) -> bool:
    """GDAL marks the fourth band of any 8-bit TIFF as alpha unless told not to, infrared too."""
    assert raster.alpha
    alone = replace(raster, bands=(raster.alpha,), alpha=None, palette=None)
    shown = opaque = 0
    for values, _ in alone.probes():
        shown += int((values > 0).sum())
        opaque += int(np.isin(values, (1, 255, 65535)).sum())
        if shown >= _PROBE_SIDE**2:  # More than the soft edge of a survey would give.
            break
    return 2 * opaque >= shown
