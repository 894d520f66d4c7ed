"""Labelling whole rasters: into an array, or into files in a way that survives interruption."""

import itertools
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, Resources, Runtime
from gpucomp.geo import label_rasters
from gpucomp.geo.boxes import Box
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import Survey
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.images import write_image
from gpucomp.io.outputs import Guard
from gpucomp.texture import tiling
from gpucomp.texture.model import TextureModel
from gpucomp.texture.previews import Preview
from gpucomp.texture.recognizers import NEEDS
from gpucomp.texture.tiling import Labeller, Labels, Piece

_PICTURES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Outputs:
    """Where labels go. For several images, both paths are folders of a file for each.

    Attributes:
        path: A GeoTIFF or a PNG. In a folder, `<stem>.tif`.
        confidence: Add a second band with the chosen class's score, in percent.
        preview: A small picture of the labels over the image. In a folder, `<stem>.png`.
    """

    path: PathLike
    confidence: bool = False
    preview: PathLike | None = None


class Segmented(NamedTuple):
    """One image's name, its label raster, and its pixels of no-data and then of each class."""

    image: str
    output: Path
    pixels: list[int]


def predict(
    model: TextureModel, raster: Raster, resources: Resources, confidence: bool
) -> np.ndarray:
    """uint8 of (1 + confidence, height, width)."""
    planes = np.empty((1 + confidence, *raster.shape), np.uint8)

    def job(runtime: Runtime) -> None:
        pieces = [Piece(0, box) for box in tiling.boxes(raster, model, runtime)]
        results = Labeller(model, confidence).map([raster], pieces, runtime)
        for labels, (_, box) in zip(results, pieces, strict=True):
            planes[:, *box.within(Box.whole(raster.shape))] = labels.checked().planes

    model.radiometry.check(raster)
    with Runtime.open(resources, NEEDS) as runtime:
        runtime.shrinking(job)
    return planes


def segment(
    model: TextureModel,
    survey: Survey,
    outputs: Outputs,
    resources: Resources = Resources(),
    inputs: tuple[PathLike, ...] = (),
) -> list[Segmented]:
    """Write each raster's labels. Run again after an interruption, it goes on where it stopped.

    Args:
        inputs: Files besides the rasters that no output may replace.
    """
    targets = _targets(survey, outputs, inputs)
    for raster in survey.rasters:
        with survey.skipping(raster.name):
            model.radiometry.check(raster)
    identity = (
        model.fingerprint(),
        outputs.confidence,
        targets,
        [_identity(r) for r in survey.rasters],
    )
    # Beside the file that a link points to, as the finished raster is moved and not copied.
    anchor = Path(outputs.path).resolve()
    anchor = anchor if targets[0].labels == Path(outputs.path) else anchor / "labels"
    with Runtime.open(resources, NEEDS) as runtime, Checkpoint.beside(anchor, *identity) as kept:
        written = runtime.shrinking(_Job(model, survey, outputs, targets, kept).run)
        survey.require(written)
    survey.report()
    return written


class _Target(NamedTuple):
    labels: Path
    preview: Path | None


def _identity(raster: Raster) -> object:
    if raster.array is not None:
        parts = [np.ascontiguousarray(part).data for part in raster.array if part is not None]
        return raster.shape, raster.dtype.str, [zlib.crc32(part) for part in parts]
    # Sidecars can set these. A GIS rewrites the `.aux.xml` on a mere look, so its stamp won't do.
    described = (
        raster.nodata,
        raster.bands,
        str(raster.place.crs),
        tuple(raster.place.transform or ()),
    )
    return described, [(str(file), stamp(file), stamp(f"{file}.msk")) for file in raster.files]


def _targets(survey: Survey, outputs: Outputs, inputs: tuple[PathLike, ...]) -> list[_Target]:
    path, preview = Path(outputs.path), Path(outputs.preview) if outputs.preview else None
    if survey.single:
        path = path / f"{survey.stems[0]}.tif" if path.is_dir() else path
        preview = preview / f"{survey.stems[0]}.png" if preview and preview.is_dir() else preview
        targets = [_Target(path, preview)]
        if preview and preview.resolve() == path.resolve():
            raise InputError(f"{path}: the labels and the preview need different names")
        if outputs.confidence and path.suffix.lower() == ".png":
            raise InputError(f"{path}: a PNG has no room for a confidence band; write a .tif")
    else:
        for folder in filter(None, (path, preview)):
            if not folder.is_dir() and (
                folder.exists() or folder.suffix.lower() in label_rasters.SUFFIXES
            ):
                raise InputError(f"{folder}: several images need a folder to write to, not a file")
        targets = [
            _Target(path / f"{stem}.tif", preview / f"{stem}.png" if preview else None)
            for stem in survey.stems
        ]
    sources = {_file_id(Path(source)): source for source in (*survey.files(), *inputs)}
    writers: dict[Path, str] = {}
    for raster, target in zip(survey.rasters, targets, strict=True):
        for file, suffixes in zip(target, (label_rasters.SUFFIXES, _PICTURES), strict=True):
            if file:
                same = sources.get(_file_id(file)) if file.exists() else None
                Guard([same], overwrite=True).claim(file, "label raster", suffixes)
                if file.resolve() in writers:
                    raise InputError(
                        f"{file} would be written for both {writers[file.resolve()]} and "
                        f"{raster.name}; rename one of them"
                    )
                writers[file.resolve()] = raster.name
    return targets


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@dataclass
class _Job:
    """The checkpoint holds each finished tile, and for each finished raster its file's stamp.

    A GeoTIFF that was cut off cannot be trusted, so it is written anew from the tiles.
    """

    model: TextureModel
    survey: Survey
    outputs: Outputs
    targets: list[_Target]
    checkpoint: Checkpoint

    def run(self, runtime: Runtime) -> list[Segmented]:
        rasters = self.survey.rasters
        usable = [at for at, raster in enumerate(rasters) if raster.name not in self.survey.skipped]
        counts = {at: self._finished(at) for at in usable}
        pieces = [
            Piece(at, box)
            for at in usable
            if counts[at] is None
            for box in tiling.boxes(rasters[at], self.model, runtime)
        ]
        labeller = Labeller(self.model, self.outputs.confidence, bool(self.outputs.preview))
        label = partial(labeller.map, rasters, runtime=runtime)
        with closing(self._tiles(pieces, label)) as tiles:
            for at, own in itertools.groupby(tiles, lambda tile: tile[0].raster):
                with self.survey.skipping(rasters[at].name):
                    counts[at] = self._write(at, own)
        return [
            Segmented(rasters[at].name, self.targets[at].labels, pixels.tolist())
            for at, pixels in counts.items()
            if pixels is not None
        ]

    def _stamps(self, at: int) -> np.ndarray:
        return np.array([stamp(file) for file in self.targets[at] if file])

    def _finished(self, at: int) -> np.ndarray | None:
        saved = self.checkpoint.load(f"done-{at}")
        return saved[1] if saved and np.array_equal(saved[0], self._stamps(at)) else None

    def _tiles(
        self, pieces: list[Piece], label: Callable[[list[Piece]], Generator[Labels, None, None]]
    ) -> Generator[tuple[Piece, Labels], None, None]:
        """Each tile from the checkpoint if it is there and whole, and else newly labelled."""
        import zstandard

        kept = {file.stem for file in self.checkpoint.folder.iterdir()}
        with closing(label([piece for piece in pieces if _name(piece) not in kept])) as fresh:
            for piece in pieces:
                if _name(piece) not in kept:
                    labels = next(fresh)
                    if not labels.failure:
                        packed = np.frombuffer(zstandard.compress(labels.planes.data, 1), np.uint8)
                        self.checkpoint.save(_name(piece), packed, labels.picture)
                elif saved := self.checkpoint.load(_name(piece)):
                    planes = np.frombuffer(zstandard.decompress(saved[0].data), np.uint8)
                    labels = Labels(planes.reshape(-1, *piece.box.shape), saved[1])
                else:
                    (labels,) = label([piece])
                yield piece, labels

    def _write(self, at: int, tiles: Iterator[tuple[Piece, Labels]]) -> np.ndarray:
        raster, (path, picture), classes = (
            self.survey.rasters[at],
            self.targets[at],
            self.model.classes,
        )
        counts, preview = np.zeros(len(classes) + 1, np.int64), Preview.blank(raster.shape)
        scratch, confidence = self.checkpoint.folder, self.outputs.confidence
        with label_rasters.writing(path, scratch, raster, classes, confidence) as write:
            for (_, box), labels in tiles:
                write(box, labels.checked().planes)
                counts += [np.count_nonzero(labels.planes[0] == k) for k in range(len(counts))]
                if picture:
                    preview.add(box, labels.picture, labels.planes[0])
        if picture:
            write_image(picture, preview.overlay(classes))
        self.checkpoint.save(f"done-{at}", self._stamps(at), counts)
        for tile in scratch.glob(f"tile-{at}-*"):
            tile.unlink()
        return counts


def _name(piece: Piece) -> str:
    return f"tile-{piece.raster}-{'-'.join(map(str, piece.box))}"
