"""What was written for each image, and the areas that it maps."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.geo.maps.areas import SQUARE_METRES_A_HECTARE, ClassArea, mapped
from gpucomp.geo.maps.label_maps import NUMBERS, LabelMap
from gpucomp.texture.recognition.model import TextureModel

log = logging.getLogger(__name__)


class _Written(NamedTuple):
    image: str
    output: Path
    pixels: list[int]


class Segmented(_Written):
    """One image's name, its label raster, and its pixels of no-data and then of each class.

    Unknown ground comes last, if the model can tell it.
    """

    #: The value in the raster of each of `pixels`.
    labels: list[int]

    @property
    def hectares(self) -> list[float] | None:
        """`pixels` as areas on the ellipsoid, or None if the raster has no place on a map."""
        found = LabelMap.of(self.output)
        if not found.in_metres:
            return None
        totals = _totals(found, [self])[1, self.labels]
        return (totals / SQUARE_METRES_A_HECTARE).tolist()


def mapped_areas(model: TextureModel, written: list[Segmented]) -> list[ClassArea]:
    """Of each class in the model's legend. Ground where images overlap is counted once."""
    found = LabelMap.of([one.output for one in written])
    if any(mosaic.overlaps for mosaic in found.mosaics):
        log.info("where the images overlap, the totals count only the finest, or else the first")
    return mapped(found, list(model.legend_labels), _totals(found, written))


def _totals(found: LabelMap, written: list[Segmented]) -> np.ndarray:
    """As `found.totals` gives them, but without reading the labels again where that is possible."""
    if any(own.overlaps or not own.pixel_areas.uniform for own in found.mosaics):
        return found.totals()
    totals, files = np.zeros((2, NUMBERS)), {str(one.output): one for one in written}
    for mosaic in found.mosaics:
        for raster, _ in mosaic.sheets:
            sizes = [1, mosaic.pixel_areas.areas.item()]
            totals[:, files[raster.name].labels] += np.outer(sizes, files[raster.name].pixels)
    return totals
