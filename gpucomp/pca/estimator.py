"""`gpucomp.PCA`, the scikit-learn transformer."""

from __future__ import annotations

import math
import os
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpucomp.backends import Array, is_device_array, placed_like
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.execution.estimator import Estimator
from gpucomp.io.images.stacks import StackFile, is_stack
from gpucomp.io.items import Collection, Reading
from gpucomp.pca import incremental, solvers
from gpucomp.pca.basis import Basis, components_for, project, project_on_backend, residual_norms
from gpucomp.pca.layout import Layout
from gpucomp.pca.matrix import Rows
from gpucomp.pca.reading import images_of, read_rows, stack_rows

_SOLVER_NAMES = {
    **dict.fromkeys(("full", "covariance_eigh", "arpack"), "exact"),
    "randomized": "iterative",
}
_FILES = (str, os.PathLike, Image.Image)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal component analysis that can stand in for `sklearn.decomposition.PCA`.

    Samples are a (n, width) array, a stack of images (n, height, width[, channels]), a `.npy` or
    IDX file of either, or image files and folders, which are read as 8 bits. Arrays are never
    changed or converted whole, so a `numpy.memmap` larger than memory is streamed. CuPy in gives
    CuPy out; the fitted attributes are NumPy arrays.

    Args:
        n_components: A count, a share of the variance between 0 and 1, or None for all.
        whiten: Scale the coefficients to unit variance. Those with no variance are left unscaled.
        svd_solver: `auto`, `exact` or `iterative`. scikit-learn's names mean the nearer of them.
        copy, tol, iterated_power, n_oversamples, power_iteration_normalizer: Accepted as in
            scikit-learn, and without effect.
        random_state: Seeds the iterative solver. With None the result is repeatable too.
        device, threads, memory, client: As in `gpucomp.Resources`.

    Attributes:
        components_, mean_, explained_variance_, explained_variance_ratio_, singular_values_,
            noise_variance_, n_components_, n_samples_, n_features_in_: As in scikit-learn.
        image_shape_: The shape of one sample, which `inverse_transform` restores.
        solver_: `covariance`, `gram` or `iterative`.

    >>> from gpucomp.io.samples import faces
    >>> pca = PCA(20).fit(faces())
    >>> coefficients = pca.transform(faces())
    >>> coefficients.shape, pca.inverse_transform(coefficients).shape, pca.solver_
    ((100, 20), (100, 25, 25), 'gram')
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        copy: bool = True,
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.copy = copy
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.device = device
        self.threads = threads
        self.memory = memory
        self.client = client

    def fit(self, X: Any, y: Any = None) -> PCA:
        """Find the components of `X`."""
        with self._runtime(X) as runtime:
            self._fit(self._rows(X, runtime, reset=True), runtime)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit` and `transform`, with `X` read and sent to the device once."""
        with self._runtime(X) as runtime:
            rows = self._rows(X, runtime, reset=True).resident(runtime)
            self._fit(rows, runtime)
            return placed_like(self._transform(rows, runtime), X)

    def partial_fit(self, X: Any, y: Any = None) -> PCA:
        """Add a batch to the samples seen so far. The first needs `n_components` samples or more.

        Up to 1,024 features, a series of batches gives what `fit` would on all of them. Beyond
        that, or after `fit`, the weakest directions are forgotten between batches.
        """
        first = not hasattr(self, "components_")
        with self._runtime(X) as runtime:
            rows = self._rows(X, runtime, reset=first)
            seen = len(rows) + (0 if first else self.n_samples_)
            size = solvers.checked_size(self.n_components, seen, rows.width)
            kept = incremental.carried_components(self.n_components, rows.width)
            if first:
                memory, dtype = solvers.fit(rows, kept, runtime), _float_type(rows.dtype)
            else:
                memory = incremental.update(self._memory, rows, kept, runtime)
                dtype = self.components_.dtype
        count = size if isinstance(size, int) else components_for(memory.shares, size)
        self._publish(memory.first(count), dtype)
        self._memory: Basis = memory
        return self

    def transform(self, X: Any) -> Array:
        """The (n, n_components_) coefficients of `X`."""
        check_is_fitted(self, "components_")
        with self._runtime(X) as runtime:
            return placed_like(self._transform(self._rows(X, runtime, reset=False), runtime), X)

    def inverse_transform(self, X: Any) -> Array:
        """The samples that the coefficients `X` stand for, as floats of the fitted shape.

        One row of coefficients gives one sample.
        """
        check_is_fitted(self, "components_")
        if not is_device_array(X):
            X = check_array(X, dtype=[np.float64, np.float32], ensure_2d=False)
        count = len(self.components_)
        if X.shape[-1:] != (count,):
            raise InputError(f"coefficients have shape (n, {count}), not {X.shape}")
        with self._runtime(X) as runtime:
            upload = runtime.backend.upload
            samples = (upload(X) * upload(self._scales())) @ upload(self.components_)
            samples += upload(self.mean_)
            return placed_like(samples.reshape(*X.shape[:-1], *self.image_shape_), X)

    def get_covariance(self) -> np.ndarray:
        """The (width, width) covariance of the probabilistic PCA model."""
        return self._spectral(self._model_variances(), self.noise_variance_)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        return self._spectral(1 / self._model_variances(), 1 / self._noise())

    def score_samples(self, X: Any) -> np.ndarray:
        """Each sample's log-likelihood under probabilistic PCA (Tipping and Bishop, 1999)."""
        variances, noise = self._model_variances(), self._noise()
        with self._runtime(X) as runtime:
            rows = self._rows(X, runtime, reset=False)
            inside = project(self._basis, rows, runtime).astype(np.float64) ** 2
            outside = residual_norms(self._basis, rows, runtime) ** 2
        free = rows.width - len(variances)
        log_determinant = np.log(variances).sum() + free * np.log(noise)
        distance = inside @ (1 / variances) + (outside / noise if free else 0)
        return -(distance + log_determinant + rows.width * np.log(2 * np.pi)) / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, by which `GridSearchCV` can choose `n_components`."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.three_d_array = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _runtime(self, X: Any) -> AbstractContextManager[Runtime]:
        # Files count as large, since their size is not known until they are read.
        values = getattr(X, "size", None) if hasattr(X, "shape") else None
        work = (values or math.inf) * solvers.SECONDS_A_VALUE
        return Runtime.open(self._resources(), solvers.NEEDS, work)

    def _rows(self, X: Any, runtime: Runtime, reset: bool) -> Rows:
        layout = None if reset else self._layout
        if isinstance(X, str | os.PathLike) and is_stack(X):
            stack = StackFile(X)
            rows, shape = stack_rows(stack), stack.shape[1:]
            described = rows.store
        elif _is_collection(X):
            # Strict, as a skipped file would put the rows out of step with their labels.
            collection = images_of(X, Reading(strict=True))
            rows, _, layout = read_rows(collection, runtime, layout)
            shape, described = layout.shape, rows.store
        else:
            array = X
            if not is_device_array(X):
                array = check_array(X, ensure_all_finite=False, allow_nd=True, estimator=self)
            rows, shape = Rows.of(array), tuple(array.shape[1:])
            described = X if hasattr(X, "columns") else rows.store
        validate_data(self, described, reset=reset, skip_check_array=True)
        if reset:
            self.image_shape_: tuple[int, ...] = shape
            self._layout: Layout | None = layout
        elif min(len(shape), len(self.image_shape_)) > 1 and shape[:2] != self.image_shape_[:2]:
            raise InputError(f"the images have shape {shape}, and PCA had {self.image_shape_}")
        return rows

    def _fit(self, rows: Rows, runtime: Runtime) -> None:
        solver = _SOLVER_NAMES.get(self.svd_solver, self.svd_solver)
        seed = self.random_state or 0
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        basis = solvers.fit(rows, self.n_components, runtime, solver, int(seed))
        self._publish(basis, _float_type(rows.dtype))
        self._memory = self._basis

    def _publish(self, basis: Basis, dtype: np.dtype) -> None:
        self._basis = basis = basis.astype(dtype)
        self.components_, self.mean_ = basis.components, basis.mean.astype(dtype)
        self.explained_variance_ = basis.variances.astype(dtype)
        self.explained_variance_ratio_ = basis.shares.astype(dtype)
        self.singular_values_ = np.sqrt(basis.variances * (basis.count - 1)).astype(dtype)
        self.n_components_, self.solver_ = len(basis), basis.solver
        self.n_samples_ = self.n_samples_seen_ = basis.count
        left = max(0.0, basis.total_variance - float(basis.variances.sum()))
        others = min(basis.count, len(basis.mean)) - len(basis)
        self.noise_variance_ = left / others if others else 0.0

    def _transform(self, rows: Rows, runtime: Runtime) -> Array:
        # Code written for scikit-learn flips, cuts or replaces these two, and expects it to tell.
        basis = replace(self._basis, components=self.components_)
        if not np.array_equal(self.mean_, basis.mean.astype(self.mean_.dtype)):
            basis = replace(basis, mean=self.mean_)
        if rows.dtype == np.float64:
            basis = basis.astype(np.float64)
        coefficients = project_on_backend(basis, rows, runtime)
        if self.whiten:
            coefficients /= runtime.backend.upload(self._scales())
        return coefficients

    def _scales(self) -> np.ndarray:
        deviations = np.sqrt(self.explained_variance_[: len(self.components_)])
        return np.where(bool(self.whiten) & (deviations > 0), deviations, 1)

    def _noise(self) -> float:
        """The variance outside the components, floored so that likelihoods stay finite."""
        return max(self.noise_variance_, 1e-14 * (self._basis.total_variance or 1.0))

    def _model_variances(self) -> np.ndarray:
        check_is_fitted(self, "components_")
        return np.maximum(self._basis.variances, self._noise())

    def _spectral(self, inside: np.ndarray, outside: float) -> np.ndarray:
        """The matrix with these eigenvalues along the components, and one for all else."""
        count, width = self.components_.shape
        outside = outside if count < width else 0.0
        along = (self.components_.T * (inside - outside)) @ self.components_
        return along + outside * np.eye(width)


def _float_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if dtype == np.float32 else np.float64)


def _is_collection(X: Any) -> bool:
    """Files, Pillow images, or arrays of several shapes, of which the odd one must be named."""
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "OU":
        X = list(X)
    if not isinstance(X, list | tuple) or not X:
        return isinstance(X, (*_FILES, Collection))
    if isinstance(X[0], np.ndarray) and X[0].ndim > 1:
        return len({np.shape(image) for image in X}) > 1
    return isinstance(X[0], _FILES)
