"""The context coder: the extra bits that two items cost under each other's model.

That is a symmetric Kullback-Leibler divergence between their histograms, weighted by table.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.coding import Coding, CodingModel
from gpucomp.backends.context import Contexts
from gpucomp.backends.context.signature import BYTES, IMAGES, SMOOTHING, Specification
from gpucomp.backends.products import Products
from gpucomp.execution import Runtime
from gpucomp.execution.rows import Store, in_place, take
from gpucomp.io.items import Collection
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block


@dataclass(frozen=True)
class Context(Method):
    are_images: bool = True

    needs = (Contexts, Coding, Products)

    @property
    def specification(self) -> Specification:
        return IMAGES if self.are_images else BYTES

    def fitted(self, gallery: Collection, runtime: Runtime) -> Context:
        return replace(self, are_images=gallery.are_images)

    def max_pixels(self, items: Collection) -> float:
        return items.reading.max_pixels

    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        contexts = backend.use(Contexts)
        return (
            contexts.image_signatures(items) if self.are_images else contexts.byte_signatures(items)
        )

    def operands(self, backend: Backend, block: Block) -> Array:
        return self._operands(backend, backend.use(Products), block, left=False)

    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        products = backend.use(Products) if approximate else Products(backend)
        if approximate and right.operands is not None:
            columns = take(right.operands, right.rows, backend)
        else:
            columns = self._operands(backend, products, right, left=False)
        return products.multiply(self._operands(backend, products, left, left=True), columns)

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        signatures = left.signatures(backend), right.signatures(backend)
        return backend.use(Coding).paired(*signatures, self._model(backend))

    def listed(
        self, backend: Backend, left: Array, these: np.ndarray, right: Store, those: np.ndarray
    ) -> Array:
        """The costs of `these` left signatures with `those` rows of a store, pair by pair."""
        return backend.use(Coding).listed(
            left, these, *in_place(right, those), self._model(backend)
        )

    def terms(self, block: Block) -> int:
        return 2 * block.width

    def _operands(self, backend: Backend, products: Products, block: Block, left: bool) -> Array:
        model = self._model(backend)
        return products.narrow(backend.use(Coding).operand(block.signatures(backend), model, left))

    def _model(self, backend: Backend) -> CodingModel:
        weights = self.specification.spread(self.specification.weights)
        return CodingModel(backend.upload(weights), SMOOTHING)
