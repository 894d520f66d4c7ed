"""A map's areas: as they are mapped, by zone, and as a sample of true classes corrects them."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box, strips
from gpucomp.geo.labels.legends import CLASS_FIELDS
from gpucomp.geo.labels.vectors import Layer, VectorTruth, layers_of, polygon_layers
from gpucomp.geo.maps.estimators import stratified
from gpucomp.geo.maps.label_maps import NUMBERS, LabelMap
from gpucomp.geo.maps.sampling import STRATUM_FIELD
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Result

log = logging.getLogger(__name__)

SQUARE_METRES_A_HECTARE = 10_000

_ZONE_FIELDS = ("zone", "name")
_COLUMNS = ["name", "label", "pixels", "mapped_hectares", "hectares", "margin"]
_COLUMNS += ["users_accuracy", "producers_accuracy"]


class ClassArea(NamedTuple):
    """One class. Hectares are None off a map, shares are from 0 to 1, and margins are of 95%.

    Attributes:
        label: None for a class that the points have and the map lacks.
        hectares, share: The estimates if there are points, and else as they are mapped.
        points: Those on ground that is mapped as this class.
        users_accuracy: The share of what is mapped as this class that truly is of it.
        producers_accuracy: The share of this class that is mapped as it.
    """

    name: str
    label: int | None
    pixels: int
    mapped_hectares: float | None
    hectares: float | None
    share: float | None
    margin: float | None = None
    share_margin: float | None = None
    points: int | None = None
    users_accuracy: float | None = None
    users_margin: float | None = None
    producers_accuracy: float | None = None
    producers_margin: float | None = None


@dataclass(frozen=True)
class MapAreas(Result):
    """The areas of a map's classes.

    Attributes:
        zones: By each zone's name, the areas that are mapped in it.
        accuracy: The estimated share of the map that is right, if there are points.
        confusion: The points, with a row for each true class and a column for each mapped one.
    """

    classes: list[ClassArea]
    zones: dict[str, list[ClassArea]] = field(default_factory=dict)
    accuracy: float | None = None
    accuracy_margin: float | None = None
    confusion: list[list[int]] | None = None

    def table(self) -> Table:
        """The whole map's rows have no zone."""
        parts = [("", self.classes), *self.zones.items()]
        rows = ((z, *(getattr(own, key) for key in _COLUMNS)) for z, some in parts for own in some)
        return Table(("zone", "class", *_COLUMNS[1:]), rows)

    def to_json(self) -> dict[str, Any]:
        def listed(classes: list[ClassArea]) -> list[dict[str, Any]]:
            return [own._asdict() for own in classes]

        zones = [{"name": name, "classes": listed(own)} for name, own in self.zones.items()]
        return vars(self) | {"classes": listed(self.classes), "zones": zones}


def measure_areas(
    labels: Any,
    points: Any = None,
    *,
    zones: Any = None,
    field: str | None = None,
    zone_field: str | None = None,
) -> MapAreas:
    """Each class's area on the ellipsoid. Ground that lies in several rasters counts once.

    Args:
        labels: A label raster, or a folder or a list of them.
        points: Those of `sample_points` with their class filled in, or any that were drawn at
            random from the whole map or from each of its classes: a vector file or a GeoDataFrame.
        zones: Polygons, likewise. Those of one name are one zone.
        field: The field that holds each point's true class, as a name or as a label.
        zone_field: The field that holds each zone's name.
    """
    found = LabelMap.of(labels)
    found.check_alike()
    point_layers = [] if points is None else layers_of(points)
    zone_layers = [] if zones is None else polygon_layers(zones, "zones")
    totals = found.totals()
    if not totals[0, 1:].any():
        raise InputError(f"{found.name}: it has no labels")
    numbers = [
        number
        for number, label in enumerate(found.labels.tolist(), 1)
        if totals[0, number] or label in found.names
    ]
    by_zone = _zone_totals(found, zone_layers, zone_field)
    areas = MapAreas(
        mapped(found, numbers, totals), {z: mapped(found, numbers, t) for z, t in by_zone.items()}
    )
    if not point_layers:
        return areas
    return _estimated(areas, _sample(found, point_layers, field))


def mapped(found: LabelMap, numbers: list[int], totals: np.ndarray) -> list[ClassArea]:
    """The classes of these numbers, from `totals` as `LabelMap.totals` gives them."""
    pixels, areas = totals[:, numbers] if found.in_metres else totals[[0, 0]][:, numbers]
    classes = []
    for number, count, area in zip(numbers, pixels.tolist(), areas.tolist(), strict=True):
        hectares = area / SQUARE_METRES_A_HECTARE if found.in_metres else None
        share = area / float(areas.sum()) if areas.any() else None
        classes.append(ClassArea(*found.class_of(number), int(count), hectares, hectares, share))
    return classes


def _column(layer: Layer, asked: str | None, usual: tuple[str, ...], option: str) -> list[str]:
    """The field that is asked for, or has a usual name, or is the only one."""
    columns = layer.columns
    keys = [key for name in usual for key in columns if key.lower() == name]
    key = asked or next(iter(keys), None) or (next(iter(columns)) if len(columns) == 1 else None)
    if key not in columns:
        raise InputError(
            f"{layer.source}: give `{option}` one of its fields ({', '.join(columns) or 'none'})"
        )
    return columns[key]


def _zone_totals(found: LabelMap, layers: list[Layer], field: str | None) -> dict[str, np.ndarray]:
    """Zones may overlap, so each is drawn on its own. A pixel is where its middle is."""
    import shapely

    names: list[str] = []
    for layer in layers:
        has_names = field or layer.columns
        own = _column(layer, field, _ZONE_FIELDS, "zone_field") if has_names else None
        names += own or [""] * len(layer.shapes)
    names = [name or f"zone {number}" for number, name in enumerate(names, 1)]
    totals = {name: np.zeros((2, NUMBERS)) for name in names}
    for mosaic in found.mosaics if layers else ():
        zones: dict[str, list[Any]] = {}
        start = 0
        for layer in layers:
            for at, shape in zip(*layer.on(mosaic.grid), strict=True):
                zones.setdefault(names[start + at], []).append(shape)
            start += len(layer.shapes)
        windows = {}
        for name, shapes in zones.items():
            left, top, right, bottom = shapely.total_bounds(shapes)
            window = Box(int(top), int(left), int(bottom) + 1, int(right) + 1)
            windows[name] = window, VectorTruth(np.array(shapes), np.ones(len(shapes), int))
        with found.reader(mosaic) as read:
            for strip in strips(mosaic.grid.shape):
                boxes = {name: strip.meeting(window) for name, (window, _) in windows.items()}
                if not (boxes := {name: box for name, box in boxes.items() if box.area}):
                    continue
                numbers = read(strip)
                for name, box in boxes.items():
                    inside = numbers[box.within(strip)] * windows[name][1].read(box)
                    totals[name] += mosaic.pixel_areas.totals(box, inside, NUMBERS)
    if layers and not any(own[0, 1:].any() for own in totals.values()):
        raise InputError(f"{layers[0].source}: its zones all lie outside {found.name}")
    return totals


def _numbers_at(found: LabelMap, layer: Layer) -> np.ndarray:
    """The map's class number at each of a layer's points, or 0."""
    import shapely

    if (shapely.get_num_coordinates(layer.shapes) != 1).any():
        raise InputError(f"{layer.source}: a sample is of single points, not of lines or polygons")
    numbers = np.zeros(len(layer.shapes), np.uint8)
    for mosaic in found.mosaics:
        touching, shapes = layer.on(mosaic.grid)
        columns, rows = np.floor(shapely.get_coordinates(shapes)).astype(int).T
        with found.reader(mosaic) as read:
            for strip in strips(mosaic.grid.shape):
                own = (rows >= strip.top) & (rows < strip.bottom) & (numbers[touching] == 0)
                if (own := own & (columns >= 0) & (columns < strip.right)).any():
                    numbers[touching[own]] = read(strip)[rows[own] - strip.top, columns[own]]
    return numbers


def _sample(found: LabelMap, layers: list[Layer], field: str | None) -> Counter[tuple[int, str]]:
    """How many points have each label in the map and each true class."""
    sample, blank, outside = Counter[tuple[int, str]](), 0, 0
    for layer in layers:
        truths = _column(layer, field, CLASS_FIELDS, "field")
        strata = layer.columns.get(STRATUM_FIELD, [""] * len(truths))
        for number, truth, stratum in zip(_numbers_at(found, layer), truths, strata, strict=True):
            label = found.class_of(int(number))[1] if number else None
            if label is not None and stratum.isdecimal() and int(stratum) != label:
                raise InputError(
                    f"{layer.source}: its field {STRATUM_FIELD!r} differs from {found.name}, so "
                    "its points were moved or were drawn from another map; give the map that "
                    "they were drawn from, or draw new ones"
                )
            blank, outside = blank + (not truth), outside + (label is None)
            if truth and label is not None:
                sample[label, truth] += 1
    source = layers[0].source
    if not sample:
        cause = "lie outside the map" if outside else "have no class yet; fill it in"
        raise InputError(f"{source}: its points {cause}")
    if outside:
        log.warning("%s: left out %d points that lie where the map has no data", source, outside)
    if blank:
        log.warning("%s: left out %d points with no class, which may bias the areas", source, blank)
    return sample


def _estimated(areas: MapAreas, sample: Counter[tuple[int, str]]) -> MapAreas:
    classes = list(areas.classes)
    rows = {own.label: at for at, own in enumerate(classes)}
    columns = {str(own.label): at for at, own in enumerate(classes)}
    columns |= {own.name.casefold(): at for at, own in enumerate(classes)}
    if not any(truth.casefold() in columns for _, truth in sample):
        raise InputError(
            f"the points' classes, such as {next(iter(sample))[1]!r}, are not the map's "
            f"({', '.join(own.name for own in classes)}); give `field`"
        )
    nothing = None if classes[0].hectares is None else 0.0
    for _, truth in sample:
        if columns.setdefault(truth.casefold(), len(classes)) == len(classes):
            log.warning("the map has no class %r, so those points count as errors", truth)
            classes.append(ClassArea(truth, None, 0, nothing, nothing, 0.0))
    counts = np.zeros((len(classes),) * 2, int)
    for (label, truth), count in sample.items():
        counts[rows[label], columns[truth.casefold()]] += count
    points, hectares = counts.sum(axis=1).tolist(), sum(own.hectares or 0 for own in classes)
    if few := [own.name for own, n in zip(classes, points, strict=True) if own.pixels and n < 2]:
        log.warning("under two points lie in %s, which widens every margin", ", ".join(few))
    *intervals, overall = stratified(counts, np.array([own.share for own in classes]))
    table = np.concatenate(intervals).T
    for at, row in enumerate(np.where(np.isnan(table), None, table).tolist()):  # type: ignore[call-overload]
        scaled = [None if nothing is None else hectares * share for share in row[:2]]
        own = classes[at]
        classes[at] = ClassArea(
            *own[:4], scaled[0], row[0], scaled[1], row[1], points[at], *row[2:]
        )
    accuracy, margin = map(float, overall)
    confusion = counts.T.tolist()
    return replace(
        areas, classes=classes, accuracy=accuracy, accuracy_margin=margin, confusion=confusion
    )
