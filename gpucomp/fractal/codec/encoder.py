"""Choosing a tile's quadtree: each node takes the mode of least squared error + price × bits."""

from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.fractal import BLOCKS, Matching, Windows
from gpucomp.fractal.codec import pyramid
from gpucomp.fractal.codec.tree import (
    ABSENT,
    CONTRAST_STEP,
    MAPPED,
    SIDES,
    SMOOTH,
    SPLIT,
    Level,
    Quadtree,
    refined,
    root_means,
)

# The price of a bit, in squared steps.
_PRICE = 0.1
# Details round a little towards zero, which saves more bits than it adds error.
_ROUNDING = 0.45
# What each mode is charged, apart from its details or its domain's place. A map pays more than the
# coder spends, since it is judged on the original domain and will be applied to the decoded one.
_SMOOTH_BITS, _SPLIT_BITS, _MAPPED_BITS = 0.9, 3.5, 13.0


class _Nodes(NamedTuple):
    """The nodes of one side: their exact details, and the costs that no search changes."""

    side: int
    details: np.ndarray
    smooth: np.ndarray
    splitting: np.ndarray  # Without the children's own costs.


class Analysis(NamedTuple):
    """The part of a tile's encoding that needs no device."""

    step: float
    image: np.ndarray  # Padded to whole roots.
    root_means: np.ndarray
    nodes: list[_Nodes]  # From the smallest up.


def analyse(part: tuple[np.ndarray, float]) -> Analysis:
    """Price every node of a tile, given as its uint8 pixels and its quantiser's step."""
    pixels, step = part
    image = np.pad(pixels, [(0, -extent % SIDES[0]) for extent in pixels.shape], "edge")
    means = image = image.astype(np.float32)
    price, nodes = _PRICE * step**2, []
    for side in reversed(SIDES):
        means, details = pyramid.halve(means)
        prediction = pyramid.predicted(means)
        exact = (details - prediction) * (side / step)
        rounded = _quantised(exact)
        coding = (step * (exact - rounded)) ** 2 + price * 2 * np.log2(1 + np.abs(rounded))
        smooth = _smooth_errors(image, pyramid.double(means, prediction), side)
        costs = smooth + price * _SMOOTH_BITS, coding.sum(axis=0) + price * _SPLIT_BITS
        nodes.append(_Nodes(side, details, *costs))
    return Analysis(step, image, means, nodes)


def choose_tree(backend: Backend, tile: Analysis) -> Quadtree:
    """The tile's code. Its ranges take their domains from the tile itself."""
    step, image = tile.step, backend.upload(tile.image)
    cost, choices = np.zeros_like(tile.image), []
    for side, details, smooth, splitting in tile.nodes:
        split = pyramid.block_sums(cost, 2) + splitting
        cost, modes = np.minimum(smooth, split), np.where(split < smooth, SPLIT, SMOOTH)
        maps = np.zeros((*modes.shape, 4), np.int16)
        if side in BLOCKS:
            _try_maps(backend, image, side, _PRICE * step**2, cost, modes, maps)
        choices.append((side, modes, details, maps))

    # Details are quantised from the top down, against the means that the decoder will have.
    roots = np.rint(tile.root_means * (SIDES[0] / step)).astype(np.int64)
    means, present, levels = root_means(roots, step), np.ones(roots.shape, bool), []
    for side, chosen, details, maps in reversed(choices):
        modes = np.where(present, chosen, ABSENT).astype(np.int8)
        exact = (details - pyramid.predicted(means)) * (side / step)
        rounded = _quantised(exact).astype(np.int16) * (modes == SPLIT)
        levels.append(Level(modes, rounded, maps[modes == MAPPED].astype(np.int64)))
        means, present = refined(means, rounded, step, side), pyramid.upsampled(modes == SPLIT)
    return Quadtree(step, roots, levels)


def _quantised(steps: np.ndarray) -> np.ndarray:
    return np.trunc(steps + np.copysign(np.float32(_ROUNDING), steps))


def _smooth_errors(image: np.ndarray, means: np.ndarray, side: int) -> np.ndarray:
    """Each block's squared error if nothing finer than `means` were coded."""
    while means.shape != image.shape:
        means = pyramid.double(means, pyramid.predicted(means))
    return pyramid.block_sums((image - means) ** 2, side)


def _try_maps(
    backend: Backend,
    image: Array,
    side: int,
    price: float,
    cost: np.ndarray,
    modes: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Update `cost`, `modes` and `maps` wherever the best domain is the cheaper choice."""
    matching, xp = backend.use(Matching), backend.xp
    pool = Windows.reduced(xp, image, side, side)
    fee = price * (_MAPPED_BITS + np.log2(len(pool)))
    nodes = np.flatnonzero(cost > fee)  # Even a perfect match would not pay for the others.
    if not len(nodes):
        return
    ranges, domains = (
        Windows.grid(xp, image, side).take(backend.upload(nodes)),
        matching.domains(pool),
    )
    errors, best = matching.nearest(domains, matching.ranges(ranges))
    found = errors, best, domains.norms[best], *matching.align(pool.take(best), ranges)
    errors, best, norms, isometry, contrast = map(backend.download, found)

    steps = np.rint(contrast / CONTRAST_STEP)
    mapped = (side * errors) ** 2 + ((steps * CONTRAST_STEP - contrast) * norms) ** 2 + fee
    wins = (mapped < cost.flat[nodes]) & (steps != 0)
    cost.flat[nodes[wins]], modes.flat[nodes[wins]] = mapped[wins], MAPPED
    places = np.divmod(best, modes.shape[1] - 1)
    maps.reshape(-1, 4)[nodes] = np.column_stack([steps, isometry, *places])
