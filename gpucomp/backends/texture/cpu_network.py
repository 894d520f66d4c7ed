"""Numba kernels for the network and the labels. Each does the rows `start` to `stop`."""

from typing import Any

import numpy as np

from gpucomp.backends import simd
from gpucomp.backends.jit import inline, strict
from gpucomp.backends.simd import LANES, broadcast, convert, fma, load, splat, store, total, where
from gpucomp.backends.texture import CELL, NARROW, WIDE

#: Cells that go through all the layers together, staying in the L1 cache.
RUN = 32

_UNITS = 2 * LANES  # By four cells, these make eight independent sums.


@inline
def _gather(planes: np.ndarray, y: int, left: int, width: int, inputs: np.ndarray) -> None:
    """Part of a row as (groups, planes, 4), so that a layer reads its inputs as one stream."""
    count, whole = len(planes), width & ~3
    for k in range(count):
        at = (k * planes.shape[1] + y) * planes.shape[2] + left
        for x in range(0, whole, 4):
            store(inputs, x * count + 4 * k, load(planes, at + x, 4))
        for x in range(whole, width):
            store(inputs, whole * count + 4 * k + (x & 3), load(planes, at + x, 1))


@inline
def _added(sums: Any, weights: Any, inputs: np.ndarray, at: int, step: int) -> Any:
    """Four cells' sums, each with its own input times `weights` added."""
    return (
        fma(broadcast(inputs, at, _UNITS), weights, sums[0]),
        fma(broadcast(inputs, at + step, _UNITS), weights, sums[1]),
        fma(broadcast(inputs, at + 2 * step, _UNITS), weights, sums[2]),
        fma(broadcast(inputs, at + 3 * step, _UNITS), weights, sums[3]),
    )


@inline
def _keep(target: np.ndarray, at: int, step: int, sums: Any, floor: Any) -> None:
    store(target, at, max(sums[0], floor))
    store(target, at + step, max(sums[1], floor))
    store(target, at + 2 * step, max(sums[2], floor))
    store(target, at + 3 * step, max(sums[3], floor))


@inline
def _between(line: np.ndarray, at: int) -> Any:
    """Four cells' sums, interpolated from the four coarser cells that start at `at`."""
    left, right = load(line, at + WIDE, _UNITS), load(line, at + 2 * WIDE, _UNITS)
    return (
        fma(load(line, at, _UNITS), 0.25, left * 0.75),
        fma(right, 0.25, left * 0.75),
        fma(left, 0.25, right * 0.75),
        fma(load(line, at + 3 * WIDE, _UNITS), 0.25, right * 0.75),
    )


@inline
def _second(wide: np.ndarray, cell: int, second: np.ndarray, narrow: np.ndarray) -> None:
    """The second layer for four cells. Nearly half its inputs are zero in all, and are skipped."""
    firing = np.uint64(0)
    for unit in range(0, WIDE, LANES):
        most = load(wide, cell * WIDE + unit, LANES)
        for other in range(cell + 1, cell + 4):
            most = max(most, load(wide, other * WIDE + unit, LANES))
        firing |= simd.bits(most > 0.0) << np.uint64(unit)
    for unit in range(0, NARROW, _UNITS):
        bias, left = load(second, WIDE * NARROW + unit, _UNITS), firing
        sums = bias, bias, bias, bias
        while left:
            k = simd.popcount(~left & (left - np.uint64(1)))  # The lowest bit that is set.
            sums = _added(
                sums, load(second, k * NARROW + unit, _UNITS), wide, cell * WIDE + k, WIDE
            )
            left &= left - np.uint64(1)
        _keep(narrow, cell * NARROW + unit, NARROW, sums, np.float32(0))


@inline
def _output(
    narrow: np.ndarray, last: np.ndarray, k: int, result: np.ndarray, at: int, run: int
) -> None:
    """Outputs are too few to fill a vector, so each is a dot product with its row of `last`."""
    weights = load(last, k * (NARROW + 1), NARROW)
    for cell in range(run):
        product = total(load(narrow, cell * NARROW, NARROW) * weights)
        store(result, at + cell, splat(product, 1) + load(last, k * (NARROW + 1) + NARROW, 1))


@strict
def layers(
    planes: np.ndarray,
    share: np.ndarray,
    coarser: np.ndarray,
    coarser_corner: tuple[int, int],
    second: np.ndarray,
    last: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    result: np.ndarray,
    corner: tuple[int, int],
    start: int,
    stop: int,
) -> None:
    """The first layer's sums or, given `second` and `last` with their biases, the outputs.

    `coarser` and `result` each hold a part of their level, whose corner has an even column.
    """
    (inputs, one, wide), (rows, columns, _), count = scratch, coarser.shape, len(planes)
    finishes = len(second) > 1
    width, floor = result.shape[1 + finishes], np.float32(0 if finishes else -np.inf)
    for y in range(start, stop):
        _gather(planes, y, corner[1], width, inputs)
        row = (y >> 1) - coarser_corner[0]
        near, far = min(row, rows - 1), min(max(row + 2 * (y & 1) - 1, 0), rows - 1)
        for left in range(0, width, RUN):
            run, first = min(RUN, width - left), (corner[1] + left) // 2 - coarser_corner[1] - 1
            for at in range(RUN // 2 + 2):
                x = min(max(first + at, 0), columns - 1)
                upper = load(coarser, (near * columns + x) * WIDE, WIDE) * 0.75
                lower = load(coarser, (far * columns + x) * WIDE, WIDE)
                store(one, at * WIDE, fma(lower, 0.25, upper))
            for cell in range(0, run, 4):
                for unit in range(0, WIDE, _UNITS):
                    sums = _between(one, cell // 2 * WIDE + unit)
                    for k in range(count):
                        weights = load(share, k * WIDE + unit, _UNITS)
                        sums = _added(sums, weights, inputs, (left + cell) * count + 4 * k, 1)
                    _keep(wide, cell * WIDE + unit, WIDE, sums, floor)
            place = (y - corner[0]) * width + left
            if not finishes:
                for cell in range(run):
                    store(result, (place + cell) * WIDE, load(wide, cell * WIDE, WIDE))
                continue
            for cell in range(0, run, 4):
                _second(wide, cell, second, one)
            for k in range(len(result)):
                _output(one, last, k, result, k * result.shape[1] * width + place, run)


@strict
def decide(scores: np.ndarray, lines: np.ndarray, quads: np.ndarray, start: int, stop: int) -> None:
    """A word of `quads` is the four pixels of one row of a cell."""
    count, height, width = scores.shape
    for y in range(start, stop):
        above = (y - 2) >> 2
        part = np.float32((((y - 2) & 3) + 0.5) / CELL)
        for k in range(count):
            upper, lower = scores[k, max(above, 0)], scores[k, min(above + 1, height - 1)]
            line = lines[k]
            for x in range(width):
                line[x + 1] = upper[x] + part * (lower[x] - upper[x])
            line[0], line[width + 1] = line[1], line[width]
        for cell in range(0, width, LANES):
            labels = percents = splat(np.uint32(0), LANES)
            for x in range(CELL):
                best, label = splat(np.float32(-1), LANES), splat(np.uint32(0), LANES)
                for k in range(count):
                    at = k * lines.shape[1] + cell + (x >> 1)
                    before = load(lines, at, LANES)
                    score = before + (load(lines, at + 1, LANES) - before) * (
                        ((x ^ 2) + 0.5) / CELL
                    )
                    label, best = where(score > best, k + 1, label), max(score, best)
                labels |= label << 8 * x
                percents |= convert(best * 100.0 + 0.5, np.uint32) << 8 * x
            store(quads, y * quads.shape[2] + cell, labels)
            store(quads, (quads.shape[1] + y) * quads.shape[2] + cell, percents)
