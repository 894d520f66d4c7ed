"""Pairs in Numba: one domain at a time, against a vector of ranges that stays in the L1 cache.

The letters s, t, u, v, M and y are those of `dihedral.py`.
"""

from typing import Any

import numpy as np

from gpucomp.backends.fractal import PANEL
from gpucomp.backends.jit import inline, kernel
from gpucomp.backends.simd import (
    LANES,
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

# Two registers a sum keep the multipliers busy, and the eight sums still fit.
_WIDTH = 2 * LANES


@inline
def _starts(domain: int, first: int, block: int) -> tuple[int, int]:
    """Where a domain's values start, and those of the `_WIDTH` ranges from `first` on."""
    return domain * block * block, first // PANEL * PANEL * block * block + first % PANEL


@inline
def _products(
    domains: np.ndarray, ranges: np.ndarray, starts: tuple[int, int], start: int, stop: int
) -> Any:
    """The products of two parts whose values alternate from `start` to `stop`."""
    first = second = splat(ranges.dtype.type(0), _WIDTH)
    for k in range(start, stop, 2):
        d, r = starts[0] + k, starts[1] + k * PANEL
        first = fma(broadcast(domains, d, _WIDTH), load(ranges, r, _WIDTH), first)
        second = fma(broadcast(domains, d + 1, _WIDTH), load(ranges, r + PANEL, _WIDTH), second)
    return first, second


@inline
def _unmixed(domains: np.ndarray, ranges: np.ndarray, starts: tuple[int, int], block: int) -> Any:
    """s + t, u + v, s − t and u − v: a third of the work."""
    skew = block * block // 4 + block // 2
    s, u = _products(domains, ranges, starts, 0, skew)
    t, v = _products(domains, ranges, starts, skew, block * block // 2)
    return s + t, u + v, s - t, u - v


@inline
def _peak(
    domains: np.ndarray, ranges: np.ndarray, starts: tuple[int, int], block: int, unmixed: Any
) -> Any:
    """The largest |⟨r, g·d⟩|."""
    m11 = m12 = m21 = m22 = splat(ranges.dtype.type(0), _WIDTH)
    for k in range(block * block // 2, block * block, 2):
        d, r = starts[0] + k, starts[1] + k * PANEL
        r1, r2 = load(ranges, r, _WIDTH), load(ranges, r + PANEL, _WIDTH)
        d1, d2 = broadcast(domains, d, _WIDTH), broadcast(domains, d + 1, _WIDTH)
        m11, m12, m21, m22 = fma(r1, d1, m11), fma(r1, d2, m12), fma(r2, d1, m21), fma(r2, d2, m22)
    a, b, c, e = unmixed
    kept = max(abs(a + b) + abs(m11 + m22), abs(a - b) + abs(m11 - m22))
    return max(kept, max(abs(c + e) + abs(m12 + m21), abs(c - e) + abs(m12 - m21)))


@inline
def _gain(peak: Any, cap: float) -> Any:
    length = min(peak, cap)
    return length * (2 * peak - length)


@inline
def _match(
    domains: np.ndarray, caps: np.ndarray, domain: int, ranges: np.ndarray, first: int, block: int
) -> Any:
    """The gain of one domain on the `_WIDTH` ranges from `first` on."""
    starts = _starts(domain, first, block)
    unmixed = _unmixed(domains, ranges, starts, block)
    return _gain(_peak(domains, ranges, starts, block, unmixed), caps[domain])


@kernel
def errors(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    norms: np.ndarray,
    out: np.ndarray,
) -> None:
    for first in range(0, len(norms), _WIDTH):
        norm = load(norms, first, _WIDTH)
        for domain in range(len(domains)):
            left = max(norm * norm - _match(domains, caps, domain, ranges, first, block), 0)
            store(out, domain * len(norms) + first, sqrt(left) * (1 / block))


@kernel
def cover(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    needs: np.ndarray,
    least: np.ndarray,
    mixed: tuple[np.ndarray, np.ndarray],
    counts: np.ndarray,
    words: np.ndarray,
) -> None:
    """Add to `counts`, and to `words` too unless it has no columns.

    `mixed` has the lengths of the domains' and the ranges' last two parts. By Cauchy and Schwarz
    their product bounds every |y|, which rules out most pairs before M is computed.
    """
    for first in range(0, len(needs), _WIDTH):
        panel, need = first // PANEL, load(needs, first, _WIDTH)
        for domain in range(len(domains)):
            if caps[domain] < least[panel]:
                continue
            starts = _starts(domain, first, block)
            a, b, c, e = unmixed = _unmixed(domains, ranges, starts, block)
            largest = max(abs(a) + abs(b), abs(c) + abs(e))
            bound = fma(load(mixed[1], first, _WIDTH), mixed[0][domain], largest) * 1.0001
            if not bits(_gain(bound, caps[domain]) >= need):
                continue
            within = _gain(_peak(domains, ranges, starts, block, unmixed), caps[domain]) >= need
            counts[domain] += total(within)
            if words.shape[1]:
                words[domain, panel] |= bits(within) << np.uint64(first % PANEL)


@kernel
def best(
    domains: np.ndarray,
    caps: np.ndarray,
    ranges: np.ndarray,
    block: int,
    gains: np.ndarray,
    indices: np.ndarray,
) -> None:
    for first in range(0, len(gains), _WIDTH):
        most, index = splat(gains.dtype.type(-1), _WIDTH), splat(np.int32(0), _WIDTH)
        for domain in range(len(domains)):
            gain = _match(domains, caps, domain, ranges, first, block)
            most, index = max(gain, most), where(gain > most, domain, index)
        store(gains, first, most)
        store(indices, first, index)
