"""The paper's two baselines: normalised correlation and histogram distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.products import Products
from gpucomp.errors import InputError
from gpucomp.execution import Runtime, spans
from gpucomp.io.images import describe
from gpucomp.io.items import Collection
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block

_SLAB = 1 << 16  # Pixels of each image that are converted at once.


@dataclass(frozen=True)
class NormalisedCorrelation(Method):
    """Equation 2: the dot product of the images scaled to length 1. The distance is 1 less that."""

    shape: tuple[int, ...] = ()
    example: str = ""

    needs = (Products,)

    def fitted(self, gallery: Collection, runtime: Runtime) -> NormalisedCorrelation:
        self.require_images(gallery)
        position, pixels = gallery.first()
        example = f"{gallery.names[position]} is {describe(pixels)}"
        return replace(self, shape=pixels.shape, example=example)

    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        for item, name in zip(items, names, strict=True):
            if item.shape != self.shape:
                same_size = item.shape[:2] == self.shape[:2]
                size = f"{self.shape[1]}x{self.shape[0]}"
                way_out = "`grey=True`" if same_size else f"`resize='{size}'`"
                raise InputError(
                    f"{name} is {describe(item)} and {self.example}: correlation needs images "
                    f"of one size and kind; give {way_out}"
                )
        rows = backend.upload(items if hasattr(items, "shape") else np.stack(items))
        rows = rows.reshape(len(rows), -1)
        # A black image has no direction. It is taken as the darkest of the flat images.
        return backend.xp.where(rows.any(axis=1, keepdims=True), rows, np.uint8(1))

    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        # Tensor cores truncate their sums, which over so many positive terms is far from exact.
        products = backend.use(Products) if approximate else Products(backend)
        a, b = left.signatures(backend), right.signatures(backend)
        costs = backend.xp.zeros((len(a), len(b)), np.float32)
        for slab in spans(a.shape[1], _SLAB):
            costs += products.multiply(products.narrow(a[:, slab]), products.narrow(b[:, slab]))
        costs /= -_lengths(backend, a)[:, None]
        costs /= _lengths(backend, b)
        costs += 1
        return costs

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        a, b = left.signatures(backend), right.signatures(backend)
        lengths = _lengths(backend, a)[:, None, None], _lengths(backend, b).reshape(len(a), -1, 1)
        a, b = a[:, None], b.reshape(len(a), -1, a.shape[1])
        gaps = (
            a[..., slab] / lengths[0] - b[..., slab] / lengths[1]
            for slab in spans(a.shape[2], _SLAB)
        )
        return sum((gap * gap).sum(axis=2) for gap in gaps) / 2

    def scores(self, costs: Array) -> Array:
        return costs if self.measure == "distance" else 1 - costs


def _lengths(backend: Backend, rows: Array) -> Array:
    slabs = (rows[:, slab].astype(np.uint16) for slab in spans(rows.shape[1], _SLAB))
    squares = sum((slab * slab).sum(axis=1, dtype=np.float64) for slab in slabs)
    return backend.xp.sqrt(squares).astype(np.float32)


@dataclass(frozen=True)
class Histogram(Method):
    """Equation 3: the summed squared differences of the pixel counts in `level` equal bins.

    For colour it is the mean over the three channels, so a grey image stored as RGB is the same.
    """

    dtype = np.float64
    on_host = True

    def fitted(self, gallery: Collection, runtime: Runtime) -> Histogram:
        self.require_images(gallery)
        return self

    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        bins = np.minimum(np.arange(256) * self.level // 255, self.level - 1)
        counts = np.empty((len(items), 3, self.level))
        for row, item in zip(counts, items, strict=True):
            channels = np.moveaxis(np.atleast_3d(backend.upload(item)), 2, 0)
            greys = (np.bincount(channel.ravel(), minlength=256) for channel in channels)
            row[:] = [np.bincount(bins, found, self.level) for found in greys]
        return counts.reshape(len(items), -1)

    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        a, b = left.signatures(backend), right.signatures(backend)
        # Whole numbers in float64: exact for images of up to 40 megapixels.
        return ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T) / 3

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        a, b = left.signatures(backend), right.signatures(backend)
        return np.square(b.reshape(len(a), -1, a.shape[1]) - a[:, None]).sum(axis=2) / 3
