"""Writing a label raster, a box at a time, so that it opens in place in a GIS."""

import errno
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import Classes
from gpucomp.geo.places import Georeference
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import Output, publish, replacing

SUFFIXES = (".tif", ".tiff", ".png")
#: The side of the output's blocks. Boxes that end on them are compressed once.
BLOCK = 256
#: What stands for no data among probabilities, which are in percent.
NO_PROBABILITY = 255

_NO_DATA = "no data"
_FORMAT = {"GPUCOMP_FORMAT": "2"}
#: Overviews, masks and attribute tables that a GIS has made from an earlier output.
_DERIVED = (".ovr", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg")
_CLOUD_OPTIMISED = {"blocksize": BLOCK, "compress": "deflate", "level": 1, "resampling": "nearest"}
_DRAFT = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band"}
_DRAFT |= {"compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}

#: Puts (bands, height, width) values into a box.
Write: TypeAlias = Callable[[Box, np.ndarray], None]


def is_format_1(path: Path) -> bool:
    """Whether this is a label raster from before results were marked as such."""
    with suppress(InputError):
        tags = Raster.of(path).tags
        return "CLASS_1" in tags and not _FORMAT.keys() & tags
    return False


@dataclass(frozen=True)
class LabelWriter:
    """Writes rasters of some classes.

    Attributes:
        labels: Each class's value.
        scratch: A folder in which a file grows. It takes its name once it is whole.
    """

    classes: Classes
    labels: tuple[int, ...]
    scratch: Path
    threads: int

    @contextmanager
    def labelling(self, path: Output, like: Raster, confidence: bool) -> Iterator[Write]:
        """Yield a function that writes the labels, and then any confidence, into a box."""
        with self._writing(path, like, 1 + confidence, 0, "palette") as (dataset, write):
            colours = zip((0, *self.labels), [(0, 0, 0), *self.classes.colours()], strict=True)
            dataset.write_colormap(1, dict(colours))
            dataset.update_tags(1, **self._names)
            dataset.descriptions = ("class", "confidence in percent")[: dataset.count]
            yield write
        _write_sidecar(path.path, like, dict(zip(self.labels, self.classes.names, strict=True)))

    @contextmanager
    def probabilities(self, path: Output, like: Raster) -> Iterator[Write]:
        """Yield a function that writes each class's probability, in percent, into a box."""
        count = len(self.classes)
        with self._writing(path, like, count, NO_PROBABILITY, "minisblack") as (dataset, write):
            dataset.descriptions, dataset.units = self.classes.names, ("%",) * count
            yield write
        _write_sidecar(path.path, like, {})

    @property
    def _names(self) -> dict[str, str]:
        return {f"CLASS_{k}": name for k, name in zip(self.labels, self.classes.names, strict=True)}

    @contextmanager
    def _writing(
        self, path: Output, like: Raster, count: int, nodata: int, photometric: str
    ) -> Iterator[tuple[Any, Write]]:
        """A cloud-optimised GeoTIFF can only be copied from a finished raster, as can a PNG."""
        from rasterio._err import CPLE_BaseError
        from rasterio.errors import RasterioError
        from rasterio.shutil import copy

        folder = self.scratch.absolute() / photometric
        shutil.rmtree(folder, ignore_errors=True)  # GDAL would read what an interrupted run left.
        folder.mkdir()
        draft, finished = folder / "draft.tif", folder / f"finished{path.suffix}"
        try:
            with gdal.settings(), _draft(draft, like, count, nodata, photometric) as opened:
                opened[0].update_tags(**self._names, **_FORMAT)
                yield opened
            with gdal.settings(self.threads):
                if path.suffix == ".png":
                    copy(draft, finished, driver="PNG", zlevel=3, write_metadata_as_text="YES")
                    _verify_end(finished)
                else:
                    copy(draft, finished, driver="COG", bigtiff="if_safer", **_CLOUD_OPTIMISED)
                    _verify(finished)
                    if photometric == "palette" and count > 1:
                        _unmark_alpha(finished)
        except (RasterioError, CPLE_BaseError) as error:
            raise _unwritten(path.path) from error
        except OSError as error:
            if str(error.filename).startswith(str(folder)):
                raise _unwritten(path.path) from error
            raise
        path.path.parent.mkdir(parents=True, exist_ok=True)
        publish(finished, path)


def _unwritten(path: Path) -> OSError:
    return OSError(errno.ENOSPC, "could not be written in full; is the disk full?", str(path))


@contextmanager
def _draft(
    path: Path, like: Raster, count: int, nodata: int, photometric: str
) -> Iterator[tuple[Any, Write]]:
    """A quickly compressed raster, with each overview in the `.ovr` file of the one before.

    They are thinned from each box as it comes. GDAL would take as long to make them as to copy all.
    """
    whole, files, datasets = Box.whole(like.shape), [path], list[Any]()
    while max(like.shape) > BLOCK << len(files) - 1:
        files.append(Path(f"{files[-1]}.ovr"))

    def write(box: Box, bands: np.ndarray) -> None:
        for level, dataset in enumerate(datasets):
            kept, place = box.thinned(2**level)
            if place.area:
                dataset.write(bands[:, *kept], window=place.window)

    with ExitStack() as stack:
        for level, file in enumerate(files):
            shape, place = whole.thinned(2**level)[1].shape, Georeference() if level else like.place
            datasets.append(
                stack.enter_context(_created(file, shape, place, count, nodata, photometric))
            )
        yield datasets[0], write
    for file in files:
        _verify(file)


def _created(
    path: Path,
    shape: tuple[int, int],
    place: Georeference,
    count: int,
    nodata: int,
    photometric: str,
) -> Any:
    from rasterio import CRS
    from rasterio.io import DatasetWriter

    crs = place.crs or CRS()  # Control points need one, if only an empty one.
    layout = "GTiff", *shape[::-1], count, crs, place.transform, "uint8", nodata
    options = {"gcps": list(place.gcps) or None, "photometric": photometric, **_DRAFT}
    with gdal.quietly():
        return DatasetWriter(path.as_posix(), "w", *layout, **options)


def _unmark_alpha(path: Path) -> None:
    """In copying, GDAL marks the band after a palette's as alpha, and a GIS would fade the map."""
    import tifffile

    with tifffile.TiffFile(path, mode="r+") as file:
        for page in file.pages:
            page.aspage().tags["ExtraSamples"].overwrite(tifffile.EXTRASAMPLE.UNSPECIFIED)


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


def _write_sidecar(path: Path, like: Raster, names: dict[int, str]) -> None:
    """A GIS takes its legend, and a PNG's place on the map, from the `.aux.xml` beside a raster."""
    sidecar, (crs, transform, gcps) = path.with_name(f"{path.name}.aux.xml"), like.place
    for suffix in _DERIVED:
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    if not like.place.known or not names:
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
    for label in range(max(names) + 1):
        ElementTree.SubElement(legend, "Category").text = (
            names.get(label, "") if label else _NO_DATA
        )
    with replacing(sidecar) as partial:
        ElementTree.ElementTree(root).write(partial, encoding="utf-8")
