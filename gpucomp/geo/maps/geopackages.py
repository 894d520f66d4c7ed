"""Writing shapes to a GeoPackage."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo import gdal
from gpucomp.geo.labels.vectors import is_misread
from gpucomp.geo.places import transformer
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import Output, replacing

GEOPACKAGE = (".gpkg",)

#: Adds shapely shapes, and their fields.
AddShapes = Callable[[np.ndarray, Mapping[str, np.ndarray]], None]


@contextmanager
def writing(target: Output, geometry: str, like: Raster | None) -> Iterator[AddShapes]:
    """A layer of the file's name, in the system of the raster `like`, which appears when whole."""
    import pyogrio
    import shapely

    layer, crs = target.path.stem, like and _crs(like)
    if layer.lower().startswith(("gpkg", "sqlite_")):  # The format keeps these names for itself.
        layer = f"_{layer}"
    kind = {"driver": "GPKG", "geometry_type": geometry, "crs": crs.to_wkt() if crs else None}

    def add(shapes: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        table = shapely.to_wkb(shapes), list(columns.values()), list(columns)
        append = file.exists() and file.stat().st_size > 0
        with gdal.quietly():
            pyogrio.raw.write(file, *table, layer=layer, append=append, **kind)

    with replacing(target) as partial, TemporaryDirectory() as folder:
        file = Path(folder, "layer.gpkg") if is_misread(partial) else partial
        yield add
        if file != partial:
            shutil.copyfile(file, partial)


def _crs(raster: Raster) -> Any:
    return raster.place.crs if raster.place.transform else None


def placed(points: np.ndarray, raster: Raster, like: Raster) -> np.ndarray:
    """The (count, 2) x and y of a raster's pixels, in the system of the raster `like`."""
    if bool(_crs(raster)) != bool(_crs(like)):
        raise InputError(f"{raster.name}: one file cannot hold places both on a map and off it")
    if not raster.place.transform:
        return points.astype(np.float64)
    x, y = raster.place.to_map(points[:, 1], points[:, 0])
    if _crs(raster) != _crs(like):
        x, y = transformer(_crs(raster), _crs(like)).transform(x, y)
    return np.column_stack([x, y])
