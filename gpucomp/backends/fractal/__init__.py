"""Matching domains to ranges: Er(D, R) of the paper's equation 3, and its reductions.

With both blocks centred and the domain scaled to unit length, let p be the largest |⟨r, g·d⟩| over
the eight isometries g. The best contrast gives the mapped domain the length t = min(p, 0.99·|d|):

    n · Er² = |r|² − gain        gain = t · (2p − t)

The plain form here takes eight matrix products. `dihedral.py` has the tuned forms' cheaper way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.fractal.windows import Windows

__all__ = ["BLOCKS", "MAX_CONTRAST", "PANEL", "Blocks", "Matching", "Windows", "isometries"]

BLOCKS = (4, 8, 16)
MAX_CONTRAST = 0.99
#: Ranges go in panels of this many, which is also the number of coverage bits in a word.
PANEL = 64

_PLAIN_PAIRS = 1 << 24


def isometries(block: int) -> np.ndarray:
    """Isometry g of a flattened block is `block[isometries(side)[g]]`.

    Bit 2 of g transposes. Then bit 1 flips top to bottom, and bit 0 left to right.
    """
    cells = np.arange(block * block).reshape(block, block)
    turned = [(cells.T if g & 4 else cells)[:: 1 - (g & 2), :: 1 - 2 * (g & 1)] for g in range(8)]
    return np.stack(turned).reshape(8, -1)


@dataclass(frozen=True)
class Blocks:
    """Centred blocks, ready for matching.

    Attributes:
        values: In a layout that only the form of `Matching` that made them knows.
        norms: Each block's length once centred.
    """

    values: Array
    norms: Array
    block: int

    def __len__(self) -> int:
        return len(self.norms)

    @property
    def contrasts(self) -> Array:
        """Each block's standard deviation."""
        return self.norms / self.block


class Matching(Primitives):
    """Prepare `domains` and `ranges` in one precision, then reduce their matrix of errors.

    In float32, Er² is good to about a millionth of the range's variance. That is a tenth of a grey
    level in the Er of an exact match of a black and white block, and a thousandth at an Er of 5.
    """

    cpu = "gpucomp.backends.fractal.cpu:CpuMatching"
    cuda = "gpucomp.backends.fractal.cuda:CudaMatching"

    def pixels(self, windows: Windows) -> Array:
        """The windows' values, as float32 of (count, block, block)."""
        width, scale = windows.image.shape[1], windows.scale
        steps = self.xp.arange(windows.block, dtype=np.int64) * scale
        at = windows.corners[:, None, None] + (steps[:, None] * width + steps)
        flat = windows.image.ravel()
        return sum(flat[y * width + x :][at] for y, x in np.ndindex(scale, scale)) / scale**2

    def _centred(self, windows: Windows, dtype: Any) -> Array:
        values = self.pixels(windows).reshape(-1, windows.block**2).astype(dtype)
        values = values - values[:, :1]  # So that a flat block is exactly zero.
        return values - values.mean(axis=1, keepdims=True)

    def ranges(self, windows: Windows, dtype: Any = np.float32) -> Blocks:
        values = self._centred(windows, dtype)
        return Blocks(values, self.xp.sqrt((values * values).sum(axis=1)), windows.block)

    def domains(self, windows: Windows, dtype: Any = np.float32) -> Blocks:
        blocks = self.ranges(windows, dtype)
        lengths = self.xp.where(blocks.norms > 0, blocks.norms, 1)
        return Blocks(self._rows(blocks) / lengths[:, None], blocks.norms, blocks.block)

    def _rows(self, ranges: Blocks) -> Array:
        """The ranges' values, a row to each."""
        return ranges.values

    def _gains(self, domains: Blocks, ranges: Blocks) -> Iterator[tuple[slice, Array]]:
        xp, turns = self.xp, self.backend.upload(isometries(domains.block))
        size = max(1, _PLAIN_PAIRS // max(1, len(ranges)))
        for start in range(0, len(domains), size):
            rows = slice(start, start + size)
            peak = xp.abs(domains.values[rows] @ ranges.values.T)
            for turn in turns[1:]:
                xp.maximum(peak, xp.abs(domains.values[rows][:, turn] @ ranges.values.T), out=peak)
            length = xp.minimum(peak, MAX_CONTRAST * domains.norms[rows, None])
            yield rows, length * (2 * peak - length)

    def _error(self, ranges: Blocks, gain: Array) -> Array:
        left = self.xp.maximum(ranges.norms**2 - gain, 0)
        return (self.xp.sqrt(left) / ranges.block).astype(np.float32)

    def _needs(self, ranges: Blocks, threshold: float) -> Array:
        """The gain that brings each range's error down to `threshold`, less a rounding error."""
        norms = ranges.norms * float(1 - 2 * np.finfo(ranges.norms.dtype).eps)
        allowed = self.xp.minimum(norms, self._slack(ranges, threshold))
        return (norms - allowed) * (norms + allowed)

    def _slack(self, ranges: Blocks, threshold: float) -> float:
        """The length of the largest residual within `threshold`, kept finite in float32."""
        return min(float(threshold) * ranges.block, 1e30)

    def errors(self, domains: Blocks, ranges: Blocks) -> Array:
        """Er for every pair, as float32 of (domains, ranges)."""
        errors = self.xp.empty((len(domains), len(ranges)), np.float32)
        for rows, gain in self._gains(domains, ranges):
            errors[rows] = self._error(ranges, gain)
        return errors

    def counts(self, domains: Blocks, ranges: Blocks, threshold: float) -> Array:
        """For each domain, how many ranges have Er ≤ `threshold`, as int32: equation 4.

        It is quickest with the ranges in order of contrast, since a panel is passed over by the
        domains that are too faint for all of it.
        """
        counts = self.xp.empty(len(domains), np.int32)
        for rows, gain in self._gains(domains, ranges):
            counts[rows] = (gain >= self._needs(ranges, threshold)).sum(axis=1)
        return counts

    def coverage(self, domains: Blocks, ranges: Blocks, threshold: float) -> Array:
        """Er ≤ `threshold`, as uint64 of (domains, panels) with a bit a range from the lowest."""
        xp, panels = self.xp, -(-len(ranges) // PANEL)
        packed = xp.empty((len(domains), panels * 8), np.uint8)
        for rows, gain in self._gains(domains, ranges):
            within = xp.zeros((len(gain), panels * PANEL), np.uint8)
            within[:, : len(ranges)] = gain >= self._needs(ranges, threshold)
            packed[rows] = xp.packbits(within, bitorder="little").reshape(len(gain), -1)
        return packed.view(np.uint64)

    def nearest(self, domains: Blocks, ranges: Blocks) -> tuple[Array, Array]:
        """For each range, its least Er (float32) and the first domain that gives it (int32)."""
        xp = self.xp
        best, index = xp.full(len(ranges), -1, ranges.norms.dtype), xp.zeros(len(ranges), np.int32)
        for rows, gain in self._gains(domains, ranges):
            most = gain.max(axis=0)
            index = xp.where(most > best, gain.argmax(axis=0).astype(np.int32) + rows.start, index)
            best = xp.maximum(best, most)
        return self._error(ranges, best), index

    def align(self, domains: Windows, ranges: Windows) -> tuple[Array, Array]:
        """The isometry and the contrast that best map each domain to the range of its own index."""
        xp = self.xp
        sources, targets = self._centred(domains, np.float32), self._centred(ranges, np.float32)
        turned = sources[:, self.backend.upload(isometries(domains.block))]
        products = xp.einsum("ngk,nk->ng", turned, targets)
        isometry = xp.abs(products).argmax(axis=1)
        energy = xp.maximum((sources * sources).sum(axis=1), 1e-30)
        contrast = products[xp.arange(len(ranges)), isometry] / energy
        return isometry, xp.clip(contrast, -MAX_CONTRAST, MAX_CONTRAST)

    def probe(self) -> list[Array]:
        noise = np.random.default_rng(0).integers(256, size=(48, 96))
        image = self.backend.upload((noise * np.linspace(0.1, 1, 96)).astype(np.float32))
        windows = Windows.reduced(self.xp, image, 8, 14), Windows.grid(self.xp, image, 8)
        pair = self.domains(windows[0]), self.ranges(windows[1])
        reduced = [self.counts(*pair, 30), self.coverage(*pair, 30).view(np.uint8)]
        return [self.errors(*pair), *self.nearest(*pair), *reduced]
