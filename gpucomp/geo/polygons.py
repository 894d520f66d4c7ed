"""Labelled areas as GeoJSON polygons, in any coordinate system."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box
from gpucomp.geo.classes import MOST_CLASSES, Classes, parse_json, spelt
from gpucomp.geo.masks import ReadLabels
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import PathLike
from gpucomp.io.spreadsheets import clean_name, read_text

log = logging.getLogger(__name__)

SUFFIXES = (".geojson", ".json")

_FIELDS = ("class", "class_name", "classname", "label", "category")
_BACKGROUND = "background"


@dataclass(frozen=True)
class Areas:
    """Shapely polygons in one raster's pixels, largest first, so that an inner one wins."""

    polygons: np.ndarray
    numbers: np.ndarray
    background: int

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        yield self._burn

    def _burn(self, box: Box, step: int) -> np.ndarray:
        from rasterio import Affine
        from rasterio.features import rasterize

        shape = [len(range(step // 2, extent, step)) for extent in box.shape]
        labels = np.full(shape, self.background, np.uint8)
        inside = _meeting(self.polygons, box)
        if inside.any() and labels.size:
            shift = step // 2 + 0.5 - step / 2  # Puts each sample at the centre of its pixel.
            shift += 1e-9  # Rasterio takes an identity transform for a missing one, and warns.
            grid = Affine(step, 0, box.left + shift, 0, step, box.top + shift)
            shapes = zip(self.polygons[inside], self.numbers[inside], strict=True)
            rasterize(shapes, out=labels, transform=grid)
        return labels


def _meeting(polygons: np.ndarray, box: Box) -> np.ndarray:
    import shapely

    left, top, right, bottom = shapely.bounds(polygons).T
    return (left < box.right) & (right > box.left) & (top < box.bottom) & (bottom > box.top)


class Polygons:
    """A GeoJSON file's polygons, and each of their properties as text."""

    def __init__(self, path: PathLike) -> None:
        import pyogrio
        import shapely

        self.name, text = os.fspath(path), read_text(path)
        try:
            stated = parse_json(text, self.name).get("crs")
            if stated and stated.get("type") != "name":  # GDAL would fetch a link.
                raise InputError(f"{path}: unknown crs {stated}; name it as in EPSG:32616")
            meta, _, geometries, columns = pyogrio.raw.read(text.encode(), force_2d=True)
        except (AttributeError, pyogrio.errors.DataSourceError) as error:
            raise InputError(f"{path}: not GeoJSON ({error})") from error
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
        kept = shapely.area(shapes) > 0
        if not kept.any():
            raise InputError(f"{path}: no polygons here; buffer points and lines into areas")
        self.shapes, self.crs = shapes[kept], meta["crs"] if stated else None
        self.columns = {
            field: [_text(value) for value in column[kept].tolist()]
            for field, column in zip(meta["fields"], columns, strict=True)
        }

    def column(self, field: str) -> list[str]:
        return self.columns.get(field, [""] * len(self.shapes))

    def on(self, raster: Raster, numbers: Sequence[int], background: int) -> Areas:
        """The polygons that touch `raster`. Each marks its class number, or 0 for unlabelled."""
        import shapely
        from pyproj import Transformer

        (crs, affine, _), shapes = raster.place, self.shapes
        if affine is None and self.crs:
            raise InputError(
                f"{raster.name} has no map grid, so the polygons of {self.name} cannot be "
                "placed on it; georeference it, or give the polygons in pixels with no crs"
            )
        # With no crs, coordinates too large to be degrees can only be the raster's own.
        degrees = (np.abs(shapely.total_bounds(shapes)) <= (360, 90, 360, 90)).all()
        if affine is not None and crs and (self.crs or degrees):
            project = Transformer.from_crs(self.crs or "EPSG:4326", crs, always_xy=True)
            shapes = shapely.transform(shapes, project.transform, interleaved=False)
            # A point that the raster's system has no place for has become infinite.
            shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
        if affine is not None:
            back = np.linalg.inv(raster.place.matrix)[:2].T
            shapes = shapely.transform(shapes, lambda points: points @ back[:2] + back[2])
        inside = _meeting(shapes, Box.whole(raster.shape))
        order = np.argsort(-shapely.area(shapes[inside]), kind="stable")
        return Areas(shapes[inside][order], np.array(numbers)[inside][order], background)


def _text(value: Any) -> str:
    if value is None or value != value:  # GDAL reads a missing number as NaN.
        return ""
    return clean_name(int(value) if isinstance(value, float) and value.is_integer() else value)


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
            for key in dict.fromkeys(key for file in files for key in file.columns)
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
                "give `field`, or `background` if all the polygons are of one class"
            )
        return cls(classes, field, background)

    def areas(self, file: Polygons, raster: Raster) -> Areas:
        rest = self.classes.number(self.background)
        if self.field is None:
            return file.on(raster, [3 - rest] * len(file.shapes), rest)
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
            f"{name}: which property holds the class? Give `field` {' or '.join(possible[:4])}, "
            "or `background` if all the polygons are of one class"
        )
    return None
