"""Polygons, lines and points from a GIS, brought to a raster's pixel grid."""

from __future__ import annotations

import logging
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpucomp.backends.texture import CELL
from gpucomp.errors import InputError
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.classes import parse_json
from gpucomp.geo.labels.masks import ReadLabels
from gpucomp.geo.places import transformer
from gpucomp.geo.rasters import Raster
from gpucomp.io.tables.spreadsheets import clean_name, read_text

log = logging.getLogger(__name__)

#: The field that ties a feature to one image, where the images have no place on a map.
IMAGE_FIELD = "image"

_GEOJSON = (".geojson", ".json")
# GDAL goes by a file's contents, and some of the formats that it knows can name remote data.
_STARTS = {
    ".gpkg": b"SQLite format 3",
    ".shp": b"\0\0\x27\x0a",
    ".fgb": b"fgb",
    ".kmz": b"PK",
    ".kml": b"<kml",
}
SUFFIXES = (*_GEOJSON, *_STARTS)

_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_NAME_ENCODING = "write its encoding, such as 1250, in a .cpg file of the same name"
_KML_STYLE = {"id", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"}
_POINT_RADIUS, _LINE_RADIUS = 1.625, 0.75  # In cells.


def is_vectors(given: Any) -> bool:
    """Whether this is the name of a vector file, or a GeoDataFrame."""
    if isinstance(given, str | os.PathLike):
        return Path(given).suffix.lower() in SUFFIXES and not Path(given).is_dir()
    return hasattr(given, "set_geometry")


@dataclass(frozen=True)
class VectorTruth:
    """Shapely shapes in one raster's pixels, each with the class number that it marks.

    Where they overlap the smaller wins. All that they leave out is `background`.

    Attributes:
        cell: The side of a model's cells in those pixels, which sizes what points and lines mark.
        exact_points: Whether a point marks only its own pixel.
    """

    shapes: np.ndarray
    numbers: np.ndarray
    background: int = 0
    cell: int = CELL
    exact_points: bool = False

    def sized(self, cell: int, exact_points: bool = False) -> VectorTruth:
        return replace(self, cell=cell, exact_points=exact_points)

    def has_points(self) -> bool:
        import shapely

        return bool((shapely.get_dimensions(self.shapes) == 0).any())

    @cached_property
    def polygons(self) -> np.ndarray:
        import shapely

        polygons = self.shapes.copy()
        points, lines = (shapely.get_dimensions(polygons) == dimensions for dimensions in (0, 1))
        polygons[lines] = shapely.buffer(polygons[lines], self.cell * _LINE_RADIUS)
        if self.exact_points:
            middles = shapely.transform(polygons[points], lambda xy: np.floor(xy) + 0.5)
            polygons[points] = shapely.buffer(middles, 0.25, quad_segs=1)
        else:
            polygons[points] = shapely.buffer(polygons[points], self.cell * _POINT_RADIUS)
        return polygons

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        yield self.read

    def read(self, box: Box, step: int = 1) -> np.ndarray:
        import shapely
        from rasterio import Affine
        from rasterio.features import rasterize

        shape = [len(range(step // 2, extent, step)) for extent in box.shape]
        labels = np.full(shape, self.background, np.uint8)
        inside = np.flatnonzero(_meeting(self.polygons, box))
        if inside.size and labels.size:
            inside = inside[np.argsort(-shapely.area(self.polygons[inside]), kind="stable")]
            shift = step // 2 + 0.5 - step / 2  # Puts each sample at the centre of its pixel.
            shift += 1e-9  # Rasterio takes an identity transform for a missing one.
            grid = Affine(step, 0, box.left + shift, 0, step, box.top + shift)
            shapes = zip(self.polygons[inside], self.numbers[inside], strict=True)
            with gdal.quietly():
                rasterize(shapes, out=labels, transform=grid)
        return labels


def _meeting(shapes: np.ndarray, box: Box) -> np.ndarray:
    import shapely

    left, top, right, bottom = shapely.bounds(shapes).T
    return (left < box.right) & (right > box.left) & (top < box.bottom) & (bottom > box.top)


@dataclass(eq=False)
class Layer:
    """Shapely geometries, and each of their fields as text.

    Attributes:
        source: The file as the user gave it, for messages.
        name: The layer's own if the file has several, and else the file's stem.
    """

    source: str
    name: str
    shapes: np.ndarray
    crs: Any
    columns: dict[str, list[str]]
    _projected: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, source: str, name: str, shapes: np.ndarray, crs: Any, columns: Mapping[str, ArrayLike]
    ) -> Layer:
        """Without the features that have no shape, and with a warning of those."""
        import shapely

        kept = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        if not kept.all():
            log.warning("%s: left out %d features that have no shape", source, (~kept).sum())
        texts = {
            str(key): [_text(value) for value in np.asarray(column)[kept].tolist()]
            for key, column in columns.items()
        }
        return cls(source, name, shapes[kept], crs, texts)

    def on(self, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        """Which features touch `raster`, and their shapes in its pixels."""
        import shapely

        shapes = self._in_system_of(raster)
        matrix = raster.place.matrix if raster.place.transform else self._unplaced(raster)
        height, width = raster.shape
        corners = matrix[:2] @ [[0, width, width, 0], [0, 0, height, height], [1] * 4]
        outline = shapely.polygons(corners.T)
        shapely.prepare(outline)
        touching = shapely.intersects(outline, shapes)
        if IMAGE_FIELD in self.columns and not raster.place.transform and raster.files:
            touching &= [_names(image, raster.files[0]) for image in self.columns[IMAGE_FIELD]]
        back = np.linalg.inv(matrix)[:2].T
        shapes = shapely.transform(shapes[touching], lambda points: points @ back[:2] + back[2])
        return np.flatnonzero(touching), shapes

    def _unplaced(self, raster: Raster) -> np.ndarray:
        """Coordinates are pixels. QGIS counts an unplaced image's rows down from 0 as negative."""
        import shapely

        if self.crs:
            raise InputError(
                f"{raster.name} has no map grid, so the features of {self.source} cannot be "
                "placed on it; georeference it, or give them in pixels with no crs"
            )
        _, lowest, _, highest = shapely.total_bounds(self.shapes)
        return np.diag([1.0, -1.0 if lowest + highest < 0 else 1.0, 1.0])

    def _in_system_of(self, raster: Raster) -> np.ndarray:
        import shapely
        from pyproj.exceptions import ProjError

        crs = raster.place.crs
        if not raster.place.transform or not crs:
            return self.shapes
        if (key := crs.to_wkt()) in self._projected:
            return self._projected[key]
        shapes = self.shapes
        # With no crs, coordinates too large to be degrees can only be the raster's own.
        if self.crs or (np.abs(shapely.total_bounds(shapes)) <= (360, 90, 360, 90)).all():
            try:
                project = transformer(self.crs or "EPSG:4326", key)
            except ProjError as error:
                raise InputError(
                    f"{self.source}: its coordinates cannot be brought to the system of "
                    f"{raster.name} ({error}); check the file's crs"
                ) from error
            shapes = shapely.transform(shapes, project.transform, interleaved=False)
            # A point that the raster's system has no place for has become infinite.
            shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
        return self._projected.setdefault(key, shapes)


def _names(image: str, file: Path) -> bool:
    """Whether a field's value is the end of the file's path, with any suffix, or is blank."""
    path = clean_name(file.with_suffix("").as_posix())
    return not image or any(path.endswith(f"/{end}") for end in (image, image.rpartition(".")[0]))


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""  # GDAL reads a missing number as NaN.
    return clean_name(int(value) if isinstance(value, float) and value.is_integer() else value)


def layers_of(given: Any) -> list[Layer]:
    """All the layers with any features, of a vector file or of a GeoDataFrame."""
    if isinstance(given, str | os.PathLike):
        source = os.fspath(given)
        layers = _read(source)
    else:
        source, table = "the GeoDataFrame", given.drop(columns=given.geometry.name)
        columns = {key: table[key].to_numpy(object, na_value=None) for key in table}
        layers = [Layer.of(source, "area", np.array(given.geometry), given.crs, columns)]
    if not (layers := [layer for layer in layers if len(layer.shapes)]):
        raise InputError(f"{source}: no polygons, lines or points here")
    return layers


def polygon_layers(given: Any, argument: str) -> list[Layer]:
    import shapely

    for layer in (layers := layers_of(given)):
        if (shapely.get_dimensions(layer.shapes) < 2).any():
            raise InputError(f"{layer.source}: `{argument}` takes polygons, not lines or points")
    return layers


def is_misread(path: Path) -> bool:
    """Whether pyogrio would parse the path as a URL, as it does one with ! or ; in it."""
    from pyogrio.util import vsi_path

    return bool(vsi_path(str(path)) != str(path))


@contextmanager
def _readable(dataset: bytes | Path) -> Iterator[bytes | Path]:
    """The same, or a copy of it and of a Shapefile's other parts under a plain name."""
    if isinstance(dataset, bytes) or not is_misread(dataset):
        yield dataset
        return
    with TemporaryDirectory() as folder:
        for file in dataset.parent.iterdir():
            if file == dataset or (file.stem == dataset.stem and file.suffix.lower() in _PARTS):
                shutil.copyfile(file, Path(folder, f"layer{file.suffix}"))
        yield Path(folder, f"layer{dataset.suffix}")


def _redecoded(columns: dict[str, np.ndarray], source: str) -> dict[str, np.ndarray]:
    """A Shapefile that names no encoding is read as Latin-1, though most are in UTF-8 today."""

    def decoded(text: Any) -> Any:
        return text.encode("latin-1").decode() if isinstance(text, str) else text

    try:
        return {decoded(k): np.array([*map(decoded, own)], own.dtype) for k, own in columns.items()}
    except UnicodeError:
        log.warning("%s: its text is read as Latin-1; if that is wrong, %s", source, _NAME_ENCODING)
        return columns


def _read(source: str) -> list[Layer]:
    import pyogrio
    import shapely

    path, layers = Path(source), []
    checked, has_crs = _checked(source)
    try:
        # GDAL warns of what it mends, such as a ring left open. What it drops is counted later.
        with gdal.quietly(), _readable(checked) as dataset:
            listed = enumerate(pyogrio.list_layers(dataset))
            names = {at: name for at, (name, geometry) in listed if geometry}
            tables = [pyogrio.raw.read(dataset, at, force_2d=True) for at in names]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{source}: damaged, or not a vector file ({error})") from error
    except UnicodeDecodeError as error:
        advice = _NAME_ENCODING if path.suffix.lower() == ".shp" else "save it again from a GIS"
        raise InputError(f"{source}: its text is not in {error.encoding}; {advice}") from error
    for name, (meta, _, geometries, values) in zip(names.values(), tables, strict=True):
        columns = dict(zip(meta["fields"], values, strict=True))
        if meta["encoding"] == "ISO-8859-1":
            columns = _redecoded(columns, source)
        if path.suffix.lower() in (".kml", ".kmz"):
            columns = {key: column for key, column in columns.items() if key not in _KML_STYLE}
        crs = meta["crs"] if has_crs and "Undefined" not in str(meta["crs"])[:32] else None
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
        name = clean_name(name if len(names) > 1 else path.stem)
        layers.append(Layer.of(source, name, shapes, crs, columns))
    return layers


def _checked(source: str) -> tuple[bytes | Path, bool]:
    """What GDAL may open, and whether the system that it reports is the file's own word."""
    path, suffix = Path(source), Path(source).suffix.lower()
    if not path.is_file():
        raise InputError(f"{source}: no such file; only local files are read")
    if suffix in _GEOJSON:
        text = read_text(source)
        document = parse_json(text, source)
        if not isinstance(document, dict) or not isinstance(document.get("type"), str):
            raise InputError(f"{source}: not GeoJSON")
        stated = document.get("crs")
        if stated and not (isinstance(stated, dict) and stated.get("type") == "name"):
            raise InputError(f"{source}: unknown crs {stated}; name it as in EPSG:32616")
        return text.encode(), bool(stated)
    with path.open("rb") as file:
        head = file.read(4096)
    found = head.find(_STARTS[suffix])
    if found < 0 or (found and suffix != ".kml") or b"<OGRVRT" in head:
        raise InputError(f"{source}: damaged, or not a {suffix} file")
    return path.absolute(), True
