"""Matching on the CPU: the Numba kernels, spread over the threads."""

from typing import Any

import numpy as np

from gpucomp.backends import simd
from gpucomp.backends.fractal import PANEL, Blocks, Windows, cpu_pairs
from gpucomp.backends.fractal.cpu_split import split
from gpucomp.backends.fractal.dihedral import Dihedral

_DOMAIN_GRAIN = 256
_PANEL_GRAIN = 16


class CpuMatching(Dihedral):
    def _empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return simd.empty(shape, dtype)

    def _split(self, windows: Windows, values: np.ndarray, norms: np.ndarray) -> None:
        def run(a: int, b: int) -> None:
            cells, part = simd.empty(values.shape[1:], values.dtype), slice(a * PANEL, b * PANEL)
            shape = windows.block, windows.scale
            split(windows.image, windows.corners[part], *shape, cells, values[a:b], norms[part])

        self.backend.split(run, len(values), 16 * _PANEL_GRAIN)

    def errors(self, domains: Blocks, ranges: Blocks) -> np.ndarray:
        caps, norms = self._caps(domains), self._padded(ranges.norms, 0)
        errors = simd.empty((len(domains), len(norms)), np.float32)

        def run(a: int, b: int) -> None:
            pairs = domains.values[a:b], caps[a:b], ranges.values, ranges.block
            cpu_pairs.errors(*pairs, norms, errors[a:b])

        self.backend.split(run, len(domains), _DOMAIN_GRAIN)
        return errors[:, : len(ranges)]

    def _cover(self, domains: Blocks, ranges: Blocks, threshold: float, words: Any) -> np.ndarray:
        caps, counts = self._caps(domains), np.zeros(len(domains), np.int32)
        bars, half = self._bars(ranges, threshold), ranges.block**2 // 2
        of_domains, of_ranges = (
            np.sqrt(np.einsum("nk...,nk...->n...", part, part)).ravel()
            for part in (domains.values[:, half:], ranges.values[:, half:])
        )

        def run(a: int, b: int) -> None:
            pairs = domains.values[a:b], caps[a:b], ranges.values, ranges.block
            cpu_pairs.cover(*pairs, *bars, (of_domains[a:b], of_ranges), counts[a:b], words[a:b])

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
            pairs = domains.values, caps, ranges.values[a:b], ranges.block
            cpu_pairs.best(*pairs, gain[a * PANEL : b * PANEL], index[a * PANEL : b * PANEL])

        self.backend.split(run, len(ranges.values), _PANEL_GRAIN)
