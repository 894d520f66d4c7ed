"""A raster as a recogniser reads it: among the sheets around it, and at another pixel size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gpucomp.errors import UnreadableError
from gpucomp.geo import resampling
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.masks import ReadLabels
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.geo.sheets import Sheet

_PROBES, _PROBE_SIDE = 4, 256


@dataclass(frozen=True, eq=False)
class View:
    """A mosaic of `extent` pixels, seen from one of its sheets.

    The view's own boxes cover the whole mosaic, so a place has the same pixels from any sheet.

    Attributes:
        resampling: The height and the width that pixels are resampled to, in the sheets' pixels.
        repeat: How often each of those is then repeated, down and across, so that cells are finer.
    """

    own: Sheet
    others: tuple[Sheet, ...]
    extent: tuple[int, int]
    resampling: tuple[float, float] = (1, 1)
    repeat: int = 1

    @classmethod
    def alone(cls, raster: Raster, resampling: tuple[float, float], repeat: int) -> View:
        return cls(Sheet(raster, Box.whole(raster.shape)), (), raster.shape, resampling, repeat)

    def of(self, raster: Raster) -> View:
        """The same view of a raster on its own."""
        return View.alone(raster, self.resampling, self.repeat)

    def of_mosaic(self, sheets: Sequence[Sheet]) -> View:
        _, _, height, width = np.max([sheet.box for sheet in sheets], axis=0).tolist()
        return replace(self, own=sheets[0], others=tuple(sheets[1:]), extent=(height, width))

    def from_each(self, reach: int) -> Iterator[View]:
        """The mosaic from each sheet, with the others that lie within `reach` of it in the view."""
        sheets, margin = (self.own, *self.others), (reach + 4) * max(*self.scale, 1)
        boxes = np.array([sheet.box for sheet in sheets])
        for sheet, box in zip(sheets, boxes, strict=True):
            near = (boxes[:, :2] < box[2:] + margin) & (boxes[:, 2:] > box[:2] - margin)
            others = (one for one in compress(sheets, near.all(axis=1)) if one is not sheet)
            yield replace(self, own=sheet, others=tuple(others))

    @property
    def raster(self) -> Raster:
        return self.own.raster

    @property
    def scale(self) -> tuple[float, float]:
        """The height and the width of one of the view's pixels, in the sheets' pixels."""
        return self.resampling[0] / self.repeat, self.resampling[1] / self.repeat

    @property
    def resamples(self) -> bool:
        return self.resampling != (1, 1)

    @property
    def shape(self) -> tuple[int, int]:
        height, width = np.ceil(np.divide(self.extent, self.resampling)).astype(int).tolist()
        return self.repeat * height, self.repeat * width

    def positions(self, box: Box) -> list[np.ndarray]:
        """The view's row for each row of a box of its own raster, and likewise the columns."""
        spans = zip(box.moved(*self.own.box[:2]).window, self.scale, strict=True)
        return [((np.arange(*span) + 0.5) / scale).astype(np.intp) for span, scale in spans]

    def covering(self, box: Box) -> Box:
        """The view's box that holds a box of its own raster."""
        rows, columns = self.positions(box)
        return Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)

    def _unrepeated(self, box: Box) -> Box:
        n = self.repeat
        return Box(box.top // n, box.left // n, -(-box.bottom // n), -(-box.right // n))

    def _source(self, box: Box) -> Box:
        box = self._unrepeated(box)
        return resampling.source(box, self.resampling, self.extent) if self.resamples else box

    def own_part(self, box: Box) -> Box:
        """What `assemble` needs of the view's own raster, in that raster's pixels."""
        return self._source(box).meeting(self.own.box).moved(-self.own.box.top, -self.own.box.left)

    def without_array(self) -> View:
        """Enough to `assemble` with, which pickles small."""
        return replace(self, own=self.own._replace(raster=replace(self.raster, array=None)))

    def assemble(
        self, box: Box, own: Patch | None, convert: Callable[[Patch], np.ndarray] | None = None
    ) -> Patch:
        """The view's `box`, given the pixels of its `own_part`. Where no sheet lies is no-data.

        Args:
            convert: Gives new values for the pixels, while they are still few.
        """
        source, once = self._source(box), self._unrepeated(box)
        if own is None or own.pixels.shape[1:] != source.shape:
            own = self._joined(source, own)
        if self.resamples:
            own = resampling.resample(own, once, self.resampling, self.extent)
        own = Patch(convert(own), own.valid) if convert else own
        if self.repeat == 1:
            return own
        return own.repeated(self.repeat).crop(*box.within(Box(*(self.repeat * n for n in once))))

    def _joined(self, source: Box, own: Patch | None) -> Patch:
        parts = []
        for raster, place in self.others:
            if (shared := source.meeting(place)).area:
                with suppress(UnreadableError):  # It is reported when its own turn comes.
                    parts.append((shared, raster.read(shared.moved(-place.top, -place.left))))
        parts += [] if own is None else [(source.meeting(self.own.box), own)]
        like = parts[0][1].pixels if parts else np.empty((1, 0), np.uint8)
        pixels = np.zeros((len(like), *source.shape), like.dtype)
        valid = np.zeros(source.shape, bool)
        for shared, part in parts:
            into, data = shared.within(source), True if part.valid is None else part.valid
            np.copyto(pixels[:, *into], part.pixels, where=data)
            valid[into] |= data
        return Patch(pixels, None if valid.all() else valid)

    @contextmanager
    def reader(self, threads: int = 1) -> Iterator[Callable[[Box], Patch]]:
        """For reading many of the view's boxes, from the top down."""
        with self.raster.reader(threads) as reader:
            yield lambda box: self.assemble(
                box, reader.read(part) if (part := self.own_part(box)).area else None
            )

    def probes(self, threads: int = 1) -> list[Patch]:
        """Small patches from all over the view, or the whole of a small one."""
        starts = [_spaced(extent) for extent in self.shape]
        boxes = [Box(y, x, y + _PROBE_SIDE, x + _PROBE_SIDE) for y in starts[0] for x in starts[1]]
        with self.reader(threads) as read:
            return [read(box.meeting(Box.whole(self.shape))) for box in boxes]

    def labels(self, read: ReadLabels) -> ReadLabels:
        """A lone raster's labels on the view's grid."""

        def nearest(box: Box, step: int) -> np.ndarray:
            axes = zip(box.window, self.scale, self.extent, strict=True)
            rows, columns = (
                np.minimum((np.arange(start + step // 2, stop, step) + 0.5) * scale, size - 1)
                for (start, stop), scale, size in axes
            )
            source = self._source(box)
            places = np.ix_(rows.astype(int) - source.top, columns.astype(int) - source.left)
            return np.asarray(read(source, 1)[places])

        return read if self.scale == (1, 1) else nearest


def _spaced(extent: int) -> list[int]:
    if extent <= _PROBES * _PROBE_SIDE:
        return list(range(0, extent, _PROBE_SIDE))
    return [extent * (2 * at + 1) // (2 * _PROBES) - _PROBE_SIDE // 2 for at in range(_PROBES)]
