"""A map's label rasters as a GeoPackage of polygons."""

import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.geo.boxes import grid
from gpucomp.geo.maps import geopackages
from gpucomp.geo.maps.label_maps import NUMBERS, LabelMap, Mosaic
from gpucomp.geo.maps.sieving import Strip, sieve
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard

log = logging.getLogger(__name__)

# Pixels are sieved and traced this many at a time, whatever the memory, so that the result is the
# same. Speckle then takes about 100 MB.
_STRIP_PIXELS = 1 << 18
_CORNER_BYTES = 160  # At the peak, when a polygon is held here, by GEOS, as WKB and by GDAL.
_BATCH_CORNERS = 200_000


class ClassPolygons(NamedTuple):
    """What was written of one class. The area is in square metres, or in pixels off a map."""

    name: str
    label: int
    polygons: int
    area: float


def write_polygons(
    labels: Any,
    output: PathLike,
    *,
    min_area: float = 0,
    memory: int | str | None = None,
    overwrite: bool = False,
) -> list[ClassPolygons]:
    """Write each connected region of a map as a polygon with its class and its area.

    Args:
        labels: A label raster, or a folder or a list of them. Regions go on across adjacent sheets.
        min_area: Regions under this many square metres go to a neighbour. For a
            raster with no place on a map, areas are in pixels.
        memory: As `Resources` takes it. A polygon with too many corners for it is refused.
    """
    from gpucomp.geo.maps.tracing import TooManyCornersError

    if not 0 <= min_area < math.inf:
        raise InputError(f"`min_area` must be 0 or more, not {min_area}")
    budget, found = Resources(memory=memory).budget, LabelMap.of(labels, zero_may_be_a_class=False)
    target = Guard(found.files, overwrite).claim(output, "polygons", geopackages.GEOPACKAGE)
    first = found.mosaics[0].grid
    if len(found.mosaics) > 1 and not all(own.grid.place.transform for own in found.mosaics):
        raise InputError(f"{first.name}: rasters on no map cannot share a file of polygons")
    if not found.in_metres:
        log.info("%s has no place on a map, so its areas are in pixels", first.name)
    classes = [("", 0), *map(found.class_of, range(1, len(found.labels) + 1))]
    names, values = (np.array(column, kind) for column, kind in zip(zip(*classes), "Oi"))  # noqa: B905
    counts, areas = np.zeros(NUMBERS, int), np.zeros(NUMBERS)
    with geopackages.writing(target, "Polygon", first) as add:
        add(np.empty(0, object), {"class": names[:0], "label": values[:0], "area": areas[:0]})
        try:
            for mosaic in found.mosaics:
                traced = _traced(found, mosaic, min_area, budget // _CORNER_BYTES)
                for shapes, numbers, sizes in _batched(traced):
                    add(shapes, {"class": names[numbers], "label": values[numbers], "area": sizes})
                    counts += np.bincount(numbers, minlength=NUMBERS)
                    areas += np.bincount(numbers, sizes, NUMBERS)
        except TooManyCornersError:
            raise InputError(
                f"{first.name}: its largest polygons have too many corners for {budget / 1e6:,.0f} "
                "MB; give a larger `min_area`, or more `memory`"
            ) from None
    present = np.flatnonzero(counts).tolist()
    return [ClassPolygons(*classes[k], int(counts[k]), float(areas[k])) for k in present]


class _Polygons(NamedTuple):
    shapes: np.ndarray
    numbers: np.ndarray
    areas: np.ndarray
    corners: int


def _traced(found: LabelMap, mosaic: Mosaic, min_area: float, corners: int) -> Iterator[_Polygons]:
    import shapely

    from gpucomp.geo.maps.tracing import outlines

    shape, areas = mosaic.grid.shape, mosaic.pixel_areas

    def strips() -> Iterator[Strip]:
        with found.reader(mosaic) as read:
            for box in grid(shape, max(1, _STRIP_PIXELS // shape[1]), shape[1]):
                yield read(box), areas.within(box)

    numbers: Iterable[np.ndarray] = (own for own, _ in strips())
    if min_area > areas.areas.min():
        numbers = sieve(strips, min_area * (1 - 1e-9))  # Sums of areas are not exact.
    for own, points, rings, polygons in outlines(numbers, corners):
        sizes = np.add.reduceat(areas.of_rings(points, rings), polygons[:-1])
        points = geopackages.placed(points, mosaic.grid, found.mosaics[0].grid)
        shapes = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (rings, polygons))
        yield _Polygons(shapes, own, sizes, len(points))


def _batched(parts: Iterable[_Polygons]) -> Iterator[list[np.ndarray]]:
    """Each addition to a GeoPackage opens it anew, which takes as long as many polygons."""
    waiting, corners = [], 0
    for part in parts:
        waiting.append(part[:3])
        if (corners := corners + part.corners) >= _BATCH_CORNERS:
            yield [np.concatenate(column) for column in zip(*waiting, strict=True)]
            waiting, corners = [], 0
    if waiting:
        yield [np.concatenate(column) for column in zip(*waiting, strict=True)]
