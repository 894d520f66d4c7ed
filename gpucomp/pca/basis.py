"""A fitted basis, and the change of coordinates to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from gpucomp.backends import Array, Backend
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.pca.matrix import Rows
from gpucomp.pca.scatter import shifted


@dataclass(frozen=True)
class Basis:
    """The mean and the principal components of `count` samples, as host arrays.

    Attributes:
        mean: (width,).
        components: (k, width), orthonormal, each with its largest entry positive.
        variances: (k,), falling: the variance along each component, over `count` − 1.
        total_variance: The sum of the variances of all the pixels.
        solver: `covariance`, `gram` or `iterative`.
    """

    mean: np.ndarray
    components: np.ndarray
    variances: np.ndarray
    total_variance: float
    count: int
    solver: str

    def __len__(self) -> int:
        return len(self.components)

    @property
    def shares(self) -> np.ndarray:
        """Each component's share of the total variance; zeros for constant data."""
        return self.variances / (self.total_variance or 1.0)

    def first(self, count: int) -> Basis:
        """The basis of the `count` leading components."""
        return replace(self, components=self.components[:count], variances=self.variances[:count])

    def astype(self, dtype: DTypeLike) -> Basis:
        """The same basis, with components and so coefficients of this precision."""
        return replace(self, components=self.components.astype(dtype, copy=False))

    def restore(self, coefficients: np.ndarray) -> np.ndarray:
        """The (n, width) samples that these (n, k) coefficients stand for."""
        return coefficients @ self.components + self.mean.astype(self.components.dtype)


def components_for(shares: np.ndarray, wanted: float) -> int:
    """The fewest components that hold more than the `wanted` share, or all there are."""
    if not shares.any():
        return 1
    return min(len(shares), int(np.searchsorted(np.cumsum(shares), wanted, side="right")) + 1)


def project_on_backend(basis: Basis, rows: Rows, runtime: Runtime) -> Array:
    """`project`, with the result left on the runtime's backend."""
    if rows.width != len(basis.mean):
        raise InputError(f"the samples have {rows.width} values each, not {len(basis.mean)}")
    backend, dtype = runtime.backend, basis.components.dtype
    shift = basis.mean.astype(dtype)
    work = partial(_project, backend.upload(shift), backend.upload(basis.components))

    def job(runtime: Runtime) -> Array:
        return backend.xp.concatenate(list(rows.map(work, runtime, "projecting")))

    coefficients = runtime.retry_on_out_of_memory(job)
    if not backend.xp.isfinite(coefficients).all():
        raise rows.non_finite_error()
    # Far from zero, what float32 drops from the mean is no longer small beside the spread.
    coefficients -= backend.upload(basis.components @ (basis.mean - shift).astype(dtype))
    return coefficients


def project(basis: Basis, rows: Rows, runtime: Runtime) -> np.ndarray:
    """The (len(rows), k) coefficients of `rows`, in the precision of the components."""
    return runtime.backend.download(project_on_backend(basis, rows, runtime))


def residual_norms(basis: Basis, rows: Rows, runtime: Runtime) -> np.ndarray:
    """How far each row lies from the components' span: its "distance from face space"."""
    upload = runtime.backend.upload
    work = partial(_residual, upload(basis.mean), upload(basis.components))
    parts = runtime.retry_on_out_of_memory(
        lambda now: list(rows.map(work, now, "measuring errors"))
    )
    return runtime.backend.download(runtime.backend.xp.concatenate(parts))


def _residual(mean: Array, components: Array, backend: Backend, tile: Array) -> Array:
    components = backend.upload(components)
    block = shifted(backend, tile, mean, components.dtype)
    block -= (block @ components.T) @ components
    return backend.xp.linalg.norm(block, axis=1).astype(np.float64)


@np.errstate(all="ignore")
def _project(shift: Array, components: Array, backend: Backend, tile: Array) -> Array:
    return shifted(backend, tile, shift, components.dtype) @ backend.upload(components).T
