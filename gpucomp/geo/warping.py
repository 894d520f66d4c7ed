"""Reading rasters on the grid of another. A pixel gets the same value whichever box it is in."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.patches import Patch, Reader
from gpucomp.geo.rasters import Raster

_LATTICE = 16  # Between two systems, every so many pixels are projected, and the rest interpolated.
_PART_PIXELS = 1 << 20  # Of the source or of the grid, at a time.
_SLACK = 1e-3  # Of a pixel. Corners that are written in decimals differ by less.


class Readers(ExitStack):
    """Keeps open only the rasters that the last box touched, as there may be thousands."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Raster, tuple[ExitStack, Reader]] = {}
        self.callback(self.of, ())

    def of(self, rasters: Sequence[Raster]) -> list[Reader]:
        for raster in self._open.keys() - set(rasters):
            self._open.pop(raster)[0].close()
        for raster in rasters:
            if raster not in self._open:
                stack = ExitStack()
                self._open[raster] = stack, stack.enter_context(raster.reader())
        return [self._open[raster][1] for raster in rasters]


@dataclass(frozen=True, eq=False)
class Warp:
    """`source` on the grid of `target`. If either is on no map, they lie pixel for pixel."""

    source: Raster
    target: Raster

    def _positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(2, rows, columns): where the corners with these numbers lie in the source's pixels."""
        source, target = self.source.place, self.target.place
        if source.transform is None or target.transform is None:
            return np.array(np.meshgrid(rows, columns, indexing="ij"), float)
        x, y = target.to_map(rows[:, None], columns)
        return source.from_map(x, y, target.crs)

    @cached_property
    def footprint(self) -> Box:
        """The box of the target's pixels that holds all that the source covers."""
        whole = Box.whole(self.target.shape)
        lines = (np.linspace(0, extent, 9) for extent in self.source.shape)
        places = Warp(self.target, self.source)._positions(*lines).reshape(2, -1)
        if not np.isfinite(places).all():  # The source goes beyond the target's projection.
            return whole
        bend = np.ptp(places, axis=1) / 50 * (self.source.place.crs != self.target.place.crs)
        low, high = places.min(axis=1) - bend + _SLACK, places.max(axis=1) + bend - _SLACK
        return whole.meeting(Box(*map(math.floor, low), *map(math.ceil, high)))

    @cached_property
    def _steps(self) -> np.ndarray:
        """(2, 2): how far a step down and a step across move in the source."""
        top, left, bottom, right = self.footprint
        places = self._positions(*(np.add([0, 1], n // 2) for n in (top + bottom, left + right)))
        return np.nan_to_num([places[:, 1, 0], places[:, 0, 1]] - places[:, 0, 0], nan=1, posinf=1)

    @cached_property
    def shift(self) -> tuple[int, int] | None:
        """The source's pixel under the target's first, if the two are on one grid."""
        lines = [np.linspace(0, extent, 3) for extent in self.target.shape]
        moves = self._positions(*lines) - np.meshgrid(*lines, indexing="ij")
        first = np.rint(moves[:, :1, :1])
        aligned = np.isfinite(moves).all() and np.abs(moves - first).max() < _SLACK
        return (int(first[0, 0, 0]), int(first[1, 0, 0])) if aligned else None

    def _centres(self, box: Box) -> np.ndarray:
        """(2, height, width): where the middles of the box's pixels lie in the source."""
        rows, columns = (np.arange(*span) for span in box.window)
        if self.source.place.crs == self.target.place.crs:
            return self._positions(rows + 0.5, columns + 0.5)
        knots = (np.arange(n[0] // _LATTICE, n[-1] // _LATTICE + 2) for n in (rows, columns))
        places = self._positions(*(_LATTICE * line + 0.5 for line in knots))
        with np.errstate(invalid="ignore"):
            for line in rows, columns:
                before, part = line // _LATTICE - line[0] // _LATTICE, line % _LATTICE / _LATTICE
                near, far = places[:, before], places[:, before + 1]
                places = (near + part[:, None] * (far - near)).swapaxes(1, 2)
        return places

    def parts(
        self, read: Callable[[Box], Patch], box: Box, smooth: bool
    ) -> Iterator[tuple[Box, Patch]]:
        """Those parts of a box of the target that the source covers, from the top down.

        Args:
            smooth: Interpolate between the four nearest pixels, and do not take the nearest.
        """
        if not (box := box.meeting(self.footprint)).area:
            return
        if self.shift is not None:
            if (own := box.moved(*self.shift).meeting(Box.whole(self.source.shape))).area:
                yield own.moved(-self.shift[0], -self.shift[1]), read(own)
            return
        side = max(1, int(math.sqrt(_PART_PIXELS) / max(1, np.abs(self._steps).sum(axis=0).max())))
        for part in grid(box.shape, side, side):
            part = part.moved(box.top, box.left)
            if patch := _sampled(read, self.source.shape, self._centres(part), smooth):
                yield part, patch


def _sampled(
    read: Callable[[Box], Patch], shape: tuple[int, int], places: np.ndarray, smooth: bool
) -> Patch | None:
    """The values at (2, height, width) places. A place is data if the pixel that it is in is."""
    inside = np.asarray(((places >= 0) & (places < np.reshape(shape, (2, 1, 1)))).all(axis=0))
    if not inside.any():
        return None
    places = np.where(inside, places, places[:, *np.argwhere(inside)[0]][:, None, None])
    low, high = (ends(places, axis=(1, 2)).astype(int).tolist() for ends in (np.min, np.max))
    source = Box(low[0], low[1], high[0] + 1, high[1] + 1).grown(1, shape)
    pixels, valid = read(source)
    corner = np.reshape(source[:2], (2, 1, 1))
    nearest = tuple(places.astype(np.intp) - corner)
    inside = inside if valid is None else inside & valid[nearest]
    if not smooth:
        return Patch(pixels[:, *nearest], inside)
    before = np.floor(places - 0.5)
    part = (places - 0.5 - before).astype(np.float32)
    first = before.astype(np.intp) - corner
    sums, total = np.zeros((len(pixels), *inside.shape), np.float32), np.float32(0)
    for down, across in np.ndindex(2, 2):
        rows, columns = (first[n] + step for n, step in enumerate((down, across)))
        tap = rows.clip(0, source.shape[0] - 1), columns.clip(0, source.shape[1] - 1)
        weight = (part[0] if down else 1 - part[0]) * (part[1] if across else 1 - part[1])
        values = pixels[:, *tap]
        if valid is not None:
            weight, values = weight * valid[tap], np.where(valid[tap], values, 0)
        sums += weight * values
        total = total + weight
    sums /= np.maximum(total, 1e-6)
    return Patch((sums if pixels.dtype.kind == "f" else np.rint(sums)).astype(pixels.dtype), inside)


@contextmanager
def mosaic_reader(
    warps: Sequence[Warp], smooth: bool = False, stored: bool = True
) -> Iterator[Callable[[Box], tuple[np.ndarray, np.ndarray]]]:
    """For reading the sources as one layer, and where that is data. The first with data wins.

    Args:
        stored: Read a palette's indices, and not its colours.
    """
    first = warps[0].source
    count = len(first.bands) if stored else first.count
    dtype = np.result_type(*(w.source.dtype if stored else w.source.value_type for w in warps))
    with Readers() as readers:

        def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
            pixels, valid = np.zeros((count, *box.shape), dtype), np.zeros(box.shape, bool)
            near = [warp for warp in warps if box.meeting(warp.footprint).area]
            for warp, reader in zip(near, readers.of([w.source for w in near]), strict=True):
                for part, own in warp.parts(reader.stored if stored else reader.read, box, smooth):
                    into = part.within(box)
                    new = ~valid[into] if own.valid is None else own.valid & ~valid[into]
                    np.copyto(pixels[:, *into], own.pixels[:count], where=new)
                    valid[into] |= new
            return pixels, valid

        yield read
