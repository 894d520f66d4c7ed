"""How much of the WGS 84 ellipsoid each pixel of a raster covers, in any projection."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpucomp.geo.boxes import Box
from gpucomp.geo.places import Georeference

# The most by which neighbouring blocks' pixels differ in area. A grid that is this close to its
# stated size everywhere, as UTM is, is taken at its word, so that the areas are those of a GIS.
_TOLERANCE = 0.002
_PROBES, _MOST_BLOCKS = 17, 1 << 18


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """A raster in blocks, within each of which the pixels are equally large.

    Attributes:
        rows, columns: The edges of the blocks.
        areas: Of one pixel in each block, in square metres. Off a map it is 1.
    """

    rows: np.ndarray
    columns: np.ndarray
    areas: np.ndarray
    in_metres: bool = True

    @classmethod
    def of(cls, place: Georeference, shape: tuple[int, int]) -> PixelAreas:
        whole = [np.array([0, extent]) for extent in shape]
        probed = _measured(place, *(np.linspace(0.5, n - 0.5, _PROBES) for n in shape))
        if probed is None:
            return cls(whole[0], whole[1], np.ones((1, 1)), False)
        if place.crs.is_projected:
            (a, b, _), (d, e, _), _ = place.matrix
            stated = abs(a * e - b * d) * place.crs.linear_units_factor[1] ** 2
            if np.abs(probed / stated - 1).max() <= _TOLERANCE:
                return cls(whole[0], whole[1], np.full((1, 1), stated))
        steepest = [np.abs(np.diff(np.log(probed), axis=axis)).max() for axis in (0, 1)]
        counts = np.clip(np.multiply(steepest, _PROBES / _TOLERANCE), 1, shape)
        counts = np.ceil(counts / max(1, counts.prod() / _MOST_BLOCKS) ** 0.5).astype(int)
        rows, columns = (
            np.arange(n + 1) * size // n for n, size in zip(counts, shape, strict=True)
        )
        areas = _measured(place, (rows[:-1] + rows[1:]) / 2, (columns[:-1] + columns[1:]) / 2)
        if areas is None:  # The Earth is a speck in it.
            return cls(whole[0], whole[1], probed.mean(keepdims=True))
        return cls(rows, columns, areas)

    @property
    def uniform(self) -> float | None:
        """Every pixel's area, if they are all alike."""
        return self.areas.item() if self.areas.size == 1 else None

    def within(self, box: Box) -> np.ndarray:
        """Of each pixel in a box."""
        rows, columns = (
            np.searchsorted(edges, np.arange(*span) if len(edges) > 2 else [0], "right") - 1
            for edges, span in zip((self.rows, self.columns), box.window, strict=True)
        )
        return np.broadcast_to(self.areas[np.ix_(rows, columns)], box.shape)

    def totals(self, box: Box, numbers: np.ndarray, count: int) -> np.ndarray:
        """(2, count): the pixels of each number in a box, and their area."""
        pixels = np.bincount(numbers.ravel(), minlength=count)
        if self.uniform:
            return np.array([pixels, pixels * self.uniform])
        return np.array([pixels, np.bincount(numbers.ravel(), self.within(box).ravel(), count)])

    @cached_property
    def _summed(self) -> np.ndarray:
        blocks = self.areas * np.diff(self.rows)[:, None] * np.diff(self.columns)
        return np.pad(blocks.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))

    def of_rings(self, points: np.ndarray, rings: np.ndarray) -> np.ndarray:
        """The area inside closed rings of (x, y) pixel corners, and negative for holes.

        By Green's theorem, each vertical edge adds the area to its left, with its direction's sign.
        """
        x, y = points.T
        down = np.diff(y, append=0).astype(np.float64)
        down[rings[1:] - 1] = 0
        if self.uniform:
            return np.asarray(np.add.reduceat(x * down, rings[:-1]) * self.uniform)
        from scipy.interpolate import RegularGridInterpolator

        summed = RegularGridInterpolator((self.rows, self.columns), self._summed)((y, x))
        return np.add.reduceat(np.diff(summed, append=0) * (down != 0), rings[:-1])


def _measured(place: Georeference, rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """The area of a pixel at each row and column. One off the Earth gets that of the nearest."""
    sides = place.pixel_sides(*np.meshgrid(rows, columns, indexing="ij"))
    if sides is None:
        return None
    with np.errstate(invalid="ignore"):
        areas = np.linalg.norm(np.cross(*sides), axis=1).reshape(len(rows), len(columns))
    if (off := ~(np.isfinite(areas) & (areas > 0))).any():
        from scipy.ndimage import distance_transform_edt

        return None if off.all() else areas[*distance_transform_edt(off, None, False, True)]
    return np.asarray(areas)
