"""Section 4.1: each range of a tile against each class's domains, and the richness of domains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.fractal import Matching, Windows

#: The side of ranges and of reduced domains.
RANGE = 8
#: Richness is counted over this many ranges on each side.
NEIGHBOURS = 2

_WORD = 30


class DomainMatches(NamedTuple):
    """For each range: each class's least error, the domain that gives it, and the contrast."""

    errors: Array
    nearest: Array
    contrasts: Array


class DomainMatcher:
    """The classes' domains, each class's as (count, 8, 8), ready on one backend."""

    def __init__(self, backend: Backend, domains: Sequence[np.ndarray]) -> None:
        self.xp, self.matching = backend.xp, backend.use(Matching)
        self.counts = [len(blocks) for blocks in domains]
        stacks = (Windows.stack(np, blocks).on(backend) for blocks in domains)
        self.domains = [self.matching.domains(windows) for windows in stacks]

    def __call__(self, luma: Array) -> DomainMatches:
        shape = luma.shape[0] // RANGE, luma.shape[1] // RANGE
        ranges = self.matching.ranges(Windows.grid(self.xp, luma, RANGE))
        found = zip(
            *(self.matching.nearest(blocks, ranges) for blocks in self.domains), strict=True
        )
        errors, nearest = (self.xp.stack(parts).reshape(-1, *shape) for parts in found)
        return DomainMatches(errors, nearest, ranges.contrasts.reshape(shape))


def richness(xp: Array, distances: Array, nearest: Array, weights: Array, most: int) -> Array:
    """How many different domains of each class are used to reconstruct each range's neighbourhood.

    A range is reconstructed by the `nearest` domain of the class at the least distance, if it has
    any weight. No class has over `most` domains.
    """
    used = (distances == distances.min(axis=0)) & (weights > 0)
    counts = xp.zeros(used.shape, np.float32)
    for first in range(0, most, _WORD):
        inside = used & (nearest >= first) & (nearest < first + _WORD)
        bits = inside.astype(np.int32) << ((nearest - first) & 31)
        counts += _ones(_spread(xp, bits))
    return counts


def _spread(xp: Array, bits: Array) -> Array:
    down = bits.copy()
    for step in range(1, NEIGHBOURS + 1):
        down[:, step:] |= bits[:, :-step]
        down[:, :-step] |= bits[:, step:]
    around = down.copy()
    for step in range(1, NEIGHBOURS + 1):
        around[..., step:] |= down[..., :-step]
        around[..., :-step] |= down[..., step:]
    return around


def _ones(bits: Array) -> Array:
    bits = bits - (bits >> 1 & 0x55555555)
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24).astype(np.float32)
