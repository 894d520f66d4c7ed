"""Cross-coding costs on the device."""

import numpy as np

from gpucomp.backends.base import Array
from gpucomp.backends.coding import EXTRA, Coding, CodingModel
from gpucomp.backends.cuda import CudaPrimitives

_WARPS = 4


class CudaCoding(CudaPrimitives, Coding):
    def operand(self, signatures: Array, model: CodingModel, left: bool) -> Array:
        out = self.xp.empty((len(signatures), 2 * len(model.weights) + EXTRA), np.float32)
        self._launch("operand", len(out), model, signatures, np.int32(left), out)
        return out

    def paired(self, left: Array, right: Array, model: CodingModel) -> Array:
        out = self.xp.empty((len(left), len(right) // len(left)), np.float32)
        self._launch("paired", len(right), model, left, right, np.int32(out.shape[1]), out)
        return out

    def _launch(self, kernel: str, rows: int, model: CodingModel, *rest: Array) -> None:
        shared = np.int32(rows), np.int32(len(model.weights)), np.float32(model.smoothing)
        grid, block = (-(-rows // _WARPS),), (32 * _WARPS,)
        self.backend.launch("coding", kernel, grid, block, *shared, model.weights, *rest)
