"""Choosing how fine a model's cells are. Each halving takes four times as long to label with."""

import logging

import numpy as np

from gpucomp.backends.texture import CELL
from gpucomp.geo.boxes import strips
from gpucomp.geo.labels.labelling import Labelled
from gpucomp.geo.labels.vectors import VectorTruth
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.model import CELLS, TextureOptions

log = logging.getLogger(__name__)

_WIDEST_METRES = 10  # About a road, or a house.
_MEASURED_RASTERS, _LEAST_SEEN = 8, 400


def choose(data: Labelled, options: TextureOptions) -> int:
    """The largest cell that is no wider than a road or, off a map, than the thinnest class."""
    if options.cell or options.recognizer != "pooled":
        return options.cell or CELL
    size = Imagery.of([raster for raster, _ in data.pairs]).pixel_size
    widest = _WIDEST_METRES / min(size) if size else _thinnest(data)
    cell = next((cell for cell in CELLS if cell <= 1.01 * widest), 1)
    if cell < CELL:
        cause = f"the pixels are {min(size):.3g} m wide" if size else "some labels are thin"
        log.info("classes are decided on cells of %d × %d pixels, as %s", cell, cell, cause)
    return cell


def _thinnest(data: Labelled) -> float:
    """The least, among the classes, of twice the area over the perimeter: a strip's width."""
    count = len(data.classes) + 1
    areas, perimeters = np.zeros((2, count))
    for raster, truth in data.pairs[:: -(-len(data.pairs) // _MEASURED_RASTERS)]:
        with data.survey.skipping(raster.name), truth.opened() as read:
            for labels in (read(strip, 1) for strip in strips(raster.shape)):
                areas += np.bincount(labels.ravel(), minlength=count)
                for own in labels, labels.T:
                    differs = own[1:] != own[:-1]
                    sides = np.concatenate([own[1:][differs], own[:-1][differs]])
                    perimeters += np.bincount(sides, minlength=count)
    widths = 2 * areas[1:] / perimeters[1:].clip(1)
    # A class that these few rasters barely touch says nothing of its width.
    is_seen = areas[1:] >= (1 if len(data.pairs) <= _MEASURED_RASTERS else _LEAST_SEEN)
    return float(widths[is_seen].min(initial=CELL))


def warn_of_small_features(data: Labelled, cell: int) -> None:
    drawn = [truth.polygons for _, truth in data.pairs if isinstance(truth, VectorTruth)]
    if not drawn:
        return
    import shapely

    if small := sum(np.count_nonzero(shapely.area(own) < cell**2) for own in drawn):
        log.warning("%d features are under %d × %d pixels, and may be missed", small, cell, cell)
