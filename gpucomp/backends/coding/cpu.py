"""Cross-coding costs in Numba. A signature has only 65,536 values, so logarithms are looked up."""

import functools

import numpy as np
from numpy import float32

from gpucomp.backends.coding import EXTRA, GAIN, Coding, Model
from gpucomp.backends.context.signature import FULL_SCALE
from gpucomp.backends.jit import kernel

_SHARE = float32(GAIN / FULL_SCALE**2)


@functools.cache
def _logarithms(smoothing: float) -> np.ndarray:
    shares = np.square(np.arange(FULL_SCALE + 1) / FULL_SCALE)
    return (np.log2((shares + smoothing) * GAIN) / GAIN).astype(float32)


@kernel
def _operand(
    signatures: np.ndarray, weights: np.ndarray, table: np.ndarray, left: bool, out: np.ndarray
) -> None:
    width, sign = len(weights), float32(-1 if left else 1)
    for n in range(len(signatures)):
        row, shares, logs = (
            signatures[n],
            out[n, 0 if left else width :],
            out[n, width if left else 0 :],
        )
        for i in range(width):
            logs[i] = sign * table[row[i]]
        own = float32(0)
        for i in range(width):
            shares[i] = sign * _SHARE * weights[i] * float32(row[i]) * float32(row[i])
            own += shares[i] * logs[i]
        extra = out[n, 2 * width :]  # Products here are float32, so t needs no second column.
        mine, theirs = (0, 2) if left else (2, 0)
        extra[mine], extra[mine + 1], extra[theirs], extra[theirs + 1] = own, 0, 1, 1


@kernel
def _paired(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    logs = np.empty(len(weights), float32)
    for m in range(len(left)):
        a = left[m]
        for i in range(len(weights)):
            logs[i] = table[a[i]]
        for c in range(out.shape[1]):
            b, total = right[m * out.shape[1] + c], float32(0)
            for i in range(len(weights)):
                gap = (float32(a[i]) - float32(b[i])) * (float32(a[i]) + float32(b[i]))
                total += weights[i] * gap * (logs[i] - table[b[i]])
            out[m, c] = total * _SHARE


class CpuCoding(Coding):
    def operand(self, signatures: np.ndarray, model: Model, left: bool) -> np.ndarray:
        table = _logarithms(model.smoothing)
        out = np.empty((len(signatures), 2 * len(model.weights) + EXTRA), float32)
        self.backend.split(
            lambda a, b: _operand(signatures[a:b], model.weights, table, left, out[a:b]),
            len(out),
            64,
        )
        return out

    def paired(self, left: np.ndarray, right: np.ndarray, model: Model) -> np.ndarray:
        out = np.empty((len(left), len(right) // len(left)), float32)
        _paired(left, right, model.weights, _logarithms(model.smoothing), out)
        return out
