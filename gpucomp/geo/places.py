"""Where a raster lies, and how large its pixels are on the ground."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_GEOCENTRIC = "EPSG:4978"
_TRUE_TO_SCALE = 0.01  # A map that is out by less than this is taken at its word, as a GIS does.


class Georeference(NamedTuple):
    """Where a raster lies: by an affine transform from pixels, or by ground control points."""

    crs: Any = None
    transform: Any = None
    gcps: tuple[Any, ...] = ()

    @property
    def known(self) -> bool:
        return self.transform is not None or bool(self.gcps)

    @property
    def matrix(self) -> np.ndarray:
        """The transform from (column, row, 1) to (x, y, 1)."""
        return np.reshape(tuple(self.transform), (3, 3))

    def to_map(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """(2, ...): the x and y of places in pixels, which count from the top left corner."""
        rows, columns = np.broadcast_arrays(rows, columns)
        return np.array([a * columns + b * rows + c for a, b, c in self.matrix[:2]])

    def from_map(self, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
        """(2, ...): the rows and columns of points in `crs`; not finite where there is none."""
        if crs and self.crs and crs != self.crs:
            x, y = transformer(crs, self.crs).transform(x, y)
        with np.errstate(invalid="ignore"):
            return np.array([a * x + b * y + c for a, b, c in np.linalg.inv(self.matrix)[1::-1]])

    def moved(self, top: int, left: int) -> "Georeference":
        """That of a raster whose first pixel is this one's (top, left)."""
        from rasterio import Affine

        if self.transform is None:
            return self
        a, b, _, d, e, _ = tuple(self.transform)[:6]
        x, y = self.to_map(top, left).tolist()
        return self._replace(transform=Affine(a, b, x, d, e, y))

    def geocentric(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray | None:
        """(..., 3): places on the WGS 84 ellipsoid in metres, and not finite off the Earth."""
        crs = self.crs
        if self.transform is None or not crs or not (crs.is_geographic or crs.is_projected):
            return None
        from pyproj.exceptions import ProjError

        x, y = self.to_map(rows, columns)
        try:
            return np.stack(transformer(crs, _GEOCENTRIC).transform(x, y, 0 * x), axis=-1)
        except ProjError:  # It is a map of another planet.
            return None

    def pixel_sides(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray | None:
        """(2, places, 3): the `geocentric` steps down and across a pixel centred on each place."""
        steps = np.array([[0.5, -0.5, 0, 0], [0, 0, 0.5, -0.5]])[..., None]
        ends = self.geocentric(np.ravel(rows) + steps[0], np.ravel(columns) + steps[1])
        with np.errstate(invalid="ignore"):
            return None if ends is None else ends[::2] - ends[1::2]

    def pixel_size(self, row: float, column: float) -> tuple[float, float] | None:
        """One pixel's height and width in metres. Degrees and Mercator's units are not those."""
        if (sides := self.pixel_sides(row + 0.5, column + 0.5)) is None:
            return None
        sizes = np.linalg.norm(sides[:, 0], axis=1)
        if self.crs.is_projected:
            stated = np.hypot(*self.matrix[:2, 1::-1]) * self.crs.linear_units_factor[1]
            sizes = np.where(np.abs(sizes / stated - 1) > _TRUE_TO_SCALE, sizes, stated)
        height, width = sizes.tolist()
        return (height, width) if 0 < height < np.inf and 0 < width < np.inf else None


def transformer(source: Any, target: Any) -> Any:
    """pyproj's, in x and y, between two systems of rasterio's or pyproj's, or their names."""
    return _transformer(
        *(crs if isinstance(crs, str) else crs.to_wkt() for crs in (source, target))
    )


@functools.lru_cache(16)
def _transformer(source: str, target: str) -> Any:
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)
