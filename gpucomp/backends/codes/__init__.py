"""Hamming distances between the binary codes of local features.

A code is two uint64 halves. Mirroring its picture keeps the first half and inverts the second.
With bits as ±1, the distances of all pairs are one matrix product, and exact on any device.
"""

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.products import Products

#: A key is a distance shifted by this many bits, with an index below. Ties go to the lower index.
SHIFT = 16
INDEX = (1 << SHIFT) - 1

_ROWS_AT_ONCE = 1 << 14


class Codes(Primitives):
    """Arguments and results are on the host, as both are far smaller than the products."""

    cpu = "gpucomp.backends.codes.cpu:CpuCodes"

    def nearest(self, halves: np.ndarray, words: np.ndarray, k: int) -> np.ndarray:
        """The (len(halves), k) int32 keys of each uint64's nearest `words`, the nearest first."""
        keys = np.empty((len(halves), k), np.int32)
        for start in range(0, len(halves), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            ranked = self.xp.sort(self._keys(self._distances(halves[rows], words)), axis=1)
            keys[rows] = self.backend.download(ranked[:, :k])
        return keys

    def match(self, codes: np.ndarray, query: np.ndarray) -> np.ndarray:
        """For each of the (n, 2) `codes`, the key of the nearest code in `query`.

        The result is (2, n) int32: for the query as it is, and for its mirror image.
        """
        invariant, flipped = (self._distances(codes[:, half], query[:, half]) for half in (0, 1))
        both = [self._keys(invariant + part).min(axis=1) for part in (flipped, 64 - flipped)]
        return self.backend.download(self.xp.stack(both))

    def _distances(self, these: np.ndarray, those: np.ndarray) -> Array:
        products = self.backend.use(Products)
        left, right = (products.narrow(self._signs(halves)) for halves in (these, those))
        return (64 - products.multiply(left, right).astype(np.int32)) >> 1

    def _signs(self, halves: np.ndarray) -> Array:
        octets = self.backend.upload(np.ascontiguousarray(halves).view(np.uint8).reshape(-1, 8, 1))
        bits = (octets >> self.xp.arange(8, dtype=np.uint8)) & 1
        return bits.reshape(-1, 64).astype(np.float32) * 2 - 1

    def _keys(self, distances: Array) -> Array:
        return (distances << SHIFT) | self.xp.arange(distances.shape[1], dtype=np.int32)

    def probe(self) -> list[Array]:
        codes = np.random.default_rng(0).integers(0, 1 << 64, (50, 2), np.uint64)
        return [self.nearest(codes[:9, 0], codes[9:, 1], 3), self.match(codes[:9], codes[9:])]
