"""The texture primitives on the CPU: arrays for the Numba kernels, and rows for the threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucomp.backends import simd
from gpucomp.backends.texture import (
    CELL,
    MOMENTS,
    WHOLE,
    WIDE,
    WIDEST_STEP,
    Network,
    Texture,
    Window,
    cpu_cells,
    cpu_network,
    luma_weights,
)
from gpucomp.backends.texture.cpu_network import RUN

_ROWS, _STRIP = 16, 64
_NO_LAYER = np.zeros((1, 1), np.float32)


def _floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C", "W"])


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line."""
    copy = simd.empty(array.shape, np.float32)
    copy[...] = array
    return copy


def _coarser(
    top: int, bottom: int, left: int, right: int, shape: tuple[int, ...]
) -> tuple[int, int, int, int]:
    """What a part of one level reads of the next, which has `shape`, from an even column."""
    rows = max(top - 1, 0) // 2, min(bottom // 2 + 1, shape[1])
    return *rows, max(left - 1, 0) // 4 * 2, min(right // 2 + 1, shape[2])


class CpuTexture(Texture):
    def _by_rows(self, kernel: Any, rows: int, *args: object) -> None:
        self.backend.split(lambda start, stop: kernel(*args, start, stop), rows, _ROWS)

    def cells(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bands, height, width = pixels.shape
        luma = np.empty((height, width), np.float32)
        means = np.empty((bands, height // CELL, width // CELL), np.float32)
        weights = np.zeros(bands, np.float32)
        weights[:3] = luma_weights(bands)
        pixels = np.require(pixels, np.uint8, ["C", "W"])
        self._by_rows(cpu_cells.cells, height // CELL, pixels, weights, luma, means)
        return luma, means

    def moments(self, luma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width = luma.shape
        planes = np.empty((MOMENTS, height // CELL, width // CELL), np.float32)
        half = np.empty((height // 2, width // 2), np.float32)
        stride = width // CELL + simd.LANES + 2

        def run(start: int, stop: int) -> None:
            phases = np.zeros((CELL + 2, CELL, stride), np.float32)
            row = np.empty((MOMENTS, stride), np.float32)
            cpu_cells.moments(_floats(luma), phases, row, planes, half, start, stop)

        self.backend.split(run, height // CELL, _ROWS)
        return planes, half

    def shrink(self, planes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, width = ((size + 1) // 2 for size in weights.shape)
        both = np.empty((len(planes) + 1, height, width), np.float32)
        planes, weights = _floats(planes), _floats(weights)

        def run(start: int, stop: int) -> None:
            line = np.empty(2 * width + 2, np.float32)
            cpu_cells.shrink(planes, weights, line, both, start, stop)

        self.backend.split(run, height, _ROWS)
        return both[:-1], both[-1]

    def outputs(
        self, levels: Sequence[np.ndarray], network: Network, window: Window = WHOLE
    ) -> np.ndarray:
        """A strip at a time, so that the coarser levels' sums never leave the cache."""
        levels = [_floats(planes) for planes in levels]
        shares = [_aligned(share) for share in network.by_level(levels)]
        second = _aligned(np.vstack([network.second, network.second_bias]))
        last = _floats(np.vstack([network.last, network.last_bias]).T)
        top, bottom, _ = window[0].indices(levels[0].shape[1])
        left, right, _ = window[1].indices(levels[0].shape[2])
        outputs = np.empty((len(last), bottom - top, right - (left & ~1)), np.float32)

        def run(start: int, stop: int) -> None:
            row_size = max(len(planes) * (planes.shape[2] + 4) for planes in levels)
            scratch = tuple(_aligned(np.zeros(n)) for n in (row_size, RUN * WIDE, RUN * WIDE))
            for row in range(top + start, top + stop, _STRIP):
                parts = [(row, min(row + _STRIP, top + stop), left & ~1, right)]
                for planes in levels[1:]:
                    parts.append(_coarser(*parts[-1], planes.shape))
                coarser = _floats(network.first_bias).reshape(1, 1, WIDE), (0, 0)
                for level in range(len(levels) - 1, 0, -1):
                    y0, y1, x0, x1 = parts[level]
                    sums = simd.empty((y1 - y0, x1 - x0, WIDE), np.float32), (y0, x0)
                    first = levels[level], shares[level], *coarser
                    cpu_network.layers(*first, _NO_LAYER, _NO_LAYER, scratch, *sums, y0, y1)
                    coarser = sums
                first, corner = (levels[0], shares[0], *coarser), (top, left & ~1)
                cpu_network.layers(*first, second, last, scratch, outputs, corner, *parts[0][:2])

        self.backend.split(run, bottom - top, _STRIP)
        return outputs[..., left & 1 :]

    def smooth(
        self, planes: np.ndarray, guide: np.ndarray, weights: np.ndarray, steps: Sequence[int]
    ) -> np.ndarray:
        (height, width), margin = weights.shape, WIDEST_STEP
        padding = (0, 0), (margin, margin), (margin, margin + simd.LANES)
        source, guide, weights = (
            np.pad(_floats(a), padding) for a in (planes, guide, weights[None])
        )
        target = np.zeros_like(source)
        for step in steps:
            self._by_rows(cpu_cells.smooth, height, source, guide, weights, step, target)
            source, target = target, source
        return source[:, margin : margin + height, margin : margin + width]

    def may_reach(self, planes: np.ndarray, level: float) -> bool:
        return bool(planes.max() >= level)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        count, height, width = scores.shape
        padded = width + simd.LANES
        quads = np.empty((2, height * CELL, padded), "<u4")
        scores = _floats(scores)

        def run(start: int, stop: int) -> None:
            lines = np.zeros((count, padded + 2), np.float32)
            cpu_network.decide(scores, lines, quads, start, stop)

        self.backend.split(run, height * CELL, CELL * _ROWS)
        return quads.view(np.uint8)[..., : width * CELL]
