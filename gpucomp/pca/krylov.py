"""The leading eigenpairs of a scatter matrix that is too large to form.

This is block Lanczos with thick restarts. Each pass over the data multiplies the residuals of
the best vectors so far, and the best are then chosen again from the old and the new together.
"""

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.pca.scatter import Scatter

#: Stop once the variance still to be gained is estimated to be under this share of that kept.
TOLERANCE = 7e-5
# Only a spectrum as flat as noise's gets this far, and power iteration is then well behind.
_MOST_PASSES = 12
# The start comes from a few passes over a sample, whose odd step does not fall in with the rows.
_SKETCH_STEP, _SKETCH_PASSES = 9, 3
_SCOUTS = 4
# Variance beyond this many times the last component's does not excuse errors in the weak ones.
_DOMINANCE = 50


def block_size(count: int, side: int) -> int:
    """Spare vectors widen the gap to the unwanted eigenvalues, which sets the rate."""
    return min(side, (count + max(16, count // 4) + 15) // 16 * 16)


def leading(scatter: Scatter, count: int, seed: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, falling, and their vectors as rows."""
    size = block_size(count, scatter.side)
    noise = np.random.default_rng(seed).standard_normal((size, scatter.side), np.float32)
    start = scatter.backend.upload(noise).astype(scatter.dtype)
    held = scatter.side * scatter.length * scatter.rows.dtype.itemsize
    step = max(_SKETCH_STEP, 4 * held // scatter.runtime.memory) | 1
    if size < scatter.side and scatter.length // step >= 4 * size:
        values, vectors, products = _iterate(scatter.sketch(step), start, count, _SKETCH_PASSES)
        # The products are a power step ahead, but vanish beyond the sketch's rank.
        rough = products + (1e-6 * float(values[0]) or 1.0) * vectors
        # A few vectors stay random, to find any direction that the sketch had no trace of.
        start[:-_SCOUTS] = rough[: size - _SCOUTS]
    values, vectors, _ = _iterate(scatter, start, count, _MOST_PASSES)
    return values[:count], vectors[:count]


def _iterate(scatter: Scatter, start: Array, count: int, passes: int) -> tuple[Array, ...]:
    """The best values and vectors after at most `passes`, and the matrix times those vectors."""
    backend, xp, size = scatter.backend, scatter.xp, len(start)
    eigen = backend.use(LinearAlgebra).leading_eigen
    vectors = products = start[:0]
    fresh = _new_directions(backend, start, vectors)
    for done in range(1, passes + 1):
        products = xp.concatenate([products, scatter.times(fresh)])
        vectors = xp.concatenate([vectors, fresh])
        small = (vectors @ products.T).astype(np.float64)
        values, mixing = eigen((small + small.T) / 2, 2 * size)
        mixing = mixing.astype(scatter.dtype)
        vectors, products = mixing @ vectors, mixing @ products
        residuals = products[:size] - values[:size, None].astype(scatter.dtype) * vectors[:size]
        errors = backend.download(xp.linalg.norm(residuals, axis=1))
        if done == passes or (done > 1 and _converged(backend.download(values), errors, count)):
            break
        fresh = _new_directions(backend, residuals, vectors)
        if not len(fresh):
            break
    return values, vectors, products


def _converged(values: np.ndarray, errors: np.ndarray, count: int) -> bool:
    """An eigenvalue falls short by about |residual|² / gap, and never by more than |residual|."""
    rounding = 4 * count * float(np.finfo(errors.dtype).eps) * values[0]
    errors = errors.astype(np.float64)
    gaps = np.maximum(values[:count] - values[len(errors) - 1], errors[:count])
    shortfall = errors[:count] ** 2 / np.maximum(gaps, np.finfo(float).tiny)
    kept = min(values[:count].sum(), _DOMINANCE * count * values[count - 1])
    return bool(shortfall.sum() <= max(TOLERANCE * kept, rounding))


def _new_directions(backend: Backend, rows: Array, known: Array) -> Array:
    """An orthonormal basis of the part of `rows` that lies outside the orthonormal `known`."""
    xp, eigen = backend.xp, backend.use(LinearAlgebra).leading_eigen
    limits = np.finfo(rows.dtype)
    rows = rows / xp.maximum(xp.linalg.norm(rows, axis=1, keepdims=True), float(limits.tiny))
    for _ in range(2):  # The second round removes the rounding error of the first.
        rows -= (rows @ known.T) @ known
        values, mixing = eigen((rows @ rows.T).astype(np.float64), len(rows))
        rank = int((values > 100 * float(limits.eps)).sum())
        rows = (mixing[:rank] / xp.sqrt(values[:rank, None])).astype(rows.dtype) @ rows
        if not rank:
            break
    return rows
