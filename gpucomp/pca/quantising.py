"""The mean, the basis and the coefficients as integers, with the error spread evenly over them.

With coefficients rounded to a step Δ, a stored number costs the same squared error, Δ²/12,
wherever it is: so a component of singular value σ is rounded to Δ/σ, and the mean of n images
to Δ/√n. k components then add k(n + d)Δ²/12 to the error of leaving out the rest.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime
from gpucomp.pca import solvers
from gpucomp.pca.basis import Basis
from gpucomp.pca.matrix import Rows, on_backend
from gpucomp.pca.scatter import shifted

_ROUNDING_SHARE = 0.02  # Of the error of truncation, for a given size: a loss of under 0.1 dB.
_UNSEEN_ERROR = 0.05**2  # A squared error so far under half a grey level that it rounds away.
_TRUNCATION_SHARE = 0.6  # The best split gives truncation more of the error than this.
_TRIES = 5


class Quantised(NamedTuple):
    """Images as `(step · coefficients) @ table[1:] + table[0]`, where `table = steps · levels`.

    Attributes:
        levels: (1 + k, width) int32: the mean and then the components.
        steps: (1 + k,) float32.
        coefficients: (n, k) int32.
    """

    levels: np.ndarray
    steps: np.ndarray
    coefficients: np.ndarray
    step: float

    def table(self) -> np.ndarray:
        return self.steps[:, None] * self.levels.astype(np.float32)


def decode(backend: Backend, table: Array, step: float, coefficients: Array) -> Array:
    """The whole grey levels, as float32, that a tile of coefficients stands for."""
    pixels = (coefficients.astype(np.float32) * step) @ table[1:]
    pixels += table[0]
    return backend.xp.rint(pixels, out=pixels).clip(0, 255)


def for_size(rows: Rows, size: solvers.Size, runtime: Runtime) -> tuple[Quantised, float]:
    """The images in `size` components, rounded too finely to see, and their mean squared error."""
    basis = solvers.fit(rows, size, runtime)
    basis = basis.first(max(1, int(np.count_nonzero(basis.variances))))
    error = max(_ROUNDING_SHARE * _truncation(basis)[-1], _UNSEEN_ERROR)
    return _quantise(rows, basis, _step(basis, len(basis), error), runtime)


def for_error(rows: Rows, allowed: float, runtime: Runtime) -> tuple[Quantised, float]:
    """The images in about the fewest bits that keep their mean squared error within `allowed`.

    Clipping and rounding the pixels change the error, so it is measured and the aim corrected.
    """
    spread, aim = _total_variance(rows, runtime), allowed
    basis, best, tries = None, None, 0
    while best is None or (tries < _TRIES and 0 < best[1] < 0.98 * allowed):
        if basis is None or _truncation(basis)[-1] > 0.9 * aim:
            left = _TRUNCATION_SHARE * aim
            basis = solvers.fit(rows, _components_for_error(left, spread), runtime)
        count, step = _best_rate(basis, aim)
        trial = _quantise(rows, basis.first(count), step, runtime)
        if trial[1] <= allowed and (best is None or trial[1] > best[1]):
            best = trial
        aim *= float(np.clip(0.99 * allowed / (trial[1] or allowed), 0.25, 2))
        tries += 1
    return best


def _components_for_error(left: float, spread: float) -> solvers.Size:
    """The size of basis that leaves a squared error of `left` out of `spread`."""
    return 1 if left >= spread else 1 - left / spread if left > 1e-9 * spread else None


def _total_variance(rows: Rows, runtime: Runtime) -> float:
    """The mean squared error of the mean image."""
    sums, squares = np.zeros(rows.width), 0.0
    for part in rows.map(_moments, runtime, "measuring the variance"):
        sums += runtime.backend.download(part[0])
        squares += float(part[1])
    return float(squares - sums @ sums / len(rows)) / (len(rows) * rows.width)


def _moments(backend: Backend, tile: Array) -> tuple[Array, Array]:
    tile = on_backend(backend, tile)
    return tile.sum(axis=0, dtype=np.float64), (tile.astype(np.uint16) ** 2).sum(dtype=np.float64)


def _truncation(basis: Basis) -> np.ndarray:
    """The mean squared error that is left after 1, 2, ... components."""
    left = np.maximum(basis.total_variance - np.cumsum(basis.variances), 0)
    if len(basis) == min(basis.count, len(basis.mean)):
        left[-1] = 0
    return left * (basis.count - 1) / (basis.count * len(basis.mean))


def _step(basis: Basis, count: int, error: float) -> float:
    """The Δ at which `count` components and the mean add this mean squared error."""
    images, width = basis.count, len(basis.mean)
    return math.sqrt(12 * error * images * width / (count * (images + width) + width))


def _best_rate(basis: Basis, error: float) -> tuple[int, float]:
    """The number of components and the step that reach `error` in the fewest estimated bits."""
    energies = basis.variances * (basis.count - 1)
    spare = error - _truncation(basis)
    spare[-1] = max(spare[-1], error / 10)
    steps = {k: _step(basis, k, spare[k - 1]) for k in range(1, len(basis) + 1) if spare[k - 1] > 0}

    def bits(count: int) -> float:
        # A Gaussian of variance s², rounded to Δ, takes about ½ log₂(1 + 2πe s²/Δ²) bits.
        ratios = 2 * math.pi * math.e * energies[:count] / steps[count] ** 2
        return sum(n * np.log2(1 + ratios / n).sum() / 2 for n in (basis.count, len(basis.mean)))

    count = min(steps, key=bits)
    return count, steps[count]


def _quantise(rows: Rows, basis: Basis, step: float, runtime: Runtime) -> tuple[Quantised, float]:
    # No row is rounded more coarsely than its typical entry, which would leave nothing of it.
    singular = np.maximum(np.sqrt(basis.variances * (basis.count - 1)), step * rows.width**0.5)
    steps = np.array([min(1, step / basis.count**0.5), *(step / singular)], np.float32)
    levels = np.empty((len(steps), rows.width), np.int32)
    for number, row in enumerate((basis.mean, *basis.components)):
        levels[number] = np.rint(row / steps[number])
    quantised = Quantised(levels, steps, np.empty(0), step)
    table = quantised.table()
    # The rounded components are no longer orthonormal, so the coefficients are least squares.
    unmixing = np.linalg.pinv((table[1:] @ table[1:].T).astype(np.float64), 1e-6, hermitian=True)
    upload, download = runtime.backend.upload, runtime.backend.download
    work = partial(_encode, upload(table), upload((unmixing / step).astype(np.float32)), step)
    parts = runtime.retry_on_out_of_memory(lambda now: list(rows.map(work, now, "quantising")))
    coefficients = np.concatenate([download(part) for part, _ in parts])
    error = sum(float(squares) for _, squares in parts) / (len(rows) * rows.width)
    return quantised._replace(coefficients=coefficients), error


def _encode(
    table: Array, unmixing: Array, step: float, backend: Backend, tile: Array
) -> tuple[Array, Array]:
    table, tile = backend.upload(table), on_backend(backend, tile)
    products = shifted(backend, tile, table[0], np.dtype(np.float32)) @ table[1:].T
    coefficients = backend.xp.rint(products @ backend.upload(unmixing)).astype(np.int32)
    errors = decode(backend, table, step, coefficients)
    errors -= tile
    return coefficients, backend.xp.einsum("ij,ij->i", errors, errors).sum(dtype=np.float64)
