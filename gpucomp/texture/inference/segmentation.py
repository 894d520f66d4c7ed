"""Labelling whole rasters, into an array or into files."""

import logging
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.backends.threads import ordered_map
from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, Resources, Runtime
from gpucomp.geo.labels.vectors import VectorTruth, polygon_layers
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import NO_EXTRAS, Extras, Survey, is_path
from gpucomp.io.outputs import Guard
from gpucomp.texture.inference.outputs import Outputs
from gpucomp.texture.inference.segmented import Segmented
from gpucomp.texture.inference.tiling import LabelledTile, Labeller, SceneTile
from gpucomp.texture.inference.writing import MapJob, with_labels
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import NEEDS

log = logging.getLogger(__name__)


def predict(
    labeller: Labeller,
    image: Any,
    resources: Resources,
    as_is: bool = False,
    extras: Extras = NO_EXTRAS,
) -> np.ndarray:
    """(planes, height, width): the labels and any confidence, or else each class's probability."""
    model = labeller.model
    survey = Survey.of(image if is_path(image) else Raster.of(image), strict=True)
    survey = survey.scenes(extras, model.takes_band_files)
    raster, *others = survey.rasters
    if others:
        raise InputError(f"{image}: it holds several scenes, which only `segment` takes")
    count = len(model.labels) if labeller.probabilities else 1 + labeller.confidence
    planes = np.empty((count, *raster.shape), np.float32 if labeller.probabilities else np.uint8)

    def keep(tile: tuple[LabelledTile, SceneTile]) -> None:
        labels, place = tile[0].checked(), tile[1].box.slices
        own = labels.probabilities
        planes[:, *place] = with_labels(model, labels.planes) if own is None else own

    def job(runtime: Runtime) -> None:
        pieces = labeller.pieces(scenes, runtime)
        with closing(labeller.map(scenes, pieces, runtime)) as results:
            list(ordered_map(keep, zip(results, pieces, strict=True), runtime.threads, 2))

    with Runtime.open(resources, NEEDS, labeller.seconds([raster])) as runtime:
        ready = model.imagery.scenes(survey, [raster], model.radiometry, runtime, as_is)
        scenes = list(ready.values())
        runtime.retry_on_out_of_memory(job)
    return planes


def segment(
    model: TextureModel,
    survey: Survey,
    outputs: Outputs,
    guard: Guard,
    resources: Resources = Resources(),
    as_is: bool = False,
) -> list[Segmented]:
    """Write each raster's labels. Run again after an interruption, it goes on where it stopped.

    Args:
        guard: Knows the job's inputs.
    """
    targets = dict(zip(survey.rasters, outputs.claim(survey, guard), strict=True))
    areas = _areas_of_interest(survey, outputs.aoi)
    identity = (
        (model.fingerprint(), outputs.confidence, as_is, list(targets.values())),
        [raster.identity() for raster in survey.rasters],
        [zlib.crc32(shape.wkb) for own in areas.values() if own for shape in own.shapes],
    )
    # Beside the file that a link points to, as the finished raster is moved and not copied.
    anchor = Path(outputs.path).resolve()
    anchor = (
        anchor
        if targets[survey.rasters[0]].labels.path == Path(outputs.path)
        else anchor / "labels"
    )
    labeller = Labeller(
        model, outputs.confidence, bool(outputs.preview), bool(outputs.probabilities)
    )
    with Runtime.open(resources, NEEDS, labeller.seconds(areas)) as runtime:
        ready = model.imagery.scenes(survey, areas, model.radiometry, runtime, as_is)
        survey.require(list(ready))
        scenes = [scene._replace(wanted=areas[raster]) for raster, scene in ready.items()]
        tuning = replace(resources.tuning, save_seconds=0)  # Each tile is worth saving.
        with Checkpoint.beside(anchor, *identity, tuning=tuning) as checkpoint:
            job = MapJob(
                labeller, survey, scenes, [targets[raster] for raster in ready], checkpoint
            )
            written = runtime.retry_on_out_of_memory(job.run)
            survey.require(written)
    survey.report()
    return written


def _areas_of_interest(survey: Survey, aoi: Any) -> dict[Raster, VectorTruth | None]:
    """The rasters to label, and where in each if not everywhere."""
    if aoi is None:
        return dict.fromkeys(survey.rasters)
    layers = polygon_layers(aoi, "aoi")
    name = layers[0].source
    areas: dict[Raster, VectorTruth | None] = {}
    for raster in survey.rasters:
        if len(polygons := np.concatenate([layer.on(raster)[1] for layer in layers])):
            areas[raster] = VectorTruth(polygons, np.ones(len(polygons), int))
    if not areas:
        raise InputError(f"{name}: the area of interest lies outside {survey.rasters[0].name}")
    if len(areas) < len(survey.rasters):
        log.info(
            "left out %d images outside the area of interest", len(survey.rasters) - len(areas)
        )
    return areas
