"""A stratified random sample of a map's points, whose true classes give its areas their margins."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.labels.vectors import IMAGE_FIELD
from gpucomp.geo.maps import geopackages
from gpucomp.geo.maps.label_maps import LabelMap, Mosaic
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard

#: The field that holds the map's label at each point.
STRATUM_FIELD = "stratum"

_LEAST_POINTS = 2  # A stratum's variance needs them.
# The share of the points that is dealt evenly, for the accuracy of rare classes. The rest goes by
# area, since a rare class that is missed in a large stratum is what widens its margin.
_EVEN_SHARE = 0.3


class Stratum(NamedTuple):
    """One of the map's classes, and how many points were drawn in it."""

    name: str
    label: int
    points: int


def sample_points(
    labels: Any, output: PathLike, count: int = 300, *, seed: int = 0, overwrite: bool = False
) -> list[Stratum]:
    """Write a GeoPackage of `count` random points, some in each class, with an empty `class`.

    Within a class, all ground is equally likely. The points are in random order.

    Args:
        labels: A label raster, or a folder or a list of them.
    """
    import shapely

    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    found, rng = LabelMap.of(labels), np.random.default_rng(seed)
    found.check_alike()
    target = Guard(found.files, overwrite).claim(output, "sample points", geopackages.GEOPACKAGE)
    pixels, areas = found.totals()
    strata = np.flatnonzero(pixels[1:]) + 1
    if not len(strata):
        raise InputError(f"{found.name}: it has no labels")
    if not _LEAST_POINTS * len(strata) <= count <= pixels[1:].sum():
        raise InputError(
            f"{found.name}: draw from {_LEAST_POINTS * len(strata)} to {pixels[1:].sum():,.0f} "
            f"points in its {len(strata)} classes, not {count}"
        )
    counts = allocate(areas[strata], pixels[strata], count)
    drawn = _draw(found, dict(zip(strata.tolist(), counts.tolist(), strict=True)), rng)
    drawn = [drawn[at] for at in rng.permutation(count)]
    first = found.mosaics[0].grid
    places = [geopackages.placed(np.array([xy]), own.grid, first)[0] for own, xy, _ in drawn]
    columns = {
        "class": np.full(count, None, object),
        STRATUM_FIELD: found.labels[[number - 1 for *_, number in drawn]],
    }
    if not first.place.transform and len(found.mosaics) > 1:
        columns[IMAGE_FIELD] = np.array([Path(own.grid.name).name for own, *_ in drawn], object)
    with geopackages.writing(target, "Point", first) as add:
        add(shapely.points(places), columns)
    return [
        Stratum(*found.class_of(k), int(n)) for k, n in zip(strata.tolist(), counts, strict=True)
    ]


def allocate(areas: np.ndarray, pixels: np.ndarray, count: int) -> np.ndarray:
    """Each stratum's points. None gets more than it has `pixels`.

    >>> allocate(np.array([90.0, 9, 1]), np.array([900, 90, 10]), 100)
    array([73, 17, 10])
    """
    quotas = count * (_EVEN_SHARE / len(areas) + (1 - _EVEN_SHARE) * areas / areas.sum())
    counts = np.minimum(pixels, _LEAST_POINTS).astype(int)
    for _ in range(count - counts.sum()):
        counts[np.where(counts < pixels, quotas - counts, -np.inf).argmax()] += 1
    return counts


def _draw(
    found: LabelMap, counts: dict[int, int], rng: np.random.Generator
) -> list[tuple[Mosaic, tuple[float, float], int]]:
    """Each point's mosaic, the x and y of its pixel's middle there, and its class number.

    Each strip offers pixels with random keys, and those with the least are kept (Efraimidis and
    Spirakis 2006). A key is exponential, at a rate of its pixel's area.
    """
    kept: dict[int, list[tuple[float, Mosaic, tuple[float, float]]]] = {k: [] for k in counts}
    for mosaic, box, numbers in found.strips():
        for number in (np.flatnonzero(np.bincount(numbers.ravel())[1:]) + 1).tolist():
            rows, columns = np.nonzero(numbers == number)
            keys = (
                rng.standard_exponential(len(rows)) / mosaic.pixel_areas.within(box)[rows, columns]
            )
            least = np.argpartition(keys, min(counts[number], len(keys)) - 1)[: counts[number]]
            offered = [
                (keys[at], mosaic, (box.left + columns[at] + 0.5, box.top + rows[at] + 0.5))
                for at in least
            ]
            kept[number] = sorted(kept[number] + offered, key=lambda one: one[0])[: counts[number]]
    return [(mosaic, place, number) for number, own in kept.items() for _, mosaic, place in own]
