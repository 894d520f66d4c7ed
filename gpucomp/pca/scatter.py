"""The two symmetric matrices whose eigenvectors give the components, summed tile by tile.

With the centred images as the columns of A, `Covariance` is AAᵀ (pixels × pixels) and `Gram` is
AᵀA (images × images). They have the same eigenvalues, and if v is an eigenvector of AᵀA then Av
is one of AAᵀ. Either can be formed whole, or only multiplied by a few vectors.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.linalg import MIDDLE, LinearAlgebra
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.pca.matrix import LEAST_DEPTH, Rows, on_backend

_SHIFT_SAMPLES = 64
_CHUNK_BYTES = 16 << 20
# A tile of a whole matrix must be deep enough to outweigh adding its result to the total.
_BYTE_DEPTH, _FLOAT_DEPTH = 16384, 4096


def near_mean(backend: Backend, block: Array, dtype: np.dtype) -> Array:
    """The column means of a few rows, kept in their range so that constants cancel exactly."""
    few = block[:: -(-len(block) // _SHIFT_SAMPLES)]
    mean = few.mean(axis=0, dtype=np.float64)
    return backend.xp.clip(mean, few.min(axis=0), few.max(axis=0)).astype(dtype)


def shifted(backend: Backend, tile: Array, shift: Array | None, dtype: np.dtype) -> Array:
    """A float copy of `tile` less `shift`, or less nearly its own column means."""
    tile = on_backend(backend, tile)
    shift = near_mean(backend, tile, dtype) if shift is None else backend.upload(shift)
    block = tile.astype(dtype)  # Twice as fast as a subtraction that converts.
    block -= shift
    return block


class Scatter(ABC):
    """Σ BᵀB over the tiles B of the data, each with `side` columns, and centred afterwards.

    Tiles are shifted to near their mean before they are multiplied, which keeps the precision of
    data far from zero. What is left of the mean comes off the total, in float64.
    """

    #: The axis of the data that is cut into tiles and summed over.
    axis: int
    name: str

    def __init__(self, rows: Rows, runtime: Runtime, dtype: np.dtype) -> None:
        self.rows, self.runtime, self.dtype = rows, runtime, dtype
        self.backend, self.xp = runtime.backend, runtime.backend.xp
        self.side, self.length = rows.store.shape[1 - self.axis], rows.store.shape[self.axis]
        self.shift: Array = None
        #: Set by the first pass: the sum of the tiles' rows, and the centred matrix's trace.
        self.sums: Array = None
        self.trace = 0.0

    def whole(self) -> Array:
        """The (side, side) matrix in float64."""
        if self.rows.dtype == np.uint8:
            self.shift = self.xp.full(self.rows.width, MIDDLE, self.dtype)
            work, depth = partial(_byte_scatter, self.axis), _BYTE_DEPTH
        else:
            work, depth = partial(_scatter, self.axis, self.shift, self.dtype), _FLOAT_DEPTH
        self.sums, matrix = self._total(work, depth, 12 * self.side**2)
        self._centre_whole(matrix)
        self.trace = max(0.0, float(matrix.trace()))
        return matrix

    def times(self, vectors: Array) -> Array:
        """The matrix times each row of `vectors`, in one pass over the data."""
        first = self.sums is None
        work = partial(_times, self.axis, self.shift, self._centre_input(vectors), first)
        product, *moments = self._total(work, LEAST_DEPTH, 2 * vectors.nbytes)
        if first:
            self.sums, squares = moments
            self.trace = max(0.0, float(squares[0] - self.sums @ self.sums / len(self.rows)))
        return self._centre_product(vectors, product).astype(self.dtype, copy=False)

    def sketch(self, step: int) -> Scatter:
        """The same matrix, summed here over only every `step`th of its terms."""
        few = self.backend.upload(self.rows.every(step, self.axis))
        return type(self)(Rows(few), replace(self.runtime, cluster=None), self.dtype)

    def _total(self, work: Callable, depth: int, result_bytes: int) -> list[Array]:
        label = f"summing the {self.name} matrix"
        parts = self.rows.map(
            work, self.runtime, label, axis=self.axis, depth=depth, result_bytes=result_bytes
        )
        totals = [part.astype(np.float64, copy=False) for part in next(parts)]
        with np.errstate(all="ignore"):
            for more in parts:
                for number in range(len(totals)):
                    totals[number] += more[number]
                del more  # It may be large, and the next is on its way.
            if not all(np.isfinite(float(total.sum())) for total in totals):
                raise self.rows.non_finite_error()
        return totals

    def _centre_input(self, vectors: Array) -> Array:
        return vectors

    @abstractmethod
    def _centre_whole(self, matrix: Array) -> None: ...

    @abstractmethod
    def _centre_product(self, vectors: Array, product: Array) -> Array: ...

    @abstractmethod
    def components(self, values: Array, vectors: Array) -> tuple[Array, Array]:
        """The mean image, and the eigenimages that these eigenpairs stand for."""


class Covariance(Scatter):
    axis, name = 0, "covariance"

    def __init__(self, rows: Rows, runtime: Runtime, dtype: np.dtype) -> None:
        super().__init__(rows, runtime, dtype)
        few = self.backend.upload(rows.every(-(-len(rows) // _SHIFT_SAMPLES)))
        with np.errstate(all="ignore"):
            self.shift = near_mean(self.backend, few, dtype)

    def _centre_whole(self, matrix: Array) -> None:
        # The whole part of the mean goes first: with bytes that step is exact, and the rest small.
        outer, whole = self.xp.outer, self.xp.rint(self.sums / self.length)
        rest = self.sums - self.length * whole
        matrix -= outer(whole, self.sums)
        matrix -= outer(rest, whole)
        matrix -= outer(rest, rest / self.length)

    def _centre_product(self, vectors: Array, product: Array) -> Array:
        product -= self.xp.outer(vectors @ self.sums / self.length, self.sums)
        return product

    def components(self, values: Array, vectors: Array) -> tuple[Array, Array]:
        return self.shift + self.sums / self.length, vectors.astype(self.dtype, copy=False)


class Gram(Scatter):
    """Centring is JGJ with J = I − 11ᵀ/n, which undoes any shift of the pixels."""

    axis, name = 1, "Gram"

    def _centre_whole(self, matrix: Array) -> None:
        for part in (self.xp.rint, self.xp.asarray):  # As in `Covariance`, whole numbers first.
            matrix -= part(matrix.mean(axis=0))
            matrix -= part(matrix.mean(axis=1, keepdims=True))

    def _centre_input(self, vectors: Array) -> Array:
        return vectors - vectors.mean(axis=1, keepdims=True)

    def _centre_product(self, vectors: Array, product: Array) -> Array:
        return self._centre_input(product)

    def components(self, values: Array, vectors: Array) -> tuple[Array, Array]:
        xp, width = self.xp, self.length
        work = partial(_combine, self._centre_input(vectors).astype(self.dtype))
        mean, images = xp.empty(width), xp.empty((len(vectors), width), self.dtype)
        start = 0
        for centre, part in self.rows.map(work, self.runtime, "forming eigenimages", axis=1):
            span = slice(start, start := start + len(centre))
            mean[span], images[:, span] = centre, part
        # Av is mere rounding error where the eigenvalue is, and any other direction will do.
        rng = np.random.default_rng(0)
        for number in np.flatnonzero(self.backend.download(values) == 0).tolist():
            images[number] = self.backend.upload(rng.standard_normal(width))
        _orthonormalise(self.backend, images)
        return mean, images


def _orthonormalise(backend: Backend, images: Array) -> None:
    """Gram–Schmidt on the rows, in place, through the Cholesky factor of their products."""
    xp, (count, width) = backend.xp, images.shape
    chunks = spans(width, fitting(_CHUNK_BYTES, 8 * count, width))
    products = xp.zeros((count, count))
    for chunk in chunks:
        part = images[:, chunk].astype(np.float64)
        products += part @ part.T
    products = backend.download(products)  # It is small, and on a GPU a failure would be silent.
    norms = np.sqrt(products.diagonal())
    mixing = np.linalg.inv(np.linalg.cholesky(products / np.outer(norms, norms))) / norms
    mixing = backend.upload(mixing.astype(images.dtype))
    for chunk in chunks:
        images[:, chunk] = mixing @ images[:, chunk]


def _byte_scatter(axis: int, backend: Backend, tile: Array) -> tuple[Array, Array]:
    tile = on_backend(backend, tile)
    return backend.use(LinearAlgebra).byte_scatter(tile.T if axis else tile)


@np.errstate(all="ignore")
def _scatter(
    axis: int, shift: Array | None, dtype: np.dtype, backend: Backend, tile: Array
) -> tuple[Array, Array]:
    block = shifted(backend, tile, shift, dtype)
    block = block.T if axis else block
    return backend.xp.ones(len(block), dtype) @ block, block.T @ block


@np.errstate(all="ignore")
def _times(
    axis: int, shift: Array | None, vectors: Array, moments: bool, backend: Backend, tile: Array
) -> tuple[Array, ...]:
    xp, vectors = backend.xp, backend.upload(vectors)
    block = shifted(backend, tile, shift, vectors.dtype)
    product = (block @ (vectors @ block).T).T if axis else (block @ vectors.T).T @ block
    if not moments:
        return (product,)
    squares = xp.einsum("ij,ij->i", block, block).sum(dtype=np.float64).reshape(1)
    sums = (xp.ones(len(block), block.dtype) @ block).astype(np.float64)
    if axis:  # The tile holds whole columns, so its share of the trace can be centred at once.
        return product, xp.zeros(1), squares - sums @ sums / len(block)
    return product, sums, squares


def _combine(vectors: Array, backend: Backend, tile: Array) -> tuple[Array, Array]:
    """A tile's column means, and the combinations of its rows, whose weights add up to zero."""
    tile = on_backend(backend, tile)
    shift = near_mean(backend, tile, vectors.dtype)
    block = shifted(backend, tile, shift, vectors.dtype)
    rest = (backend.xp.ones(len(block), block.dtype) @ block).astype(np.float64) / len(block)
    return shift + rest, backend.upload(vectors) @ block
