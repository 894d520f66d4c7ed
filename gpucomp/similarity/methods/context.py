"""The context coder: the extra bits that two items cost under each other's model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.coding import Coding, Model
from gpucomp.backends.context import Contexts
from gpucomp.backends.context.tables import BYTE_TABLES, IMAGE_TABLES, Table
from gpucomp.backends.products import Products
from gpucomp.execution import Runtime
from gpucomp.io.items import Collection
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.signed import Part, Signed

#: Added to every frequency. Unlike a pseudo-count, it treats items of all sizes alike.
SMOOTHING = 2.0**-14

# The weights are fixed, so that a pair's distance does not depend on the collection it is in.
_WEIGHTS = {
    "pattern": 4,
    "half pattern": 1,
    "errors": 3,
    "shading": 2,
    "slopes by grey": 1,
    "slopes by row": 4,
    "grey by row": 1,
    "chroma": 2.5,
    "shapes": 3,
    "edges by place": 1.5,
    "1-grams": 1,
    "2-grams": 5,
    "3-grams": 10,
    "4-grams": 4,
}


@dataclass(frozen=True)
class Context(Method):
    are_images: bool = True

    needs = (Contexts, Coding, Products)

    @property
    def tables(self) -> tuple[Table, ...]:
        return IMAGE_TABLES if self.are_images else BYTE_TABLES

    @property
    def weights(self) -> np.ndarray:
        """Each table's share of the distance, which is therefore in bits a sample."""
        weights = np.array([_WEIGHTS[table.name] for table in self.tables])
        return weights / weights.sum()

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each table as a float32 value for each column of a signature."""
        return np.repeat(values, [table.size for table in self.tables]).astype(np.float32)

    def fitted(self, gallery: Collection, runtime: Runtime) -> Context:
        return replace(self, are_images=gallery.are_images)

    def max_pixels(self, items: Collection) -> float:
        return items.reading.max_pixels

    def sign(self, backend: Backend, items: Sequence[Array], names: Sequence[str]) -> Array:
        contexts = backend.use(Contexts)
        return contexts.sign_images(items) if self.are_images else contexts.sign_bytes(items)

    def tile(self, backend: Backend, left: Part, right: Part, rough: bool = False) -> Array:
        coding, model = backend.use(Coding), self._model(backend)
        products = backend.use(Products) if rough else Products(backend)
        rows = products.narrow(coding.operand(left.signatures(backend), model, left=True))
        columns = products.narrow(coding.operand(right.signatures(backend), model, left=False))
        return products.multiply(rows, columns)

    def paired(self, backend: Backend, left: Part, right: Part) -> Array:
        signatures = left.signatures(backend), right.signatures(backend)
        return backend.use(Coding).paired(*signatures, self._model(backend))

    def terms(self, signed: Signed) -> int:
        return 2 * super().terms(signed)

    def _model(self, backend: Backend) -> Model:
        return Model(backend.upload(self.spread(self.weights)), SMOOTHING)
