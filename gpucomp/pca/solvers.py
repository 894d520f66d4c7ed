"""Fitting a basis, with the solver that suits the data's shape and the memory budget."""

from __future__ import annotations

import logging
from numbers import Integral, Real
from typing import NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Array
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.ranking import Ranking
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.execution.rows import FileRows
from gpucomp.pca import krylov
from gpucomp.pca.basis import Basis, components_for
from gpucomp.pca.matrix import Rows
from gpucomp.pca.scatter import Covariance, Gram, Scatter

log = logging.getLogger(__name__)

#: The primitives that a `Runtime` for PCA must be opened with.
NEEDS = (LinearAlgebra, Ranking)
#: Roughly what a fit takes on one core for each value of the data.
SECONDS_A_VALUE = 3e-8
SOLVERS = ("auto", "exact", "iterative")
_SMALL_SIDE = 500  # Up to here the exact answer is always cheap.
FLOAT64_WORK = 3e8  # Multiply-adds under which float64 costs nothing that one would notice.
_FIRST_GUESS = 64
_FAINT = 1e-5  # A variance under this share of the first has two or three digits in float32.


class UpTo(NamedTuple):
    """This many components, or as many as the data has if that is fewer."""

    most: int


DEFAULT_SIZE = UpTo(50)
#: A count, a share of the variance between 0 and 1, `UpTo(count)`, or None for all.
Size: TypeAlias = int | float | UpTo | None


def fit(rows: Rows, size: Size, runtime: Runtime, solver: str = "auto", seed: int = 0) -> Basis:
    """The principal components of `rows`.

    Args:
        solver: `exact` forms the covariance matrix or the Gram matrix, whichever is smaller.
            `iterative` only multiplies by it. `auto` takes the quicker that fits in memory.
        seed: For the iterative solver's start.

    >>> from gpucomp import Resources
    >>> line = Rows.of(np.outer(np.arange(10), [3, 4]))
    >>> with Runtime.open(Resources()) as runtime:
    ...     fit(line, 1, runtime).components.round(3)
    array([[0.6, 0.8]])
    """
    if solver not in SOLVERS:
        raise InputError(f"unknown solver {solver!r}: use auto, exact or iterative")
    wanted = checked_size(size, len(rows), rows.width)
    return runtime.retry_on_out_of_memory(
        lambda now: _fit(rows.resident(now), wanted, now, solver, seed)
    )


def checked_size(size: Size, count: int, width: int) -> int | float:
    """`size` as a count (int) or a share (float), if `count` samples of `width` can have it."""
    if count < 2:
        raise InputError(
            "PCA needs two or more images to find what varies, and got 1 sample: "
            "give a folder, or a stack of the shape (images, height, width)"
        )
    most = min(count, width)
    if size is None or isinstance(size, UpTo):
        return most if size is None else min(most, size.most)
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) > 0:
        if int(size) > most:
            raise InputError(
                f"too many components: {count} images of {width} values have at most {most}; "
                f"ask for fewer than n_components={size}"
            )
        return int(size)
    if isinstance(size, Real) and 0 < float(size) < 1:
        return float(size)
    raise InputError(
        f"n_components is a count from 1, or a share of the variance between 0 and 1, not {size!r}"
    )


def _fit(rows: Rows, size: int | float, runtime: Runtime, solver: str, seed: int) -> Basis:
    """For a share, the iterative solver tries ever more components until they hold it."""
    most = min(len(rows), rows.width)
    count = size if isinstance(size, int) else min(most, _FIRST_GUESS)
    single = np.can_cast(rows.dtype, np.float32) and most * len(rows) * rows.width > FLOAT64_WORK
    while True:
        dtype = np.dtype(np.float32 if single else np.float64)
        scatter, exact = _plan(rows, count, dtype, runtime, solver)
        if exact:
            eigen = runtime.backend.use(LinearAlgebra).leading_eigen
            values, vectors = eigen(scatter.whole(), size if isinstance(size, int) else most)
        else:
            values, vectors = krylov.leading(scatter, count, seed)
        if isinstance(size, float):
            shares = runtime.backend.download(values) / (scatter.trace or 1.0)
            if scatter.trace and shares.sum() <= size and len(values) < most:
                # No later component holds more than the last, so at least this many are missing.
                missing = (size - shares.sum()) / max(shares[-1], 1e-12)
                count = min(most, max(2 * count, count + int(2 * missing)))
                continue
            count = components_for(shares, size)
        # Features in unlike units can differ by more than float32 resolves. Bytes cannot.
        weakest = values[min(count, len(rows) - 1) - 1]
        if single and rows.dtype != np.uint8 and float(weakest) < _FAINT * float(values[0]):
            single = False
            del scatter, vectors
            continue
        return _basis(scatter, values[:count], vectors[:count], exact)


def _plan(
    rows: Rows, count: int, dtype: np.dtype, runtime: Runtime, solver: str
) -> tuple[Scatter, bool]:
    """The matrix to work on, and whether to form it whole."""
    side, length = sorted((len(rows), rows.width))
    block = krylov.block_size(count, side)
    exact_bytes, bytes_a_side = 32 * side**2, 12 * block * dtype.itemsize
    if solver == "auto":
        # In multiply-adds at the speed of a large product, as measured for each solver's steps.
        exact_cost = length * side**2 / (3 if rows.dtype == np.uint8 else 2) + 6 * side**3
        iterative_cost = 6 * length * side * (block + 40) + 200 * side * block**2
        very_tall = side <= 1000 and len(rows) >= 10 * side  # scikit-learn is exact here too.
        quicker = side <= _SMALL_SIDE or very_tall or exact_cost < 1.5 * iterative_cost
        exact = quicker and exact_bytes <= max(runtime.memory, bytes_a_side * side)
    else:
        exact = solver == "exact"
    if (needed := exact_bytes if exact else bytes_a_side * side) > runtime.memory:
        log.warning("%d components need %.0f MB, which is over the budget", count, needed / 1e6)
    wide = len(rows) < rows.width
    if wide and not exact and isinstance(rows.store, FileRows):
        wide = bytes_a_side * rows.width > runtime.memory // 2  # A file is best read in order.
    return (Gram if wide else Covariance)(rows, runtime, dtype), exact


def _basis(scatter: Scatter, values: Array, vectors: Array, exact: bool) -> Basis:
    backend, count = scatter.backend, len(scatter.rows)
    double = scatter.dtype == np.float64 or (exact and scatter.rows.dtype == np.uint8)
    noise = (1e-14 if double else 2e-7) * max(0.0, float(values[0]))
    values = backend.xp.where(values > noise, values, 0.0)
    mean, components = map(backend.download, scatter.components(values, vectors))
    for component in components:  # scikit-learn's signs.
        component *= np.sign(component[np.abs(component).argmax()])
    solver = scatter.name.lower() if exact else "iterative"
    variances = backend.download(values) / (count - 1)
    return Basis(mean, components, variances, scatter.trace / (count - 1), count, solver)
