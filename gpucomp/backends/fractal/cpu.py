"""Matching in Numba: one domain at a time against a vector of ranges that stays in the L1 cache."""

from typing import Any

import numpy as np

from gpucomp.backends.fractal import PANEL, Blocks, Windows
from gpucomp.backends.fractal.dihedral import Dihedral
from gpucomp.backends.jit import inline, kernel
from gpucomp.backends.simd import (
    LANES,
    REGISTERS,
    bits,
    broadcast,
    fma,
    load,
    splat,
    sqrt,
    store,
    total,
    where,
)

# Four sums of this width take half of the registers.
_WIDTH = LANES * REGISTERS // 8
_DOMAIN_GRAIN = 256
_PANEL_GRAIN = 16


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


@kernel
def _split(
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


@inline
def _products(
    domains: np.ndarray, d: int, ranges: np.ndarray, r: int, start: int, stop: int
) -> Any:
    """The products of two parts whose values alternate from `start` to `stop`."""
    first = second = splat(ranges.dtype.type(0), _WIDTH)
    for k in range(start, stop, 2):
        at = r + k * PANEL
        first = fma(broadcast(domains, d + k, _WIDTH), load(ranges, at, _WIDTH), first)
        second = fma(
            broadcast(domains, d + k + 1, _WIDTH), load(ranges, at + PANEL, _WIDTH), second
        )
    return first, second


@inline
def _gain(
    domains: np.ndarray, caps: np.ndarray, domain: int, ranges: np.ndarray, first: int, block: int
) -> Any:
    """The gain of one domain on the `_WIDTH` ranges from `first` on."""
    size = block * block
    d, r = domain * size, first // PANEL * PANEL * size + first % PANEL
    m11 = m12 = m21 = m22 = splat(ranges.dtype.type(0), _WIDTH)
    for k in range(size // 2, size, 2):
        r1, r2 = load(ranges, r + k * PANEL, _WIDTH), load(ranges, r + (k + 1) * PANEL, _WIDTH)
        d1, d2 = broadcast(domains, d + k, _WIDTH), broadcast(domains, d + k + 1, _WIDTH)
        m11, m12, m21, m22 = fma(r1, d1, m11), fma(r1, d2, m12), fma(r2, d1, m21), fma(r2, d2, m22)
    skew = size // 4 + block // 2
    s, u = _products(domains, d, ranges, r, 0, skew)
    t, v = _products(domains, d, ranges, r, skew, size // 2)
    kept = max(abs(s + t + (u + v)) + abs(m11 + m22), abs(s + t - (u + v)) + abs(m11 - m22))
    turned = max(abs(s - t + (u - v)) + abs(m12 + m21), abs(s - t - (u - v)) + abs(m12 - m21))
    peak = max(kept, turned)
    length = min(peak, broadcast(caps, domain, _WIDTH))
    return length * (2 * peak - length)


@kernel
def _errors(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    norms: np.ndarray,
    errors: np.ndarray,
) -> None:
    for first in range(0, len(norms), _WIDTH):
        norm = load(norms, first, _WIDTH)
        for domain in range(len(domains)):
            left = max(norm * norm - _gain(domains, caps, domain, ranges, first, block), 0)
            store(errors, domain * len(norms) + first, sqrt(left) * (1 / block))


@kernel
def _cover(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    needs: np.ndarray,
    least: np.ndarray,
    counts: np.ndarray,
    words: np.ndarray,
) -> None:
    """Add to `counts`, and to `words` too unless it has no columns."""
    for first in range(0, len(needs), _WIDTH):
        panel = first // PANEL
        for domain in range(len(domains)):
            if caps[domain] >= least[panel]:
                gain = _gain(domains, caps, domain, ranges, first, block)
                within = gain >= load(needs, first, _WIDTH)
                counts[domain] += total(within)
                if words.shape[1]:
                    words[domain, panel] |= bits(within) << np.uint64(first % PANEL)


@kernel
def _best(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    gains: np.ndarray,
    indices: np.ndarray,
) -> None:
    for first in range(0, len(gains), _WIDTH):
        best, index = splat(gains.dtype.type(-1), _WIDTH), splat(np.int32(0), _WIDTH)
        for domain in range(len(domains)):
            gain = _gain(domains, caps, domain, ranges, first, block)
            best, index = max(gain, best), where(gain > best, domain, index)
        store(gains, first, best)
        store(indices, first, index)


class CpuMatching(Dihedral):
    def _split(self, windows: Windows, values: np.ndarray, norms: np.ndarray) -> None:
        def run(a: int, b: int) -> None:
            cells, part = np.empty(values.shape[1:], values.dtype), slice(a * PANEL, b * PANEL)
            shape = windows.block, windows.scale
            _split(windows.image, windows.corners[part], *shape, cells, values[a:b], norms[part])

        self.backend.split(run, len(values), 16 * _PANEL_GRAIN)

    def errors(self, domains: Blocks, ranges: Blocks) -> np.ndarray:
        caps, norms = self._caps(domains), self._padded(ranges.norms, 0)
        errors = np.empty((len(domains), len(norms)), np.float32)

        def run(a: int, b: int) -> None:
            _errors(domains.values[a:b], caps[a:b], ranges.values, ranges.block, norms, errors[a:b])

        self.backend.split(run, len(domains), _DOMAIN_GRAIN)
        return errors[:, : len(ranges)]

    def _cover(self, domains: Blocks, ranges: Blocks, threshold: float, words: Any) -> np.ndarray:
        caps, counts = self._caps(domains), np.zeros(len(domains), np.int32)
        shared = ranges.values, ranges.block, *self._bars(ranges, threshold)

        def run(a: int, b: int) -> None:
            _cover(domains.values[a:b], caps[a:b], *shared, counts[a:b], words[a:b])

        self.backend.split(run, len(domains), _DOMAIN_GRAIN)
        return counts

    def counts(self, domains: Blocks, ranges: Blocks, threshold: float) -> np.ndarray:
        return self._cover(domains, ranges, threshold, np.zeros((len(domains), 0), np.uint64))

    def coverage(self, domains: Blocks, ranges: Blocks, threshold: float) -> np.ndarray:
        words = np.zeros((len(domains), len(ranges.values)), np.uint64)
        self._cover(domains, ranges, threshold, words)
        return words

    def _best(self, domains: Blocks, ranges: Blocks, gain: np.ndarray, index: np.ndarray) -> None:
        caps = self._caps(domains)

        def run(a: int, b: int) -> None:
            part = slice(a * PANEL, b * PANEL)
            _best(domains.values, caps, ranges.values[a:b], ranges.block, gain[part], index[part])

        self.backend.split(run, len(ranges.values), _PANEL_GRAIN)
