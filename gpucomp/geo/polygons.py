"""Labelled areas as GeoJSON polygons, in any coordinate system."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box
from gpucomp.geo.classes import MOST_CLASSES, Classes, parse_json, spelt
from gpucomp.geo.masks import ReadLabels
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import PathLike
from gpucomp.io.labels import clean_name, read_text

log = logging.getLogger(__name__)

SUFFIXES = (".geojson", ".json")

_FIELDS = ("class", "class_name", "classname", "label", "category")
_BACKGROUND = "background"

#: An outline and then its holes, each as (points, 2) of x and y.
Rings = list[np.ndarray]


@dataclass(frozen=True)
class Areas:
    """Polygons in one raster's pixel coordinates, largest first, so that an inner one wins."""

    polygons: list[Rings]
    numbers: list[int]
    bounds: np.ndarray
    background: int

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        yield self._burn

    def _burn(self, box: Box, step: int) -> np.ndarray:
        from rasterio import Affine
        from rasterio.features import rasterize

        shape = [len(range(step // 2, extent, step)) for extent in box.shape]
        labels = np.full(shape, self.background, np.uint8)
        shapes = [
            ({"type": "Polygon", "coordinates": self.polygons[at]}, self.numbers[at])
            for at in np.flatnonzero(_meeting(self.bounds, box))
        ]
        if shapes and labels.size:
            shift = step // 2 + 0.5 - step / 2  # Puts each sample at the centre of its pixel.
            shift += 1e-9  # Rasterio takes an identity transform for a missing one, and warns.
            grid = Affine(step, 0, box.left + shift, 0, step, box.top + shift)
            rasterize(shapes, out=labels, transform=grid)
        return labels


def _meeting(bounds: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = bounds.T
    return (left < box.right) & (right > box.left) & (top < box.bottom) & (bottom > box.top)


def _near(bounds: np.ndarray, extent: Sequence[float], in_degrees: bool) -> np.ndarray:
    """Which `bounds` are not certainly clear of `extent`, with its own size to spare."""
    west, south, east, north = extent
    if not np.isfinite(extent).all():
        return np.ones(len(bounds), bool)
    size = np.array([east - west + 360 * (east < west), north - south])
    offsets = (bounds[:, :2] + bounds[:, 2:]) / 2 - ((west, south) + size / 2)
    if in_degrees:
        offsets[:, 0] = (offsets[:, 0] + 180) % 360 - 180
    return (np.abs(offsets) <= (bounds[:, 2:] - bounds[:, :2]) / 2 + 1.5 * size).all(axis=1)


def _bounds(polygons: Sequence[Rings]) -> np.ndarray:
    corners = [[*outer.min(axis=0), *outer.max(axis=0)] for outer, *_ in polygons]
    return np.reshape(corners, (-1, 4))


def _area(polygon: Rings) -> float:
    """By the shoelace formula, less the holes."""
    outer, *holes = (
        abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in map(np.transpose, polygon)
    )
    return float(outer - sum(holes))


def _moved(polygons: Sequence[Rings], move: Callable[[np.ndarray, np.ndarray], Any]) -> list[Rings]:
    """With all their x and y through `move`, in one call."""
    rings = [ring for polygon in polygons for ring in polygon]
    if not rings:
        return []
    points = np.transpose(move(*np.concatenate(rings).T))
    moved = iter(np.split(points, np.cumsum([len(ring) for ring in rings])))
    return [[next(moved) for _ in polygon] for polygon in polygons]


class Polygons:
    """A GeoJSON file's polygons, each with its feature's properties."""

    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        document = parse_json(read_text(path), self.name)
        try:
            found = list(_polygons(document, {}))
            self.crs = (document.get("crs") or {}).get("properties", {}).get("name")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: not GeoJSON, or a feature is malformed ({error!r})"
            ) from error
        if not found:
            raise InputError(f"{path}: no polygons here; buffer points and lines into areas")
        self.rings = [rings for rings, _ in found]
        self.properties = [properties for _, properties in found]
        self.bounds = _bounds(self.rings)

    def column(self, field: str) -> list[str]:
        """A property as text, which is empty where a feature lacks it."""
        values = (properties.get(field) for properties in self.properties)
        whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
        return ["" if value is None else clean_name(value) for value in whole]

    def on(self, raster: Raster, numbers: Sequence[int], background: int) -> Areas:
        """The polygons that touch `raster`. Each marks its class number, or 0 for unlabelled."""
        crs, affine, _ = raster.place
        if affine is None and self.crs:
            raise InputError(
                f"{raster.name} has no map grid, so the polygons of {self.name} cannot be "
                "placed on it; georeference it, or give the polygons in pixels with no crs"
            )
        chosen = np.arange(len(self.rings))
        polygons = self.rings
        # With no crs, coordinates too large to be degrees can only be the raster's own.
        degrees = (np.abs(self.bounds) <= (360, 90, 360, 90)).all()
        if affine is not None and crs and (self.crs or degrees):
            chosen, polygons = self._projected(raster)
        if affine is not None:
            matrix = raster.place.matrix
            polygons = _moved(polygons, lambda x, y: np.linalg.solve(matrix, [x, y, 0 * x + 1])[:2])
        bounds = _bounds(polygons)
        inside = _meeting(bounds, Box.whole(raster.shape)) & np.isfinite(bounds).all(axis=1)
        kept = sorted(np.flatnonzero(inside).tolist(), key=lambda at: -_area(polygons[at]))
        marks = [numbers[at] for at in chosen[kept]]
        return Areas([polygons[at] for at in kept], marks, bounds[kept], background)

    def _projected(self, raster: Raster) -> tuple[np.ndarray, list[Rings]]:
        """Only those near `raster`, in its system: that may have no place for the far ones."""
        from rasterio.warp import transform, transform_bounds

        (height, width), crs = raster.shape, raster.place.crs
        corners = (raster.place.matrix @ [[0, width, 0, width], [0, 0, height, height], [1] * 4])[
            :2
        ]
        try:
            with gdal.settings():
                system = self._system()
                extent = transform_bounds(crs, system, *corners.min(axis=1), *corners.max(axis=1))
                near = np.flatnonzero(_near(self.bounds, extent, system.is_geographic))
                polygons = [self.rings[at] for at in near]
                return near, _moved(polygons, lambda x, y: transform(system, crs, x, y))
        except InputError:
            raise
        except Exception as error:  # GDAL's own errors have no public class.
            raise InputError(
                f"{self.name}: its coordinates cannot be brought to the system of "
                f"{raster.name} ({error}); check the file's crs"
            ) from error

    def _system(self) -> Any:
        """Only by authority and code: GDAL would fetch a name that is an address."""
        from rasterio.crs import CRS

        name = str(self.crs or "CRS84").upper()
        if name.endswith("CRS84"):
            return CRS.from_epsg(4326)
        if match := re.search(r"(EPSG|ESRI|IGNF)[:/]+(?:[\d.]+[:/]+)?(\w+)$", name):
            return CRS.from_authority(*match.groups())
        raise InputError(f"{self.name}: unknown crs {self.crs!r}; name it as in EPSG:32616")


def _polygons(node: Any, properties: dict[str, Any]) -> Iterator[tuple[Rings, dict[str, Any]]]:
    kind = node["type"]
    if kind == "Feature":
        if node["geometry"]:
            yield from _polygons(node["geometry"], dict(node.get("properties") or {}))
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for part in node["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _polygons(part, properties)
    elif kind in ("Polygon", "MultiPolygon"):
        for polygon in [node["coordinates"]] if kind == "Polygon" else node["coordinates"]:
            rings = [np.array([(x, y) for x, y, *_ in ring], float) for ring in polygon]
            if rings and len(rings[0]) >= 3:
                yield [np.concatenate([r, r[:1]]) for r in rings if len(r) >= 3], properties


@dataclass(frozen=True)
class Legend:
    """How polygons get their classes.

    Attributes:
        field: The property that holds a class's name or value. If None, all are one class.
        background: The class of whatever no polygon covers. If None, that is unlabelled.
    """

    classes: Classes
    field: str | None
    background: str | None

    @classmethod
    def of(
        cls,
        files: Sequence[Polygons],
        classes: Classes | None,
        field: str | None,
        background: str | None,
    ) -> Legend:
        """Work out from the files whatever was not given."""
        columns = {
            key: [value for file in files for value in file.column(key)]
            for key in dict.fromkeys(k for file in files for p in file.properties for k in p)
        }
        name = files[0].name
        if field is not None and field not in columns:
            raise InputError(
                f"{name}: no property {field!r}; it has {', '.join(columns) or 'none'}"
            )
        field = field or _field(columns, classes, background, name)
        if classes is None:
            classes = Classes.of(_names(columns, field, name))
        drawn = {_number(classes, value) for value in set(columns[field])} if field else set()
        for number, known in enumerate(classes.names, 1):
            if not background and known.lower() == _BACKGROUND and number not in drawn:
                background = known
        if len(classes) == 1 and not background:
            background = _BACKGROUND
            log.info("%s has one class, so all the rest is %r", name, background)
        classes = classes.including(background)
        if not field and (len(classes) != 2 or not background):
            raise InputError(
                f"{name}: no property names the classes {', '.join(classes.names)}; "
                "give --field, or --background if all the polygons are of one class"
            )
        return cls(classes, field, background)

    def areas(self, file: Polygons, raster: Raster) -> Areas:
        rest = self.classes.number(self.background)
        if self.field is None:
            return file.on(raster, [3 - rest] * len(file.rings), rest)
        return file.on(raster, [_number(self.classes, v) for v in file.column(self.field)], rest)


def _names(columns: dict[str, list[str]], field: str | None, file: str) -> list[str]:
    if field is None:  # OpenStreetMap marks a feature's kind as in building=yes.
        return [next((key for key in columns if set(columns[key]) == {"yes"}), Path(file).stem)]
    names = [value for value in dict.fromkeys(columns[field]) if value]
    if not 0 < len(names) <= MOST_CLASSES:
        raise InputError(
            f"{file}: {field!r} has {len(names)} values, so it cannot hold the classes"
        )
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names


def _number(classes: Classes, text: str) -> int:
    """The class that a property's value names, or else has the mask value of; 0 if none."""
    if text in classes.names:
        return classes.number(text)
    spellings = [[name.casefold()] for name in classes.names]
    spellings += [[spelt(value) for value in values] for values in classes.values]
    found = (at for at, known in enumerate(spellings) if text.casefold() in known)
    return next((at % len(classes) + 1 for at in found), 0)


def _field(
    columns: dict[str, list[str]], classes: Classes | None, background: str | None, name: str
) -> str | None:
    usual = [key for known in _FIELDS for key in columns if key.lower() == known]
    if classes is not None:
        named = [key for key, values in columns.items() if set(values) & set(classes.names)]
        usual = [key for key in usual if any(_number(classes, v) for v in set(columns[key]))]
        return next(iter(usual + named), None)
    if usual := [key for key in usual if any(columns[key])]:
        return usual[0]
    possible = [
        key
        for key, values in columns.items()
        if all(value[:1].isalpha() for value in values) and 2 <= len(set(values)) <= MOST_CLASSES
    ]
    if possible and not background:
        raise InputError(
            f"{name}: which property holds the class? Give --field {' or '.join(possible[:4])}, "
            "or --background NAME if all the polygons are of one class"
        )
    return None
