"""Labelling whole rasters: into an array, or into files in a way that survives interruption."""

import itertools
import logging
import math
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.threads import handed_over, ordered_map
from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, Resources, Runtime
from gpucomp.geo.labels.vectors import VectorTruth, layers_of
from gpucomp.geo.maps.label_rasters import NO_PROBABILITY, LabelWriter
from gpucomp.geo.rasters import Raster
from gpucomp.geo.sheets import repeated_labels
from gpucomp.geo.surveys import Survey, is_path
from gpucomp.io.files import stamp
from gpucomp.io.images import write_image
from gpucomp.io.outputs import Guard
from gpucomp.texture.inference.outputs import Outputs, Target
from gpucomp.texture.inference.previews import MapPreview
from gpucomp.texture.inference.tiling import PIXEL_SECONDS, LabelledTile, Labeller, SceneTile
from gpucomp.texture.recognition.imagery import Scene
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.recognizers import NEEDS

log = logging.getLogger(__name__)


class Segmented(NamedTuple):
    """One image's name, its label raster, and its pixels of no-data and then of each class."""

    image: str
    output: Path
    pixels: list[int]

    @property
    def hectares(self) -> list[float] | None:
        """`pixels` as areas on the ground, or None if the raster has no place on a map."""
        size = Raster.of(self.output).pixel_size
        return [count * size[0] * size[1] / 10_000 for count in self.pixels] if size else None


def totals(model: TextureModel, written: list[Segmented]) -> tuple[list[int], list[float] | None]:
    """Each class's pixels, and its hectares if all are on a map. Overlaps are counted once."""
    rasters = [Raster.of(one.output) for one in written]
    repeated = np.array([*repeated_labels(rasters).values()])[:, model.labels]
    if repeated.any():
        log.info("where the images overlap, the totals count only the first")
    pixels = np.array([one.pixels[1:] for one in written]) - repeated
    sizes = [math.prod(raster.pixel_size) for raster in rasters if raster.pixel_size]
    hectares = (sizes @ pixels / 10_000).tolist() if len(sizes) == len(rasters) else None
    return pixels.sum(axis=0).tolist(), hectares


def predict(
    labeller: Labeller, image: Any, resources: Resources, as_is: bool = False
) -> np.ndarray:
    """(planes, height, width): the labels and any confidence, or else each class's probability."""
    model, raster = labeller.model, Raster.of(image)
    count = len(model.labels) if labeller.probabilities else 1 + labeller.confidence
    planes = np.empty((count, *raster.shape), np.float32 if labeller.probabilities else np.uint8)

    def keep(tile: tuple[LabelledTile, SceneTile]) -> None:
        labels, place = tile[0].checked(), tile[1].box.slices
        planes[:, *place] = (
            _coded(model, labels.planes) if labels.probabilities is None else labels.probabilities
        )

    def job(runtime: Runtime) -> None:
        pieces = labeller.pieces(scenes, runtime)
        with closing(labeller.map(scenes, pieces, runtime)) as results:
            list(ordered_map(keep, zip(results, pieces, strict=True), runtime.threads, 2))

    with Runtime.open(resources, NEEDS, PIXEL_SECONDS * raster.area) as runtime:
        survey = Survey(rasters=[raster])
        scenes = [
            *model.imagery.scenes(survey, [raster], model.radiometry, runtime, as_is).values()
        ]
        runtime.retry_on_out_of_memory(job)
    return planes


def _coded(model: TextureModel, planes: np.ndarray) -> np.ndarray:
    """With the classes' values in place of their numbers in the first plane."""
    if model.labels == tuple(range(1, len(model.labels) + 1)):
        return planes
    return np.concatenate([np.array([0, *model.labels], np.uint8)[planes[:1]], planes[1:]])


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
        [zlib.crc32(shape.wkb) for own in areas.values() if own for shape in own.polygons],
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
    work = PIXEL_SECONDS * sum(raster.area for raster in areas)
    with Runtime.open(resources, NEEDS, work) as runtime:
        ready = model.imagery.scenes(survey, areas, model.radiometry, runtime, as_is)
        survey.require(list(ready))
        scenes = [scene._replace(wanted=areas[raster]) for raster, scene in ready.items()]
        with Checkpoint.beside(anchor, *identity) as checkpoint:
            job = _MapJob(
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
    import shapely

    layers, name = layers_of(aoi), aoi if is_path(aoi) else "`aoi`"
    if any((shapely.get_dimensions(layer.shapes) < 2).any() for layer in layers):
        raise InputError(f"{name}: an area of interest is made of polygons, not lines or points")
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


@dataclass
class _MapJob:
    """The checkpoint holds each finished tile, and for each finished raster its files' stamps.

    A GeoTIFF that was cut off cannot be trusted, so it is written anew from the tiles. The calling
    thread only feeds the backend: a pool counts and saves the tiles, and one thread writes them.
    """

    labeller: Labeller
    survey: Survey
    scenes: list[Scene]
    targets: list[Target]
    checkpoint: Checkpoint

    def run(self, runtime: Runtime) -> list[Segmented]:
        counts = [self._done(at) for at in range(len(self.scenes))]
        pieces = [p for p in self.labeller.pieces(self.scenes, runtime) if counts[p.scene] is None]
        model = self.labeller.model
        writer = LabelWriter(model.classes, model.labels, self.checkpoint.folder, runtime.threads)

        def write(tiles: Iterator[tuple[SceneTile, LabelledTile]]) -> None:
            with closing(
                ordered_map(self._finish, tiles, runtime.threads, runtime.threads)
            ) as finished:
                for at, own in itertools.groupby(finished, lambda tile: tile[0].scene):
                    with self.survey.skipping(self.scenes[at].view.raster.name):
                        counts[at] = self._write(writer, at, own)

        with closing(self._tiles(pieces, runtime)) as tiles:
            handed_over(tiles, write)
        return [
            Segmented(scene.view.raster.name, target.labels.path, pixels.tolist())
            for scene, target, pixels in zip(self.scenes, self.targets, counts, strict=True)
            if pixels is not None
        ]

    def _stamps(self, at: int) -> np.ndarray:
        return np.array([stamp(file) for file in self.targets[at] if file])

    def _done(self, at: int) -> np.ndarray | None:
        saved = self.checkpoint.load(f"done-{at}")
        return saved[1] if saved and np.array_equal(saved[0], self._stamps(at)) else None

    def _tiles(
        self, pieces: list[SceneTile], runtime: Runtime
    ) -> Generator[tuple[SceneTile, LabelledTile], None, None]:
        """Each tile from the checkpoint if it is there and whole, and else newly labelled."""
        import zstandard

        kept = {file.stem for file in self.checkpoint.folder.iterdir()}
        missing = [piece for piece in pieces if _name(piece) not in kept]
        with closing(self.labeller.map(self.scenes, missing, runtime)) as fresh:
            for piece in pieces:
                if _name(piece) not in kept:
                    labels = next(fresh)
                elif saved := self.checkpoint.load(_name(piece)):
                    planes = np.frombuffer(zstandard.decompress(saved[0].data), np.uint8)
                    labels = LabelledTile(planes.reshape(-1, *piece.box.shape), saved[1])
                else:
                    (labels,) = self.labeller.map(self.scenes, [piece], runtime)
                yield piece, labels

    def _finish(
        self, tile: tuple[SceneTile, LabelledTile]
    ) -> tuple[SceneTile, LabelledTile, list[int]]:
        """With any probabilities as more planes, in percent, and with the pixels of each class."""
        import zstandard

        piece, labels = tile
        if labels.failure:
            return piece, labels, []
        planes = labels.planes
        if labels.probabilities is not None:
            percents = (100 * labels.probabilities + 0.5).astype(np.uint8)
            planes = np.concatenate(
                [planes, np.where(planes[0], percents, np.uint8(NO_PROBABILITY))]
            )
        planes = np.ascontiguousarray(planes)
        if piece.box.shape != self.scenes[piece.scene].view.raster.shape:  # Or it is written next.
            packed = np.frombuffer(zstandard.compress(planes.data, 1), np.uint8)
            self.checkpoint.save(_name(piece), packed, labels.picture)
        numbers = range(len(self.labeller.model.labels) + 1)
        counts = [int(np.count_nonzero(planes[0] == number)) for number in numbers]
        return piece, LabelledTile(planes, labels.picture), counts

    def _write(
        self,
        writer: LabelWriter,
        at: int,
        tiles: Iterable[tuple[SceneTile, LabelledTile, list[int]]],
    ) -> np.ndarray:
        raster, target, model = self.scenes[at].view.raster, self.targets[at], self.labeller.model
        counts, preview = np.zeros(len(model.labels) + 1, np.int64), MapPreview.blank(raster.shape)
        bands, names = 1 + self.labeller.confidence, []
        with ExitStack() as stack:
            write = stack.enter_context(writer.labelling(target.labels, raster, bands == 2))
            if target.probabilities:
                share = stack.enter_context(writer.probabilities(target.probabilities, raster))
            for (_, box), labels, pixels in tiles:
                write(box, _coded(model, labels.checked().planes[:bands]))
                counts += pixels
                names.append(_name(SceneTile(at, box)))
                if target.probabilities:
                    share(box, labels.planes[bands:])
                if target.preview:
                    preview.add(box, labels.picture, labels.planes[0])
        if target.preview:
            write_image(target.preview, preview.with_legend(model.classes))
        self.checkpoint.save(f"done-{at}", self._stamps(at), counts)
        for name in names:
            (self.checkpoint.folder / f"{name}.npz").unlink(missing_ok=True)
        return counts


def _name(piece: SceneTile) -> str:
    return f"tile-{piece.scene}-{'-'.join(map(str, piece.box))}"
