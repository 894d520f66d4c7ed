"""Where a raster lies, and how large its pixels are on the ground."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpucomp.geo import gdal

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

    def pixel_sizes(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray | None:
        """(2, places): a pixel's height and width in metres at each place, or None if unknown.

        They are measured on the ellipsoid, as degrees and Web Mercator's units are not metres.
        """
        crs = self.crs
        if self.transform is None or not crs or not (crs.is_geographic or crs.is_projected):
            return None
        from rasterio._err import CPLE_BaseError
        from rasterio.warp import transform

        matrix = self.matrix[:2]
        places = matrix @ np.stack(np.broadcast_arrays(np.atleast_1d(columns), rows, 1.0))
        x, y = np.hstack([places, places + matrix[:, 1:2], places + matrix[:, :1]])
        try:
            with gdal.settings():
                points = np.reshape(transform(crs, _GEOCENTRIC, x, y, 0 * x), (3, 3, -1))
        except CPLE_BaseError:  # The coordinates are impossible, or not on the Earth.
            return None
        sizes = np.linalg.norm(points[:, 1:] - points[:, :1], axis=0)
        if crs.is_projected:
            stated = np.hypot(*matrix[:, 1::-1])[:, None] * crs.linear_units_factor[1]
            sizes = np.where(np.abs(sizes / stated - 1) > _TRUE_TO_SCALE, sizes, stated)
        return sizes if ((sizes > 0) & np.isfinite(sizes)).all() else None
