"""Matching on the device. No call waits for it."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaPrimitives
from gpucomp.backends.fractal import PANEL, Blocks, Windows
from gpucomp.backends.fractal.dihedral import Dihedral, panelled

_THREADS = 128
# Panels differ in their work, so they are cut into many more thread blocks than run at once.
_THREAD_BLOCKS = 1 << 15
_LEAST_DOMAINS = 256  # Fewer would not repay the reading of a panel.


def _defines(block: int, values: Array) -> dict[str, int]:
    return {"BLOCK": block, "DOUBLE": int(values.dtype == np.float64)}


def _cuts(domains: Blocks, ranges: Blocks) -> int:
    """How many thread blocks share the domains of one panel."""
    wanted = _THREAD_BLOCKS // max(1, len(ranges.values))
    return max(1, min(wanted, panelled(len(domains)) // _LEAST_DOMAINS))


class CudaMatching(CudaPrimitives, Dihedral):
    def _split(self, windows: Windows, values: Array, norms: Array) -> None:
        source = windows.image, np.int32(windows.image.shape[1]), windows.corners
        args = *source, np.int32(len(windows)), np.int32(windows.scale), values, norms
        defines = _defines(windows.block, values)
        self.backend.launch("fractal", "split", (len(values),), (PANEL,), *args, defines=defines)

    def _match(self, kernel: str, domains: Blocks, ranges: Blocks, *args: Array) -> None:
        caps, panels = self._padded(self._caps(domains), 0), len(ranges.values)
        columns = self.xp.zeros((domains.block**2, len(caps)), caps.dtype)
        columns[:, : len(domains)] = domains.values.T
        pairs = columns, caps, np.int32(len(caps)), ranges.values
        grid, defines = (panels, _cuts(domains, ranges)), _defines(ranges.block, caps)
        self.backend.launch("fractal", kernel, grid, (_THREADS,), *pairs, *args, defines=defines)

    def errors(self, domains: Blocks, ranges: Blocks) -> Array:
        norms = self._padded(ranges.norms, 0)
        errors = self.xp.empty((panelled(len(domains)), len(norms)), np.float32)
        self._match("errors", domains, ranges, norms, errors)
        return errors[: len(domains), : len(ranges)]

    def counts(self, domains: Blocks, ranges: Blocks, threshold: float) -> Array:
        xp, (needs, least) = self.xp, self._bars(ranges, threshold)
        # Strongest first, so that a panel can stop at the first domain that is too faint for it.
        order = xp.argsort(-domains.norms)
        strongest = Blocks(domains.values[order], domains.norms[order], domains.block)
        limits = xp.searchsorted(-self._caps(strongest), -least, side="right").astype(np.int32)
        found, unused = xp.zeros(panelled(len(domains)), np.int32), xp.empty(1, np.uint32)
        self._match("cover", strongest, ranges, needs, limits, found, unused, np.int32(False))
        counts = xp.empty(len(domains), np.int32)
        counts[order] = found[: len(domains)]
        return counts

    def coverage(self, domains: Blocks, ranges: Blocks, threshold: float) -> Array:
        xp, (needs, least) = self.xp, self._bars(ranges, threshold)
        limits, unused = xp.full(len(least), len(domains), np.int32), xp.empty(1, np.int32)
        words = xp.zeros((panelled(len(domains)), 2 * len(least)), np.uint32)
        self._match("cover", domains, ranges, needs, limits, unused, words, np.int32(True))
        return words[: len(domains)].view(np.uint64)

    def _best(self, domains: Blocks, ranges: Blocks, gain: Array, index: Array) -> None:
        xp, shape = self.xp, (_cuts(domains, ranges), len(gain))
        gains, indices = xp.empty(shape, gain.dtype), xp.empty(shape, np.int32)
        self._match("best", domains, ranges, np.int32(len(domains)), gains, indices)
        gain[:] = gains.max(axis=0)
        index[:] = xp.where(gains == gain, indices, len(domains)).min(axis=0)
