"""Cutting rasters into tiles with a halo, and labelling the tiles side by side."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import UnreadableError
from gpucomp.execution import Runtime, even_size
from gpucomp.geo import gdal
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.label_rasters import BLOCK
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.texture import features
from gpucomp.texture.model import TextureModel
from gpucomp.texture.previews import as_rgb, shown
from gpucomp.texture.radiometry import PixelTile
from gpucomp.texture.recognizers import Recognizer, recognizer

#: No pixel further than this from a tile changes its labels. The widest cells that a label reads
#: end 124 pixels out, the first network's scores there read 44 further, and filling no-data 24.
HALO = 192

_MOST_SIDE = 3072  # With its halo, about half a second's work for a core.


class Piece(NamedTuple):
    """One tile to label: its raster's position among those at hand, and the box."""

    raster: int
    box: Box


class Labels(NamedTuple):
    """A labelled tile, or why it could not be read.

    Attributes:
        planes: uint8 of (1 or 2, height, width): class numbers, and their confidence if asked for.
        picture: If asked for, the tile's share of a small RGB picture of the raster.
    """

    planes: np.ndarray
    picture: np.ndarray
    failure: str | None = None

    def checked(self) -> "Labels":
        if self.failure:
            raise UnreadableError(self.failure)
        return self


class _Task(NamedTuple):
    raster: Raster | None  # Left out if the patch is given, which keeps an array from travelling.
    shape: tuple[int, int]
    box: Box
    patch: Patch | str | None


class _Loaded(NamedTuple):
    tile: PixelTile | None
    inner: tuple[slice, slice]
    valid: np.ndarray | None
    blank: Labels


def boxes(raster: Raster, model: TextureModel, runtime: Runtime) -> list[Box]:
    """Tiles as large as the memory allows, so that the halos cost little."""
    (height, width), threads = raster.shape, runtime.threads
    host, rows = runtime.host_memory - gdal.CACHE_BYTES, _MOST_SIDE
    if raster.sequential:  # Up to a third of the memory holds the rows that tiles are cut from.
        rows = min(rows, host // 3 // (width * raster.pixel_bytes) - 2 * HALO)
        host -= min(host // 3, min(height, rows + 2 * HALO) * width * raster.pixel_bytes)
    # Bytes for each pixel of a tile: each thread reads one, and has two more waiting their turn.
    reading = raster.pixel_bytes + 2 * model.radiometry.bands
    held = threads * (reading + 2 * (2 + raster.sequential * raster.pixel_bytes))
    working = runtime.backend.lanes * _pixel_bytes(model)
    pixels = host / (held + working * runtime.host_memory / runtime.memory)
    side = min(_MOST_SIDE, int(math.sqrt(max(pixels, 0))) - 2 * HALO)
    return grid(raster.shape, _even(height, min(side, rows)), _even(width, side))


def _even(extent: int, most: int) -> int:
    """The side, in whole blocks of the output, that cuts `extent` into the fewest equal parts."""
    return even_size(-(-extent // BLOCK), max(1, most // BLOCK)) * BLOCK


def _pixel_bytes(model: TextureModel) -> float:
    """The working memory of one pixel at the peak."""
    count = len(model.domains)
    if model.options.recognizer != "pooled":
        return 40 + count + sum(map(len, model.domains)) / 16
    planes = features.widths(model.radiometry.bands, count)
    return 10 + sum(width / 4**level for level, width in enumerate(planes)) / 2 + 1.5 * count


@dataclass
class Labeller:
    """Labels tiles with one model. It is pickled to a cluster's workers."""

    model: TextureModel
    confidence: bool = False
    pictures: bool = False
    _ready: Recognizer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    def map(
        self, rasters: Sequence[Raster], pieces: Sequence[Piece], runtime: Runtime
    ) -> Generator[Labels, None, None]:
        """Label `pieces`, in order. Those of one raster must come together, from the top down."""
        with closing(_tasks(rasters, pieces)) as tasks:
            yield from runtime.map(
                self._work,
                tasks,
                "segmenting",
                load=self._load,
                total=len(pieces),
                in_turn=len(pieces) < runtime.threads,
            )

    def _load(self, task: _Task) -> _Loaded:
        outer, patch = task.box.grown(HALO, task.shape), task.patch
        inner, nothing = task.box.within(outer), np.zeros((0, 0, 3), np.uint8)
        if task.raster is not None:
            patch = _attempt(task.raster.read, outer)
        if not isinstance(patch, Patch):
            return _Loaded(None, inner, None, Labels(nothing, nothing, patch))
        own, picture = patch.crop(*inner), nothing
        if self.pictures:
            picture = _picture(self.model, own.crop(*shown(task.box, task.shape)[0]))
        blank = Labels(np.zeros((1 + self.confidence, *task.box.shape), np.uint8), picture)
        is_empty = own.valid is not None and not own.valid.any()
        return _Loaded(
            None if is_empty else self.model.radiometry.tile(patch), inner, own.valid, blank
        )

    def _work(self, backend: Backend, loaded: _Loaded) -> Labels:
        if loaded.tile is None:
            return loaded.blank
        ready = self._ready
        if ready is None or ready.backend is not backend:
            ready = self._ready = recognizer(self.model, backend)
        planes = loaded.blank.planes
        planes[...] = backend.download(ready.labels(loaded.tile)[: len(planes), *loaded.inner])
        if loaded.valid is not None:
            planes *= loaded.valid
        return loaded.blank


def _attempt(read: Callable[[Box], Patch], box: Box) -> Patch | str:
    try:
        return read(box)
    except UnreadableError as error:
        return str(error)


def _picture(model: TextureModel, patch: Patch) -> np.ndarray:
    pixels = patch.pixels if patch.pixels.dtype == np.uint8 else model.radiometry.levels(patch)
    return as_rgb(pixels if patch.valid is None else pixels * patch.valid)


def _tasks(rasters: Sequence[Raster], pieces: Sequence[Piece]) -> Generator[_Task, None, None]:
    """Whoever labels a tile reads it, unless its raster is an array or is read from the top."""
    with ExitStack() as stack:
        current, reader = None, None
        for position, box in pieces:
            raster = rasters[position]
            if raster.array is None and (not raster.sequential or box.shape == raster.shape):
                yield _Task(raster, raster.shape, box, None)
                continue

            def read(outer: Box, position: int = position) -> Patch:
                nonlocal current, reader
                if position != current or reader is None:
                    stack.close()
                    current, reader = position, stack.enter_context(rasters[position].reader())
                return reader.read(outer)

            yield _Task(None, raster.shape, box, _attempt(read, box.grown(HALO, raster.shape)))
