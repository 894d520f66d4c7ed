"""Shrinking by means over areas in Numba. At most ratios, OpenCV's takes three times as long."""

import math
from functools import lru_cache

import numpy as np

from gpucomp.backends.jit import kernel, read_only


def shrunk(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """uint8 `grey` at a (width, height) of which neither is larger than its own."""
    out, (down, across) = np.empty(size[::-1], np.uint8), map(_taps, grey.shape, size[::-1])
    _shrink(read_only(np.ascontiguousarray(grey)), *down, *across, out)
    return out


@lru_cache(1024)
def _taps(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first of the pixels that each of `count` equal spans covers, and their weights."""
    edges, most = np.arange(count + 1) * length / count, min(math.ceil(length / count) + 1, length)
    firsts = np.minimum(edges[:-1].astype(int), length - most)
    bounds = (firsts + np.arange(most + 1)[:, None]).clip(edges[:-1], edges[1:])
    return firsts.astype(np.uint64), (np.diff(bounds, axis=0) * count / length).astype(np.float32)


@kernel
def _shrink(
    grey: np.ndarray, tops: np.ndarray, down: np.ndarray, lefts: np.ndarray, across: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    line, sums = np.empty(grey.shape[1], np.float32), np.empty(len(lefts), np.float32)
    for y in range(len(tops)):
        for x in range(len(line)):
            line[x] = 0
        for tap in range(len(down)):
            row, weight = grey[np.int64(tops[y]) + tap], down[tap, y]
            for x in range(len(line)):
                line[x] += weight * np.float32(row[x])
        for x in range(len(sums)):
            sums[x] = 0
        for tap in range(len(across)):
            for x in range(len(sums)):
                sums[x] += across[tap, x] * line[lefts[x] + np.uint64(tap)]
        for x in range(len(sums)):
            out[y, x] = np.int32(sums[x] + np.float32(0.5))
