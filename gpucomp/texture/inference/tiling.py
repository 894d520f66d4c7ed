"""Cutting rasters into tiles with a halo, and labelling the tiles side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.texture import CELL
from gpucomp.backends.threads import ordered_map
from gpucomp.errors import UnreadableError
from gpucomp.execution import Runtime, even_size
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.maps.label_rasters import BLOCK
from gpucomp.geo.patches import Patch, Reader
from gpucomp.geo.rasters import Raster
from gpucomp.geo.views import View
from gpucomp.texture.inference.previews import as_rgb, shown
from gpucomp.texture.recognition.features import ALIGNMENT, HALO
from gpucomp.texture.recognition.imagery import Scene
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.radiometry import PixelTile, Radiometry
from gpucomp.texture.recognition.recognizers import Recognizer, recognizer

_CELL_SECONDS = 5e-7  # Roughly what a core takes, for the choice of a device.
_MOST_SIDE = 3072  # With its halo, about half a second's work for a core.


class SceneTile(NamedTuple):
    """One tile to label: its scene's position among those at hand, and a box of its raster."""

    scene: int
    box: Box


class LabelledTile(NamedTuple):
    """A labelled tile, or why it could not be read.

    Attributes:
        planes: uint8 of (1 or 2, height, width): class numbers, and their confidence if asked for.
        picture: If asked for, the tile's share of a small RGB picture of the raster.
        shares: If asked for, float32 probabilities of (classes, height, width).
    """

    planes: np.ndarray
    picture: np.ndarray
    probabilities: np.ndarray | None = None
    failure: str | None = None

    def checked(self) -> LabelledTile:
        if self.failure:
            raise UnreadableError(self.failure)
        return self


class _TileTask(NamedTuple):
    scene: Scene
    box: Box
    patch: Patch | str | None  # What is needed of the scene's own raster, or why it is unreadable.


class _LoadedTile(NamedTuple):
    tile: PixelTile
    cells: Box  # Those of the tile whose scores the labels are interpolated from.
    inner: tuple[Any, Any]  # The rows and the columns of those that are the raster's pixels.
    valid: np.ndarray | None
    picture: np.ndarray


def _even(extent: int, most: int) -> int:
    """The side, in whole blocks of the output, that cuts `extent` into the fewest equal parts."""
    return even_size(-(-extent // BLOCK), max(1, most // BLOCK)) * BLOCK


def _outer(view: View, box: Box) -> Box:
    """What must be seen of the view to label a box of its raster."""
    top, left, bottom, right = np.array(view.covering(box)) / ALIGNMENT
    aligned = (math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    return Box(*(ALIGNMENT * edge for edge in aligned)).grown(HALO, view.shape)


@dataclass
class Labeller:
    """Labels tiles with one model. It is pickled to a cluster's workers."""

    model: TextureModel
    confidence: bool = False
    pictures: bool = False
    probabilities: bool = False
    _ready: Recognizer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    def seconds(self, rasters: Iterable[Raster]) -> float:
        cells = sum(raster.area for raster in rasters) / self.model.imagery.cell**2
        return _CELL_SECONDS * cells

    def pieces(self, scenes: Sequence[Scene], runtime: Runtime) -> list[SceneTile]:
        """The scenes' tiles, as large as the memory allows, so that halos cost little."""
        decoded = [s.view.raster for s in scenes if s.view.raster.files and s.view.raster.array]
        host = runtime.host_memory - gdal.CACHE_BYTES
        host -= sum(raster.area * raster.pixel_bytes for raster in decoded)
        return [
            SceneTile(at, box)
            for at, scene in enumerate(scenes)
            for box in self._boxes(scene.view, host, runtime)
        ]

    def _boxes(self, view: View, host: int, runtime: Runtime) -> list[Box]:
        raster, threads, workers = view.raster, runtime.threads, runtime.workers
        (height, width), (down, across) = raster.shape, view.scale
        rows = int(_MOST_SIDE * down)
        if raster.sequential:  # Up to a third of the memory holds the rows that tiles are cut from.
            halos = int(2 * HALO * down)
            rows = min(rows, host // 3 // (width * raster.pixel_bytes) - halos)
            host -= min(host // 3, min(height, rows + halos) * width * raster.pixel_bytes)
        # Bytes for each pixel of the view: each thread reads a tile, and has three more waiting.
        result = 2 + 5 * self.probabilities * len(self.model.labels)
        stored = (1 + 2 * raster.sequential) * raster.pixel_bytes + 3 * result + 8 * view.resamples
        held = threads * (stored * down * across + 2 * self.model.radiometry.bands)
        working = self._pixel_bytes() / workers.tile_memory
        pixels = 1 / (held / max(host, 1) + working)
        if _outer(view, whole := Box.whole(raster.shape)).area <= min(pixels, _MOST_SIDE**2):
            return [whole]
        side = min(_MOST_SIDE, int(math.sqrt(pixels)) - 2 * HALO)
        sides = _even(height, min(int(side * down), rows)), _even(width, int(side * across))
        return grid(raster.shape, *sides)

    def _pixel_bytes(self) -> float:
        """The working memory of one pixel at the peak."""
        model, count = self.model, len(self.model.labels)
        probabilities = 20 * count * self.probabilities
        if model.options.recognizer != "pooled":
            return 40 + count + sum(map(len, model.domains)) / 16 + probabilities
        planes = sum(width / 4**level for level, width in enumerate(model.widths))
        return 8 + planes / 3 + 2 * count + probabilities

    def map(
        self, scenes: Sequence[Scene], pieces: Sequence[SceneTile], runtime: Runtime
    ) -> Generator[LabelledTile, None, None]:
        """Label `pieces`, in order. Those of one scene must come together, from the top down."""
        with closing(_tasks(scenes, pieces, runtime.threads)) as tasks:
            count, in_turn = len(pieces), len(pieces) < runtime.threads
            yield from runtime.map(
                self._work, tasks, "segmenting", load=self._load, total=count, in_turn=in_turn
            )

    def _blank(self, box: Box, picture: np.ndarray) -> LabelledTile:
        probabilities = (
            np.zeros((len(self.model.labels), *box.shape), np.float32)
            if self.probabilities
            else None
        )
        return LabelledTile(
            np.zeros((1 + self.confidence, *box.shape), np.uint8), picture, probabilities
        )

    def _load(self, task: _TileTask) -> _LoadedTile | LabelledTile:
        (view, radiometry, _, wanted), box, patch = task
        outer, picture = _outer(view, box), np.zeros((0, 0, 3), np.uint8)
        inside = None if wanted is None else wanted.read(box) > 0
        if inside is not None and not inside.any() and not self.pictures:
            return self._blank(box, picture)
        part = view.own_part(outer)
        patch = _attempt(view.raster.read, part) if patch is None else patch
        if isinstance(patch, str):
            return LabelledTile(picture, picture, failure=patch)
        own = patch.crop(*box.within(part))
        if self.pictures:
            few = own.crop(*shown(box, view.raster.shape)[0])
            picture = picture_of(few, radiometry, self.model.imagery.names)
        masks = [mask for mask in (own.valid, inside) if mask is not None and not mask.all()]
        valid = np.logical_and.reduce(masks) if masks else None
        if valid is not None and not valid.any():
            return self._blank(box, picture)
        tile = PixelTile.of(view.assemble(outer, patch, radiometry.levels))
        covering = view.covering(box)
        cells = Box(*(edge // CELL for edge in covering.moved(-outer.top, -outer.left)))
        cells = cells.grown(2, tile.weights.shape)
        top, left = outer.top + CELL * cells.top, outer.left + CELL * cells.left
        rows, columns = view.positions(box)
        if not view.resamples:
            inner: Any = [
                slice(n[0] - at, n[-1] - at + 1, view.repeat)
                for n, at in ((rows, top), (columns, left))
            ]
        else:
            inner = np.ix_(rows - top, columns - left)
        return _LoadedTile(tile, cells, inner, valid, picture)

    def _work(self, backend: Backend, loaded: _LoadedTile | LabelledTile) -> LabelledTile:
        if isinstance(loaded, LabelledTile):
            return loaded
        ready = self._ready
        if ready is None or ready.backend is not backend:
            ready = self._ready = recognizer(self.model, backend)
        inner = [at if isinstance(at, slice) else backend.upload(at) for at in loaded.inner]

        def fetched(planes: Array) -> np.ndarray:
            own = planes[:, inner[0], inner[1]]
            own = own if loaded.valid is None else own * backend.upload(loaded.valid)
            return backend.download(own if own.size * 2 > planes.size else own.copy())

        scores, planes = ready.assess(loaded.tile, loaded.cells, self.confidence)
        planes = fetched(planes)
        probabilities = (
            fetched(ready.texture.in_pixels(scores / sum(scores))) if self.probabilities else None
        )
        return LabelledTile(planes, loaded.picture, probabilities)


def _attempt(read: Callable[[Box], Patch], box: Box) -> Patch | str:
    try:
        return read(box)
    except UnreadableError as error:
        return str(error)


def picture_of(patch: Patch, radiometry: Radiometry, names: Sequence[str]) -> np.ndarray:
    """RGB pixels, in true colour if the bands are named, and black where there is no data."""
    is_plain = patch.pixels.dtype == np.uint8
    pixels = patch.pixels if is_plain else replace(radiometry, exposure=None).levels(patch)
    return as_rgb(pixels if patch.valid is None else pixels * patch.valid, names)


def _tasks(
    scenes: Sequence[Scene], pieces: Sequence[SceneTile], threads: int
) -> Generator[_TileTask, None, None]:
    """Whoever labels a tile reads it, unless its raster is an array or is read from the top.

    Those are read in order by a thread of their own.
    """
    stack, readers = ExitStack(), dict[int, Reader]()

    def read(position: int, part: Box) -> Patch:
        if position not in readers:
            stack.close()
            readers.clear()
            readers[position] = stack.enter_context(scenes[position].view.raster.reader(threads))
        return readers[position].read(part)

    def task(piece: SceneTile) -> _TileTask:
        scene, box = scenes[piece.scene], piece.box
        view, raster = scene.view, scene.view.raster
        if raster.array is None and (not raster.sequential or box.shape == raster.shape):
            return _TileTask(scene, box, None)
        patch = _attempt(lambda part: read(piece.scene, part), view.own_part(_outer(view, box)))
        return _TileTask(scene._replace(view=view.without_array()), box, patch)

    with stack:
        yield from ordered_map(task, pieces, 1)
