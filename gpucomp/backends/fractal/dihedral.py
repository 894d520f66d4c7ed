"""What the Numba and CUDA forms share: eight products for the price of one and a half.

A block is split by its symmetry under the two flips and the transpose, which is the Fourier
transform of the dihedral group. The split is orthonormal. Its n values come in pairs:

    even·even and odd·odd, both symmetric under the transpose       h(h + 1)/2 pairs, h = side/2
    the same two, antisymmetric                                     h(h − 1)/2 pairs
    even·odd, and the transpose of odd·even                         h² pairs

An isometry only changes the signs of these six parts, and may swap the last two. So with s, u, t, v
the products of the first four parts, and M the 2 × 2 products of the last two, the eight ⟨r, g·d⟩
are x ± y for these four (x, y), and their largest magnitude is the largest |x| + |y|:

    s + t + (u + v), M₁₁ + M₂₂        s − t + (u − v), M₁₂ + M₂₁
    s + t − (u + v), M₁₁ − M₂₂        s − t − (u − v), M₁₂ − M₂₁

Ranges are stored as (panels, n, PANEL), so that a vector holds one value of many ranges.
"""

from typing import Any

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.fractal import MAX_CONTRAST, PANEL, Blocks, Matching, Windows


def panelled(count: int) -> int:
    """`count`, rounded up to whole panels."""
    return -(-count // PANEL) * PANEL


class Dihedral(Matching):
    def _empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def _split(self, windows: Windows, values: Array, norms: Array) -> None:
        """Fill whole panels, repeating the last window to the end of its own."""
        raise NotImplementedError

    def _best(self, domains: Blocks, ranges: Blocks, gain: Array, index: Array) -> None:
        """Fill whole panels with each range's largest gain, and the first domain to give it."""
        raise NotImplementedError

    def ranges(self, windows: Windows, dtype: Any = np.float32) -> Blocks:
        norms = self.xp.empty(panelled(len(windows)), dtype)
        values = self._empty((len(norms) // PANEL, windows.block**2, PANEL), dtype)
        self._split(windows.on(self.backend), values, norms)
        return Blocks(values, norms[: len(windows)], windows.block)

    def _rows(self, ranges: Blocks) -> Array:
        rows = self.xp.ascontiguousarray(ranges.values.transpose(0, 2, 1))
        return rows.reshape(-1, ranges.block**2)[: len(ranges)]

    def _padded(self, values: Array, filler: float) -> Array:
        padded = self.xp.full(panelled(len(values)), filler, values.dtype)
        padded[: len(values)] = values
        return padded

    def _caps(self, domains: Blocks) -> Array:
        """The length of each domain at the largest contrast."""
        return MAX_CONTRAST * domains.norms

    def _bars(self, ranges: Blocks, threshold: float) -> tuple[Array, Array]:
        """The gain that each range needs, and the least cap that can give any in each panel.

        By the triangle inequality, √n · Er ≥ |r| − cap. The margin leaves close calls to the gain.
        """
        reach = ranges.norms * 0.9999 - self._slack(ranges, threshold)
        least = self._padded(reach, np.inf).reshape(-1, PANEL).min(axis=1)
        return self._padded(self._needs(ranges, threshold), np.inf), least

    def nearest(self, domains: Blocks, ranges: Blocks) -> tuple[Array, Array]:
        size = len(ranges.values) * PANEL
        gain, index = self.xp.empty(size, ranges.norms.dtype), self.xp.empty(size, np.int32)
        self._best(domains, ranges, gain, index)
        return self._error(ranges, gain[: len(ranges)]), index[: len(ranges)]
