"""Resampling and photometry on the device. A launch works on all the pictures of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.cuda import CudaBackend, CudaPrimitives
from gpucomp.backends.local.detection import WorkingCopies
from gpucomp.backends.pixels.photometry import CELL, COARSE, FINE, CellMoments, Photometry
from gpucomp.backends.pixels.resampling import HALVINGS, WHOLE_SIDE, GreyPicture, Resampling

_THREADS, _PIXELS_A_THREAD, _MAX_BLOCKS = 256, 8, 1024
_MOMENTS = 10


class Planes(NamedTuple):
    """Pictures end to end on the device, and on the host each one's start, height and width."""

    values: Array
    table: np.ndarray

    @classmethod
    def empty(cls, backend: CudaBackend, shapes: Any, dtype: type) -> Planes:
        table = _table(shapes)
        return cls(backend.xp.empty(int(table[:, 1:].prod(axis=1).sum()), dtype), table)

    @classmethod
    def of(cls, backend: CudaBackend, pictures: Sequence[np.ndarray]) -> Planes:
        return cls(backend.upload_joined(pictures), _table([picture.shape for picture in pictures]))

    @property
    def shapes(self) -> np.ndarray:
        return self.table[:, 1:]

    def only(self, chosen: Sequence[int]) -> Planes:
        return Planes(self.values, self.table[list(chosen)])

    def each(self) -> list[Array]:
        return [self.values[at : at + h * w].reshape(h, w) for at, h, w in self.table.tolist()]


def _table(shapes: Any) -> np.ndarray:
    shapes = np.array(shapes, np.int64).reshape(-1, 2)
    sizes = shapes.prod(axis=1)
    return np.column_stack([sizes.cumsum() - sizes, shapes])


class _PixelKernels(CudaPrimitives):
    def _run(self, kernel: str, source: Planes, shapes: Any, dtype: type, *rest: Array) -> Planes:
        """New planes of these shapes, each from its picture in `source`."""
        backend, out = self.backend, Planes.empty(self.backend, shapes, dtype)
        largest = int(out.shapes.prod(axis=1).max(initial=0))
        grid = len(out.table), min(-(-largest // (_THREADS * _PIXELS_A_THREAD)), _MAX_BLOCKS)
        tables = backend.upload(np.hstack([source.table, out.table]))
        backend.launch(
            "pixels", kernel, grid, (_THREADS,), tables, source.values, out.values, *rest
        )
        return out

    def _blurred(self, planes: Planes, sigma: float, radius: int, step: int = 1) -> Planes:
        """Every `step`th row and column of a Gaussian blur of float32 planes."""
        taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        blur = self.backend.upload((taps / taps.sum()).astype(np.float32)), np.int32(radius)
        for axis in (0, 1):
            shapes = planes.shapes.copy()
            shapes[:, axis] = -(-shapes[:, axis] // step)
            along = np.int32(axis), np.int32(step)
            planes = self._run("blur_axis", planes, shapes, np.float32, *blur, *along)
        return planes


class CudaResampling(_PixelKernels, Resampling):
    def working_copies(self, pictures: Sequence[GreyPicture]) -> list[WorkingCopies]:
        greys = Planes.of(self.backend, [picture.pixels for picture in pictures])
        shapes = np.array([picture.size[::-1] for picture in pictures])
        coarse = self._run("resize_bytes", greys, shapes, np.uint8, np.int32(False))
        having = [at for at, picture in enumerate(pictures) if picture.has_fine]
        doubled = self._run(
            "resize_bytes", greys.only(having), 2 * shapes[having], np.uint8, np.int32(True)
        )
        fine = dict(zip(having, doubled.each(), strict=True))

        small = coarse._replace(values=coarse.values.astype(np.float32))
        small = self._blurred(small, *HALVINGS[0], step=2)
        small = self._blurred(
            small._replace(values=self.xp.rint(small.values)), *HALVINGS[1], step=2
        )
        small = self._run("resize_floats", small, np.full_like(shapes, WHOLE_SIDE), np.float32)
        wholes = self.xp.ascontiguousarray(
            small.values.reshape(-1, WHOLE_SIDE, WHOLE_SIDE).swapaxes(1, 2)
        )
        return [
            WorkingCopies(plane, fine.get(at), wholes[at], picture.coarse_count, picture.full_count)
            for at, (plane, picture) in enumerate(zip(coarse.each(), pictures, strict=True))
        ]


class CudaPhotometry(_PixelKernels, Photometry):
    def loaded(self, windows: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> Any:
        ours = Planes.of(self.backend, windows)
        detail = self._detail(ours._replace(values=ours.values.astype(np.float32)))
        return detail, Planes.of(self.backend, others)

    def _detail(self, planes: Planes) -> Planes:
        fine, coarse = (self._blurred(planes, *blur) for blur in (FINE, COARSE))
        return fine._replace(values=fine.values - coarse.values)

    def compare(
        self, pairs: Any, chosen: Sequence[int], transforms: np.ndarray
    ) -> list[CellMoments]:
        ours, others = (planes.only(chosen) for planes in pairs)
        upload, cells = self.backend.upload, ours.shapes.prod(axis=1) // CELL**2
        maps = upload(transforms.astype(np.float32))
        theirs = self._detail(self._run("warp", others, ours.shapes, np.float32, maps))
        shapes = np.column_stack([np.full_like(cells, _MOMENTS), cells])
        window = upload(ours.table[:, 0]), ours.values, np.int32(CELL)
        found = self._run("cell_moments", theirs, shapes, np.float32, *window)
        on_host = found._replace(values=self.backend.download(found.values))
        return [CellMoments(rows[0], rows[1], rows[2], rows[3:].copy) for rows in on_host.each()]
