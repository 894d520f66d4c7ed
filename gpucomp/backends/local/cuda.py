"""The primitives of local features on the device."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any, ClassVar

import numpy as np

from gpucomp.backends.base import Array, is_device_array
from gpucomp.backends.cuda import CudaBackend
from gpucomp.backends.local import Detection, Fitting, Voting, layout
from gpucomp.backends.local.detection import (
    CELLS,
    DIRECTIONS,
    GAINS,
    HEIGHT,
    LEVELS,
    OCTAVE,
    START,
    TAPS,
    WIDTH,
)
from gpucomp.backends.local.layout import Kernels
from gpucomp.backends.local.voting import Postings

#: The kernels that give each row a block, and its threads. The others give each row a thread.
_BLOCKS = {
    "sample": 64,
    "count_gradients": CELLS * DIRECTIONS,
    "match_codes": 128,
    "match_guided": 128,
}
_THREADS, _PIXEL_THREADS, _PIXELS_A_THREAD = 32, 256, 16
_MAX_BLOCKS = 2048  # Enough to fill any card. Such a block goes on to further rows.


@cache
def defines(source: str) -> dict[str, float]:
    """The numbers that a family's module and `layout` name, which its CUDA source needs."""
    names = vars(layout) | vars(importlib.import_module(f"{__package__}.{source}"))
    numbers = {name: value for name, value in names.items() if isinstance(value, int | float)}
    return {name: value for name, value in numbers.items() if not name.startswith("_")}


class CudaKernels(Kernels):
    #: The device's memory that a unit of `at_once` takes.
    bytes_each: ClassVar[int]

    def __init__(self, backend: CudaBackend) -> None:
        self.backend, self.xp = backend, backend.xp

    def at_once(self) -> int:
        return max(1, min(self.most_at_once, self.backend.free_memory() // 4 // self.bytes_each))

    def run(self, kernel: str, rows: Array, *arguments: Array) -> None:
        """The CUDA form takes the number of `rows` before them."""
        blocks = min(len(rows), _MAX_BLOCKS) if kernel in _BLOCKS else -(-len(rows) // _THREADS)
        threads, rows = _BLOCKS.get(kernel, _THREADS), self.xp.ascontiguousarray(rows)
        self._launch(kernel, (blocks,), threads, np.int32(len(rows)), rows, *arguments)

    def _launch(self, kernel: str, grid: tuple[int, ...], threads: int, *arguments: Array) -> None:
        source = self.source
        self.backend.launch(source, kernel, grid, (threads,), *arguments, defines=defines(source))


class CudaDetection(CudaKernels, Detection):
    most_at_once, bytes_each = 1 << 24, 60

    def _over_pixels(self, kernel: str, table: np.ndarray, *arguments: Array) -> None:
        largest = int((table[:, HEIGHT] * table[:, WIDTH]).max(initial=0))
        grid = len(table), min(-(-largest // (_PIXEL_THREADS * _PIXELS_A_THREAD)), _MAX_BLOCKS)
        self._launch(kernel, grid, _PIXEL_THREADS, *arguments)

    def _blur_octaves(self, greys: list[np.ndarray], levels: Array, table: np.ndarray) -> None:
        upload, taps = self.backend.upload, self.backend.upload(TAPS)
        between, depths = self.xp.empty_like(levels), np.maximum(table[:, OCTAVE], 0)
        for depth in range(depths.max() + 1):
            at = np.flatnonzero(depths == depth)
            rows = upload(own := table[at])
            if depth:
                self._over_pixels("halve", own, rows, upload(table[at - 1]), levels)
            else:
                sizes = np.array([grey.size for grey in greys])
                sources = upload(sizes.cumsum() - sizes), self.backend.upload_joined(greys)
                self._over_pixels("load_pictures", own, rows, *sources, levels)
            for level in range(depth > 0, LEVELS):
                source, target = np.int32(abs(level - 1)), np.int32(level)
                down = np.int32(0), levels, source, between, target
                across = np.int32(1), between, target, levels, target
                for step in (down, across):
                    self._over_pixels("blur", own, rows, taps[level], *step)

    def blobs(self, levels: Array, table: np.ndarray, wanted: object = None) -> tuple[Array, Array]:
        xp, rows = self.xp, self.backend.upload(table)
        responses, marks = xp.empty_like(levels), xp.empty(len(levels), bool)
        self._over_pixels("hessian", table, rows, self.backend.upload(GAINS), levels, responses)
        self._over_pixels("mark_blobs", table, rows, responses, marks)
        places = xp.flatnonzero(marks)
        owners = xp.searchsorted(xp.ascontiguousarray(rows[:, START]), places, "right") - 1
        found = xp.empty((len(places), 4), np.float32)
        self.run("locate_blobs", places, owners, rows, responses, found)
        return owners, found


class CudaVoting(CudaKernels, Voting):
    most_at_once, bytes_each = 1 << 17, 3000

    def resident(self, postings: Postings) -> Postings:
        """Postings that would crowd the device stay on the host, which then counts the votes."""
        if 2 * sum(column.nbytes for column in postings) > self.backend.free_memory():
            return super().resident(postings)
        return Postings(*map(self.backend.upload, postings))

    def vote(self, postings: Postings, *rest: Any, **named: Any) -> Any:
        form = self if is_device_array(postings.tags) else Voting(self.backend)
        return Voting.vote(form, postings, *rest, **named)


class CudaFitting(CudaKernels, Fitting):
    most_at_once, bytes_each = 1 << 21, 100
