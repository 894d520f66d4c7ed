"""Cross-coding costs in Numba."""

import functools

import numpy as np
from numpy import float32

from gpucomp.backends.coding import EXTRA, GAIN, Coding, CodingModel
from gpucomp.backends.context.signature import FULL_SCALE
from gpucomp.backends.jit import kernel, read_only

_SHARE = float32(GAIN / FULL_SCALE**2)
_SERIES = tuple(float32(2 / np.log(2) / odd) for odd in (1, 3, 5, 7))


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
        row = signatures[n]
        shares, logs = out[n, 0 if left else width :], out[n, width if left else 0 :]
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
def _listed(
    left: np.ndarray,
    these: np.ndarray,
    right: np.ndarray,
    those: np.ndarray,
    weights: np.ndarray,
    smoothing: float32,
    out: np.ndarray,
) -> None:
    """Each symbol's two frequencies give one logarithm, of their ratio. A series vectorises."""
    for pair in range(len(out)):
        a, b, total = left[these[pair]], right[those[pair]], float32(0)
        for i in range(len(weights)):
            more, less = float32(max(a[i], b[i])), float32(min(a[i], b[i]))
            high, low = float32(more * more + smoothing), float32(less * less + smoothing)
            bits = low.view(np.int32)
            octaves = np.int32(np.int32(high.view(np.int32) - bits + (1 << 22)) >> 23)
            low = np.int32(bits + np.int32(octaves << 23)).view(float32)
            t = (high - low) / (high + low)
            series = _SERIES[0] + t * t * (_SERIES[1] + t * t * (_SERIES[2] + t * t * _SERIES[3]))
            total += weights[i] * (more - less) * (more + less) * (float32(octaves) + t * series)
        out[pair] = total / float32(FULL_SCALE**2)


class CpuCoding(Coding):
    def operand(self, signatures: np.ndarray, model: CodingModel, left: bool) -> np.ndarray:
        table = _logarithms(model.smoothing)
        out = np.empty((len(signatures), 2 * len(model.weights) + EXTRA), float32)
        self.backend.split(
            lambda a, b: _operand(signatures[a:b], model.weights, table, left, out[a:b]),
            len(out),
            64,
        )
        return out

    def paired(self, left: np.ndarray, right: np.ndarray, model: CodingModel) -> np.ndarray:
        those = np.arange(len(right))
        these = those // (len(right) // len(left))
        return self.listed(left, these, right, those, model).reshape(len(left), -1)

    def listed(
        self,
        left: np.ndarray,
        these: np.ndarray,
        right: np.ndarray,
        those: np.ndarray,
        model: CodingModel,
    ) -> np.ndarray:
        out, smoothing = np.empty(len(these), float32), float32(model.smoothing * FULL_SCALE**2)
        _listed(read_only(left), these, read_only(right), those, model.weights, smoothing, out)
        return out
