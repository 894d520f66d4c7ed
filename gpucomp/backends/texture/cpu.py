"""The texture primitives on the CPU: arrays for the Numba kernels, and rows for the threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucomp.backends import simd
from gpucomp.backends.texture import (
    CELL,
    MOMENTS,
    WIDE,
    WIDEST_STEP,
    Network,
    Texture,
    cpu_cells,
    cpu_network,
    luma_weights,
)

_ROWS = 16


def _floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C", "W"])


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line."""
    copy = simd.empty(array.shape, np.float32)
    copy[...] = array
    return copy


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

    def _spread(self, planes: np.ndarray, share: np.ndarray, coarser: np.ndarray) -> np.ndarray:
        sums = simd.empty((*planes.shape[1:], WIDE), np.float32)
        self._run(planes, share, coarser, [np.zeros((1, 1), np.float32)] * 2, sums)
        return sums

    def _finish(
        self, planes: np.ndarray, share: np.ndarray, coarser: np.ndarray, network: Network
    ) -> np.ndarray:
        outputs = np.empty((len(network.last_bias), *planes.shape[1:]), np.float32)
        second = _aligned(np.vstack([network.second, network.second_bias]))
        last = _floats(np.vstack([network.last, network.last_bias]).T)
        self._run(planes, share, coarser, [second, last], outputs)
        return outputs

    def _run(
        self,
        planes: np.ndarray,
        share: np.ndarray,
        coarser: np.ndarray,
        layers: list[np.ndarray],
        result: np.ndarray,
    ) -> None:
        inputs = _floats(planes), _aligned(share), _floats(coarser), layers[0], layers[1]
        widest = max(WIDE, len(planes))

        def run(start: int, stop: int) -> None:
            one, other = _aligned(np.zeros((2, cpu_network.RUN * widest), np.float32))
            cpu_network.layers(*inputs, one, other, result, start, stop)

        self.backend.split(run, planes.shape[1], _ROWS)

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
