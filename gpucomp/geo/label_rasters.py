"""Writing a label raster, a box at a time, so that it opens in place in a GIS."""

import errno
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box
from gpucomp.geo.classes import Classes
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import publish, replacing

SUFFIXES = (".tif", ".tiff", ".png")
#: The side of the output's blocks. Boxes that end on them are compressed once.
BLOCK = 256

_NO_DATA = "no data"
#: Overviews, masks and attribute tables that a GIS has made from an earlier output.
_DERIVED = (".ovr", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg")


@contextmanager
def writing(
    path: Path, scratch: Path, like: Raster, classes: Classes, confidence: bool
) -> Iterator[Callable[[Box, np.ndarray], None]]:
    """Yield a function that writes (bands, height, width) uint8 into a box.

    The file grows in the folder `scratch`, and takes the name `path` once the block succeeds.
    """
    from rasterio.errors import RasterioError
    from rasterio.shutil import copy

    finished = partial = scratch.absolute() / "labels.tif"
    partial.unlink(missing_ok=True)  # GDAL would try to read what an interrupted run left.
    with gdal.settings():
        try:
            with _created(partial, like, classes, confidence) as dataset:
                yield lambda box, bands: dataset.write(bands, window=box.window)
            _verify(partial)
            if path.suffix.lower() == ".png":
                finished = partial.with_suffix(".png")
                finished.unlink(missing_ok=True)
                copy(partial, finished, driver="PNG", zlevel=3, write_metadata_as_text="YES")
                _verify_end(finished)
        except RasterioError as error:
            raise _unwritten(path) from error
        except OSError as error:
            if error.filename in (str(partial), str(finished)):
                raise _unwritten(path) from error
            raise
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_sidecar(path, like, classes)
    publish(finished, path)


def _unwritten(path: Path) -> OSError:
    return OSError(errno.ENOSPC, "could not be written in full; is the disk full?", str(path))


def _created(path: Path, like: Raster, classes: Classes, confidence: bool) -> Any:
    import rasterio

    crs, transform, gcps = like.place
    crs = crs or rasterio.CRS()  # Control points need one, if only an empty one.
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band"}
    packing = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "photometric": "palette"}
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        dataset = rasterio.open(
            path, "w", "GTiff", *like.shape[::-1], 1 + confidence, crs, transform, "uint8", 0,
            gcps=list(gcps) or None, **layout, **packing,
        )  # fmt: skip
    dataset.write_colormap(1, dict(enumerate([(0, 0, 0), *classes.colours()])))
    names = {f"CLASS_{number}": name for number, name in enumerate(classes.names, 1)}
    dataset.update_tags(**names)
    dataset.update_tags(1, **names)
    dataset.descriptions = ("class", "confidence in percent")[: dataset.count]
    return dataset


def _verify(path: Path) -> None:
    """Rasterio passes over a failure to flush on closing, so see that every block is there."""
    size = path.stat().st_size
    with gdal.dataset(path) as dataset:
        for band in dataset.indexes:
            for (row, column), _ in dataset.block_windows(band):
                start, length = (
                    int(dataset.get_tag_item(f"BLOCK_{part}_{column}_{row}", "TIFF", band) or 0)
                    for part in ("OFFSET", "SIZE")
                )
                if not length or start + length > size:
                    raise _unwritten(path)


def _verify_end(png: Path) -> None:
    with png.open("rb") as file:
        file.seek(-8, 2)
        if file.read(4) != b"IEND":
            raise _unwritten(png)


def _write_sidecar(path: Path, like: Raster, classes: Classes) -> None:
    """A GIS takes its legend, and a PNG's place on the map, from the `.aux.xml` beside a raster."""
    sidecar, (crs, transform, gcps) = path.with_name(f"{path.name}.aux.xml"), like.place
    for suffix in _DERIVED:
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    if not like.place.known:
        sidecar.unlink(missing_ok=True)
        return
    root = ElementTree.Element("PAMDataset")
    if path.suffix.lower() == ".png" and transform is not None:
        ElementTree.SubElement(root, "SRS").text = crs.to_wkt() if crs else ""
        ElementTree.SubElement(root, "GeoTransform").text = ",".join(map(repr, transform.to_gdal()))
    elif path.suffix.lower() == ".png":
        listed = ElementTree.SubElement(root, "GCPList", Projection=crs.to_wkt() if crs else "")
        for point in gcps:
            fields = {"Pixel": point.col, "Line": point.row, "X": point.x, "Y": point.y}
            ElementTree.SubElement(listed, "GCP", {key: repr(at) for key, at in fields.items()})
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    legend = ElementTree.SubElement(band, "CategoryNames")
    for name in (_NO_DATA, *classes.names):
        ElementTree.SubElement(legend, "Category").text = name
    with replacing(sidecar) as partial:
        ElementTree.ElementTree(root).write(partial, encoding="utf-8")
