"""Euclidean distance between the images' coefficients on the gallery's principal components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpucomp import pca
from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime
from gpucomp.io.items import Collection
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block


@dataclass(frozen=True)
class Eigen(Method):
    layout: Any = None
    basis: Any = None

    needs = pca.NEEDS

    def fitted(self, gallery: Collection, runtime: Runtime) -> Eigen:
        self.require_images(gallery)
        found = pca.read_rows(gallery, runtime)
        basis = pca.fit(found.rows, pca.UpTo(self.level), runtime)
        return replace(self, layout=found.layout, basis=basis)

    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        pixels = np.stack(list(map(self.layout.vector, map(backend.download, items), names)))
        # In float64, so that equal images round to equal coefficients whatever their batch.
        centred = backend.upload(pixels) - backend.upload(self.basis.mean.astype(np.float64))
        return (centred @ backend.upload(self.basis.components).T).astype(np.float32)

    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        a, b = left.signatures(backend), right.signatures(backend)
        squares = (-2 * a) @ b.T
        squares += (a * a).sum(axis=1)[:, None]
        squares += (b * b).sum(axis=1)
        return squares

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        a, b = left.signatures(backend), right.signatures(backend)
        return backend.xp.square(b.reshape(len(a), -1, a.shape[1]) - a[:, None]).sum(axis=2)

    def scores(self, costs: Array) -> Array:
        return super().scores(abs(costs) ** 0.5)

    def costs_at(self, distance: float) -> float:
        return distance**2
