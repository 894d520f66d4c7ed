"""The split of `dihedral.py` in Numba, on a vector of windows at a time."""

from typing import Any

import numpy as np

from gpucomp.backends.fractal import PANEL
from gpucomp.backends.jit import inline, strict
from gpucomp.backends.simd import LANES, fma, load, splat, sqrt, store, total


@inline
def _gather(
    image: np.ndarray, corner: int, block: int, scale: int, cells: np.ndarray, lane: int
) -> None:
    width = image.shape[1]
    for y in range(block):
        at, to = corner + scale * y * width, y * block * PANEL + lane
        if scale == 1:
            for x in range(block):
                store(cells, to + x * PANEL, load(image, at + x, 1))
        else:
            for x in range(block):
                pair = load(image, at + 2 * x, 2) + load(image, at + width + 2 * x, 2)
                store(cells, to + x * PANEL, splat(total(pair), 1) * 0.25)


@inline
def _mirrored(cells: np.ndarray, block: int, y: int, x: int, lane: int) -> Any:
    """Twice the even·even, odd·odd, even·odd and odd·even parts of a cell and its mirror images."""
    upper, lower = y * block * PANEL + lane, (block - 1 - y) * block * PANEL + lane
    left, right = x * PANEL, (block - 1 - x) * PANEL
    a, b = load(cells, upper + left, LANES), load(cells, upper + right, LANES)
    c, d = load(cells, lower + left, LANES), load(cells, lower + right, LANES)
    return (a + b) + (c + d), (a - b) - (c - d), (a - b) + (c - d), (a + b) - (c + d)


@inline
def _put(values: np.ndarray, at: int, first: Any, second: Any) -> Any:
    store(values, at, first)
    store(values, at + PANEL, second)
    return fma(first, first, second * second)


@inline
def _centre(cells: np.ndarray, lane: int) -> None:
    origin = load(cells, lane, LANES)  # Taken away first, so that a flat block is exactly zero.
    mean = origin - origin
    for cell in range(len(cells)):
        mean += load(cells, cell * PANEL + lane, LANES) - origin
    mean = origin + mean / len(cells)
    for cell in range(len(cells)):
        store(cells, cell * PANEL + lane, load(cells, cell * PANEL + lane, LANES) - mean)


@strict
def split(
    image: np.ndarray,
    corners: np.ndarray,
    block: int,
    scale: int,
    cells: np.ndarray,
    values: np.ndarray,
    norms: np.ndarray,
) -> None:
    half, pair, root = block // 2, 2 * PANEL, 0.125**0.5
    for panel in range(len(values)):
        for lane in range(PANEL):
            corner = corners[min(panel * PANEL + lane, len(corners) - 1)]
            _gather(image, corner, block, scale, cells, lane)
        for lane in range(0, PANEL, LANES):
            _centre(cells, lane)
            symmetric = panel * block * block * PANEL + lane
            skew = symmetric + half * (half + 1) // 2 * pair
            mixed = symmetric + half * half * pair
            energy = splat(values.dtype.type(0), LANES)
            for y in range(half):
                for x in range(half):
                    ee, oo, eo, _ = _mirrored(cells, block, y, x, lane)
                    ee_t, oo_t, _, oe_t = _mirrored(cells, block, x, y, lane)
                    energy += _put(values, mixed, eo * 0.5, oe_t * 0.5)
                    mixed += pair
                    if x >= y:
                        weight = 0.25 if x == y else root
                        energy += _put(
                            values, symmetric, (ee + ee_t) * weight, (oo + oo_t) * weight
                        )
                        symmetric += pair
                    else:
                        energy += _put(values, skew, (ee - ee_t) * root, (oo - oo_t) * root)
                        skew += pair
            store(norms, panel * PANEL + lane, sqrt(energy))
