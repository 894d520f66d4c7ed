"""Cubic resampling, a box at a time. A pixel gets the same value whichever box it is in."""

import math
from typing import Any

import numpy as np

from gpucomp.geo.boxes import Box
from gpucomp.geo.patches import Patch


def _taps(start: int, stop: int, scale: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For new pixels `start` to `stop` in a line, the old ones that each reads and their shares."""
    width = max(scale, 1)
    reach, centres = math.ceil(2 * width), (np.arange(start, stop)[:, None] + 0.5) * scale - 0.5
    places = np.floor(centres).astype(np.intp) + np.arange(1 - reach, reach + 1)
    x = np.minimum(np.abs(places - centres) / width, 2)
    shares = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    return places.clip(0, size - 1), (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)


def source(box: Box, scale: tuple[float, float], extent: tuple[int, int]) -> Box:
    """The pixels of an image of `extent` that `box` reads. A new pixel is `scale` old ones."""
    rows, columns = (_taps(*box.window[axis], scale[axis], extent[axis])[0] for axis in (0, 1))
    return Box(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)


def _matrix(places: np.ndarray, shares: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(len(places) + 1) * places.shape[1]
    return csr_array((shares.ravel(), (places - places.min()).ravel(), starts))


def resample(patch: Patch, box: Box, scale: tuple[float, float], extent: tuple[int, int]) -> Patch:
    """`box`, from the patch of its `source`. No-data has no part in any value."""
    down, across = (_matrix(*_taps(*box.window[n], scale[n], extent[n])) for n in (0, 1))

    def moved(plane: np.ndarray) -> np.ndarray:
        return np.asarray(down @ (across @ plane.T.astype(np.float32, order="C")).T)

    dtype, weights = patch.pixels.dtype, None if patch.valid is None else moved(patch.valid)
    pixels = np.empty((len(patch.pixels), *box.shape), dtype)
    for band, out in zip(patch.pixels, pixels, strict=True):
        values = moved(band if patch.valid is None else np.where(patch.valid, band, 0))
        if weights is not None:  # Away from no-data nothing is divided, as in a box with none.
            partial = (weights > 0.5) & (abs(weights - 1) > 1e-4)
            np.divide(values, weights, out=values, where=partial)
        if dtype.kind != "f":
            np.rint(values, out=values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        out[...] = values
    return Patch(pixels, None if weights is None else weights > 0.5)
