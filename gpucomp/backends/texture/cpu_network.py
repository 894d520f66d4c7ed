"""Numba kernels for the network and the labels. Each does the rows `start` to `stop`."""

import numpy as np

from gpucomp.backends.jit import helper, strict
from gpucomp.backends.simd import LANES, broadcast, convert, fma, load, splat, store, total, where
from gpucomp.backends.texture import CELL, NARROW, WIDE

#: Cells that go through all the layers together, staying in the L1 cache.
RUN = 32

_UNITS = 2 * LANES  # By four cells, these make eight independent sums.


@helper
def _dense(
    source: np.ndarray,
    steps: tuple[int, int],
    inputs: int,
    weights: np.ndarray,
    target: np.ndarray,
    floor: np.float32,
) -> None:
    """One layer for `RUN` cells, whose input k is at `source[cell * steps[0] + k * steps[1]]`.

    The sums start from the row of `weights` after the inputs' if there is one, else from `target`.
    """
    units, (across, along) = weights.shape[1], steps
    for cell in range(0, RUN, 4):
        for unit in range(0, units, _UNITS):
            to = cell * units + unit
            if len(weights) > inputs:
                a = b = c = d = load(weights, inputs * units + unit, _UNITS)
            else:
                a, b = load(target, to, _UNITS), load(target, to + units, _UNITS)
                c, d = load(target, to + 2 * units, _UNITS), load(target, to + 3 * units, _UNITS)
            for k in range(inputs):
                w, at = load(weights, k * units + unit, _UNITS), cell * across + k * along
                a = fma(broadcast(source, at, _UNITS), w, a)
                b = fma(broadcast(source, at + across, _UNITS), w, b)
                c = fma(broadcast(source, at + 2 * across, _UNITS), w, c)
                d = fma(broadcast(source, at + 3 * across, _UNITS), w, d)
            store(target, to, max(a, floor))
            store(target, to + units, max(b, floor))
            store(target, to + 2 * units, max(c, floor))
            store(target, to + 3 * units, max(d, floor))


@helper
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
    second: np.ndarray,
    last: np.ndarray,
    one: np.ndarray,
    other: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The first layer's sums or, given `second` and `last` with their biases, the outputs."""
    count, _, width = planes.shape
    rows, columns, _ = coarser.shape
    finishes, zero, none = len(second) > 1, np.float32(0), np.float32(-np.inf)
    for y in range(start, stop):
        near = min(y >> 1, rows - 1) * columns
        far = min(max((y >> 1) + 2 * (y & 1) - 1, 0), rows - 1) * columns
        for left in range(0, width, RUN):
            run = min(RUN, width - left)
            for at in range(RUN // 2 + 2):
                x = min(max((left >> 1) + at - 1, 0), columns - 1)
                upper = load(coarser, (near + x) * WIDE, WIDE) * 0.75
                store(one, at * WIDE, fma(load(coarser, (far + x) * WIDE, WIDE), 0.25, upper))
            for cell in range(RUN):
                own = load(one, ((cell >> 1) + 1) * WIDE, WIDE) * 0.75
                beside = load(one, ((cell >> 1) + 2 * (cell & 1)) * WIDE, WIDE)
                store(other, cell * WIDE, fma(beside, 0.25, own))
            for k in range(count):
                at = (k * planes.shape[1] + y) * width + left
                if run == RUN:
                    store(one, k * RUN, load(planes, at, RUN))
                for cell in range(run % RUN):
                    store(one, k * RUN + cell, load(planes, at + cell, 1))
            unit = int(
                np.intp(1)
            )  # Not a literal, which would compile `_dense` once for each call.
            _dense(one, (unit, unit * RUN), count, share, other, zero if finishes else none)
            if not finishes:
                for cell in range(run):
                    store(result, (y * width + left + cell) * WIDE, load(other, cell * WIDE, WIDE))
                continue
            _dense(other, (unit * WIDE, unit), unit * WIDE, second, one, zero)
            for k in range(len(result)):
                _output(one, last, k, result, (k * result.shape[1] + y) * width + left, run)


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
