"""What the families share: how features lie in arrays, and how a kernel is run."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Backend

#: A key is a Hamming distance shifted by this many bits, over an index. Ties go to the lower index.
SHIFT = 16
INDEX = (1 << SHIFT) - 1
NO_KEY = 0x7FFFFFFF
#: A stored scale counts steps of an octave, from one octave below a pixel on, modulo 256.
SCALE_STEPS = 24


class FeatureBatch(NamedTuple):
    """The features of some pictures, one picture after another. Each one's first is its whole.

    Attributes:
        codes: (n, 2) uint64. Mirroring a picture keeps the first halves and inverts the second.
        places: (n, 3) uint16: x and y as shares of the frame, and the angle over the scale.
        counts: How many features each picture has.
        sizes: (pictures, 2) widths and heights, in the pixels that scales are measured in.
    """

    codes: np.ndarray
    places: np.ndarray
    counts: np.ndarray
    sizes: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def points(self, backend: Backend) -> Array:
        """(n, 5) float32 on `backend`: x, y, log2 of the scale, the angle in radians, the scale."""
        xp, places = backend.xp, backend.upload(self.places)
        units = backend.upload((self.sizes / 65535).astype(np.float32))
        units = units.take(backend.upload(np.repeat(np.arange(len(units)), self.counts)), axis=0)
        points = xp.empty((len(places), 5), np.float32)
        for axis in (0, 1):
            points[:, axis] = places[:, axis] * units[:, axis]
        scales = ((places[:, 2] + SCALE_STEPS) & 255) * np.float32(1 / SCALE_STEPS) - 1
        points[:, 2], points[:, 4] = scales, xp.exp2(scales)
        points[:, 3] = (places[:, 2] >> 8) * np.float32(math.tau / 256)
        return points


def packed_places(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`FeatureBatch.places` from four columns of its `points`, and each one's picture's size."""
    scales = np.rint(points[:, 2] * SCALE_STEPS).astype(int) & 255
    angles = np.rint(points[:, 3] * (256 / math.tau)).astype(int) & 255
    shares = np.rint(points[:, :2] / sizes * 65535).clip(0, 65535)
    return np.column_stack([shares, angles << 8 | scales]).astype("<u2")


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts` numbers from each of `starts` on, joined."""
    return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


def chunks(costs: np.ndarray, limit: int) -> Iterator[slice]:
    """Runs of items whose costs add up to about `limit`, or that have one item."""
    ends = np.flatnonzero(np.diff((costs.cumsum() - costs) // limit, append=-1)) + 1
    return map(slice, [0, *ends[:-1].tolist()], ends.tolist())


class Kernels:
    """Mixed into a family. It works on the host, which is also the fallback for a faulty GPU."""

    #: The name of the CUDA source, and with `_cpu` that of the Numba module.
    source: ClassVar[str]
    #: How much is worked on at once, in the family's own unit.
    most_at_once: ClassVar[int]

    def __init__(self, backend: Backend) -> None:
        self.backend: Any = Backend(backend.threads)
        self.xp: Any = np

    @property
    def numba(self) -> Any:
        return importlib.import_module(f"{__package__}.{self.source}_cpu")

    def at_once(self) -> int:
        return self.most_at_once

    def run(self, kernel: str, rows: Array, *arguments: Array) -> None:
        """Call `kernel` for each of `rows`. The other arguments are arrays or NumPy scalars."""
        getattr(self.numba, kernel)(rows, *arguments)
