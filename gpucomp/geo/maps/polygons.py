"""A label raster as a GeoPackage of polygons."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo import boxes, gdal
from gpucomp.geo.maps.label_rasters import NO_PROBABILITY
from gpucomp.geo.maps.sieving import sieve
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import PathLike, replacing
from gpucomp.io.outputs import Guard

log = logging.getLogger(__name__)

GEOPACKAGE = (".gpkg",)


class ClassPolygons(NamedTuple):
    """What was written of one class. The area is in square metres, or in pixels off a map."""

    name: str
    label: int
    polygons: int
    area: float


def write_layer(
    path: Path, layer: str, shapes: np.ndarray, columns: Mapping[str, np.ndarray], crs: Any
) -> None:
    """Add shapely polygons to a GeoPackage, which is made if it is not there."""
    import pyogrio
    import shapely

    if layer.lower().startswith(("gpkg", "sqlite_")):  # The format keeps these names for itself.
        layer = f"_{layer}"
    with gdal.quietly():
        table = shapely.to_wkb(shapes), list(columns.values()), list(columns)
        kind = {"driver": "GPKG", "geometry_type": "Polygon", "crs": crs.to_wkt() if crs else None}
        append = path.exists() and path.stat().st_size > 0
        pyogrio.raw.write(path, *table, layer=layer, append=append, **kind)


def write_polygons(
    labels: PathLike, output: PathLike, *, min_area: float = 0, overwrite: bool = False
) -> list[ClassPolygons]:
    """Write each connected region of a label raster as a polygon with its class and its area.

    Args:
        min_area: Regions under this many square metres go to a neighbour. For a
            raster with no place on a map, areas are in pixels.
    """
    import shapely

    from gpucomp.geo.maps.tracing import outlines

    raster = Raster.of(labels)
    names = raster.class_names
    if len(raster.files) > 1:  # A VRT does not carry over its sheets' tags.
        names = names or Raster.of(raster.files[-1]).class_names
    may_have_confidence = bool(names) and raster.nodata != NO_PROBABILITY
    if raster.dtype != np.uint8 or len(raster.bands) > 1 + may_have_confidence:
        raise InputError(f"{raster.name}: not a label raster, which has one band of 8 bits")
    if not 0 <= min_area < math.inf:
        raise InputError(f"`min_area` must be 0 or more, not {min_area}")
    target = Guard(raster.files, overwrite).claim(output, "polygons", GEOPACKAGE)
    if not (size := raster.pixel_size):
        log.info("%s has no place on a map, so its areas are in pixels", raster.name)
    least = math.ceil(round(min_area / (math.prod(size) if size else 1), 6))
    place = raster.place
    matrix, crs = (place.matrix[:2].T, place.crs) if place.transform else (np.eye(3, 2), None)
    counts, areas = Counter[int](), dict[int, float]()

    def add(file: Path, shapes: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> None:
        titles = np.array([names.get(value, str(value)) for value in values.tolist()], object)
        columns = {"class": titles, "label": values.astype(np.int32), "area": sizes}
        write_layer(file, target.path.stem, shapes, columns, crs)

    strips = sieve(lambda: _strips(raster), least) if least > 1 else _strips(raster)
    with replacing(target) as file:
        add(file, np.empty(0, object), np.empty(0, int), np.empty(0))
        for values, points, rings, polygons in outlines(strips):
            sizes = np.add.reduceat(_ring_areas(points, rings), polygons[:-1])
            if size:
                left, top = points[rings[polygons[:-1]]].T
                bottom = np.maximum.reduceat(points[:, 1], rings[polygons[:-1]])
                sizes *= np.prod(place.pixel_sizes((top + bottom) / 2, left), axis=0)  # type: ignore[arg-type]
            placed = points @ matrix[:2] + matrix[2]
            shapes = shapely.from_ragged_array(
                shapely.GeometryType.POLYGON, placed, (rings, polygons)
            )
            del placed
            add(file, shapes, values, sizes)
            counts.update(values.tolist())
            for value in set(values.tolist()):
                areas[value] = areas.get(value, 0) + float(sizes[values == value].sum())
    return [ClassPolygons(names.get(k, str(k)), k, counts[k], areas[k]) for k in sorted(counts)]


def _ring_areas(points: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """In pixels, and negative for holes."""
    swept = points[:, 0] * np.diff(points[:, 1], append=0).astype(np.float64)
    swept[rings[1:] - 1] = 0
    return np.add.reduceat(swept, rings[:-1])


def _strips(raster: Raster) -> Iterator[np.ndarray]:
    with raster.reader() as reader:
        for strip in boxes.strips(raster.shape):
            pixels, valid = reader.stored(strip)
            yield pixels[0] if valid is None else pixels[0] * valid
