"""Writing labelled tiles to their files, in a way that survives interruption."""

import itertools
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpucomp.backends.threads import handed_over, ordered_map
from gpucomp.execution import Checkpoint, Runtime
from gpucomp.execution.resuming import Journal
from gpucomp.geo.boxes import Box
from gpucomp.geo.maps.label_rasters import NO_PROBABILITY, LabelWriter
from gpucomp.geo.surveys import Survey
from gpucomp.io.files import stamp
from gpucomp.io.images import write_image
from gpucomp.texture.inference.outputs import Target
from gpucomp.texture.inference.previews import MapPreview
from gpucomp.texture.inference.segmented import Segmented
from gpucomp.texture.inference.tiling import LabelledTile, Labeller, SceneTile
from gpucomp.texture.recognition.imagery import Scene
from gpucomp.texture.recognition.model import TextureModel


def with_labels(model: TextureModel, planes: np.ndarray) -> np.ndarray:
    """With the classes' values in place of their numbers in the first plane."""
    labels = model.legend_labels
    if labels[:-1] == tuple(range(1, len(labels))) and planes[0].max() < len(labels):
        return planes
    table = bytes([0, *labels]).ljust(256, b"\0")
    coded = np.frombuffer(planes[0].tobytes().translate(table), np.uint8)
    return np.concatenate([coded.reshape(planes[:1].shape), planes[1:]])


class _FinishedTile(NamedTuple):
    """With its pixels of each class and, if it is still to be saved, its planes compressed."""

    box: Box
    labels: LabelledTile
    pixels: list[int]
    packed: np.ndarray | None = None


@dataclass
class MapJob:
    """The checkpoint holds each finished tile, and for each finished raster its files' stamps.

    A GeoTIFF that was cut off cannot be trusted, so it is written anew from the tiles. The calling
    thread only feeds the backend: a pool counts and packs the tiles, and one thread writes them.
    """

    labeller: Labeller
    survey: Survey
    scenes: list[Scene]
    targets: list[Target]
    checkpoint: Checkpoint

    def run(self, runtime: Runtime) -> list[Segmented]:
        counts = [self._done(at) for at in range(len(self.scenes))]
        pieces = [p for p in self.labeller.pieces(self.scenes, runtime) if counts[p.scene] is None]
        cuts = {at: list(own) for at, own in itertools.groupby(pieces, lambda piece: piece.scene)}
        journals = {at: self._journal(own) for at, own in cuts.items()}
        missing = []
        for at, journal in journals.items():
            deque(journal.replay(), 0)
            missing += cuts[at][journal.done :]
        model, threads = self.labeller.model, runtime.threads
        writer = LabelWriter(model.legend, model.legend_labels, self.checkpoint.folder, threads)

        def write(tiles: Iterator[tuple[SceneTile, LabelledTile]]) -> None:
            with closing(ordered_map(self._finish, tiles, threads, threads)) as fresh:
                for at, journal in journals.items():
                    new = itertools.islice(fresh, len(cuts[at]) - journal.done)
                    with self.survey.skipping(self.scenes[at].view.raster.name):
                        own = itertools.chain(self._replayed(cuts[at]), _recorded(new, journal))
                        counts[at] = self._write(writer, at, own)
                    deque(new, 0)  # Those of a raster that turned out to be damaged.
                    for record in self.checkpoint.folder.glob(f"{journal.name}-*"):
                        record.unlink()

        with closing(self.labeller.map(self.scenes, missing, runtime)) as labelled:
            handed_over(zip(missing, labelled, strict=True), write)
        written = [
            Segmented(scene.view.raster.name, target.labels.path, pixels.tolist())
            for scene, target, pixels in zip(self.scenes, self.targets, counts, strict=True)
            if pixels is not None
        ]
        for one in written:
            one.labels = [0, *model.legend_labels]
        return written

    def _stamps(self, at: int) -> np.ndarray:
        return np.array([stamp(file) for file in self.targets[at] if file])

    def _done(self, at: int) -> np.ndarray | None:
        saved = self.checkpoint.load(f"done-{at}")
        return saved[1] if saved and np.array_equal(saved[0], self._stamps(at)) else None

    def _journal(self, pieces: list[SceneTile]) -> Journal:
        """Of one raster, cut in this way."""
        cut = zlib.crc32(repr([piece.box for piece in pieces]).encode())
        return Journal(self.checkpoint, f"tiles-{pieces[0].scene}-{cut}")

    def _replayed(self, pieces: list[SceneTile]) -> Iterator[_FinishedTile]:
        import zstandard

        for piece, (packed, picture) in zip(pieces, self._journal(pieces).replay(), strict=False):
            planes = np.frombuffer(zstandard.decompress(packed.data), np.uint8)
            planes = planes.reshape(-1, *piece.box.shape)
            yield _FinishedTile(piece.box, LabelledTile(planes, picture), self._counts(planes))

    def _counts(self, planes: np.ndarray) -> list[int]:
        numbers = range(len(self.labeller.model.legend_labels) + 1)
        return [int(np.count_nonzero(planes[0] == number)) for number in numbers]

    def _finish(self, tile: tuple[SceneTile, LabelledTile]) -> _FinishedTile:
        """With any probabilities as more planes, in percent."""
        import zstandard

        (at, box), labels = tile
        if labels.failure:
            return _FinishedTile(box, labels, [])
        planes, packed = labels.planes, None
        if labels.probabilities is not None:
            percents = (100 * labels.probabilities + 0.5).astype(np.uint8)
            percents = np.where(planes[0], percents, np.uint8(NO_PROBABILITY))
            planes = np.concatenate([planes, percents])
        planes = np.ascontiguousarray(planes)
        if box.shape != self.scenes[at].view.raster.shape:  # Or it is written next.
            packed = np.frombuffer(zstandard.compress(planes.data, 1), np.uint8)
        return _FinishedTile(
            box, LabelledTile(planes, labels.picture), self._counts(planes), packed
        )

    def _write(
        self,
        writer: LabelWriter,
        at: int,
        tiles: Iterable[_FinishedTile],
    ) -> np.ndarray:
        raster, target, model = self.scenes[at].view.raster, self.targets[at], self.labeller.model
        counts, preview = (
            np.zeros(len(model.legend_labels) + 1, np.int64),
            MapPreview.blank(raster.shape),
        )
        bands = 1 + self.labeller.confidence
        with ExitStack() as stack:
            write = stack.enter_context(writer.labelling(target.labels, raster, bands == 2))
            if target.probabilities:
                own = replace(writer, classes=model.classes, labels=model.labels)
                share = stack.enter_context(own.probabilities(target.probabilities, raster))
            for box, labels, pixels, _ in tiles:
                write(box, with_labels(model, labels.checked().planes[:bands]))
                counts += pixels
                if target.probabilities:
                    share(box, labels.planes[bands:])
                if target.preview:
                    preview.add(box, labels.picture, labels.planes[0])
        if target.preview:
            write_image(target.preview, preview.with_legend(model.legend))
        self.checkpoint.save(f"done-{at}", self._stamps(at), counts)
        return counts


def _recorded(tiles: Iterable[_FinishedTile], journal: Journal) -> Iterator[_FinishedTile]:
    for tile in tiles:
        if tile.packed is not None:
            journal.append((tile.packed, tile.labels.picture))
        yield tile
