"""Heidemann and Ritter's method: equation 1, and the normalised compression distance."""

from __future__ import annotations

import bz2
import lzma
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime
from gpucomp.io.images import to_grey
from gpucomp.similarity.methods import deflate, joins
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.block import Block

Compress = Callable[[Any], bytes]

_TILE_SECONDS = 0.2
_PAIR_OVERHEAD = 1000  # Starting a compressor costs about as much as this many bytes.
_WORTH_PRIMING = 1024


def _zstd(level: int) -> Compress:
    import zstandard

    return zstandard.ZstdCompressor(level=level).compress


class Codec(NamedTuple):
    """`start` makes a function for one thread. `speed`, in bytes a second, only sizes the tiles."""

    start: Callable[[int], Compress]
    levels: range
    default: int
    speed: float


CODECS = {
    "gzip": Codec(deflate.compressor, range(1, 10), 6, 30e6),
    "bzip2": Codec(lambda level: partial(bz2.compress, compresslevel=level), range(1, 10), 9, 12e6),
    "zstd": Codec(_zstd, range(1, 23), 3, 60e6),
    "xz": Codec(lambda level: partial(lzma.compress, preset=level), range(10), 6, 2e6),
}


@dataclass(frozen=True)
class Compressor(Method):
    """A signature is S in bits, the length in bytes, and for a colour image S in grey, or else 0.

    A colour image and a grey one share no bytes, so such a pair is compared in grey.

    Compressors run on the CPU whatever the device. They release the GIL, so threads suffice.
    """

    dtype = np.float64
    symmetric = False
    rereads = True
    rounds = False
    on_host = True

    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        compress = CODECS[self.name].start(self.level)

        def bits(item: np.ndarray) -> int:
            return 8 * len(compress(item.ravel().data))

        held = map(backend.upload, items)
        rows = [
            (bits(item), item.size, bits(to_grey(item)) if item.ndim == 3 else 0) for item in held
        ]
        return np.array(rows, np.int64)

    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        others = right.items()
        joint = self._joint_sizes(backend, left.items(), [others] * len(left))
        return self._costs(left.signatures(backend)[:, None], right.signatures(backend), joint)

    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        others, each = right.items(), len(right) // len(left)
        groups = [others[start : start + each] for start in range(0, len(others), each)]
        joint = self._joint_sizes(backend, left.items(), groups)
        theirs = right.signatures(backend).reshape(*joint.shape, -1)
        return self._costs(left.signatures(backend)[:, None], theirs, joint)

    def _joint_sizes(
        self, backend: Backend, items: list[np.ndarray], others: list[list[np.ndarray]]
    ) -> np.ndarray:
        """S(ab) for each item a and each of its others b."""
        sizes = np.empty((len(items), len(others[0])), np.int64)

        def measure(start: int, stop: int) -> None:
            compress = CODECS[self.name].start(self.level)
            for row in range(start, stop):
                sizes[row] = self._lengths(compress, items[row], others[row])

        backend.split(measure, len(items))
        return 8 * sizes

    def _lengths(self, compress: Compress, a: np.ndarray, others: list[np.ndarray]) -> list[int]:
        if a.ndim > 1:
            pairs = ((a, b) if a.ndim == b.ndim else (to_grey(a), to_grey(b)) for b in others)
            return [len(compress(joins.join(*pair).data)) for pair in pairs]
        # Of the standard compressors only zlib can copy its state, and so read `a` just once.
        primed, head = None, 0
        if self.name == "gzip" and a.size >= _WORTH_PRIMING and deflate.is_standard_classic():
            primed = zlib.compressobj(self.level)
            head = len(primed.compress(a.data))
        lengths = []
        for b in others:
            if primed is not None and joins.is_plain(a, b):
                rest = primed.copy()
                lengths.append(head + len(rest.compress(b.data)) + len(rest.flush()))
            else:
                lengths.append(len(compress(joins.join(a, b).data)))
        return lengths

    @staticmethod
    def sizes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """S of the items with the signatures `one`, as they are joined to `other`."""
        return np.where((one[..., 2] > 0) & (other[..., 2] == 0), one[..., 2], one[..., 0])

    def _costs(self, left: np.ndarray, right: np.ndarray, joint: np.ndarray) -> np.ndarray:
        a, b = self.sizes(left, right), self.sizes(right, left)
        if self.measure == "similarity":
            return (joint - a - b).astype(np.float64)
        return (joint - np.minimum(a, b)) / np.maximum(a, b)

    def batch_bytes(self, backend: Backend) -> float:
        return CODECS[self.name].speed * _TILE_SECONDS

    def side(self, left: Block, right: Block, runtime: Runtime) -> int:
        return math.isqrt(self.pairs_at_once(left, right, runtime))

    def pairs_at_once(self, left: Block, right: Block, runtime: Runtime) -> int:
        pair = sum(block.store[:][:, 1].mean() for block in (left, right)) + _PAIR_OVERHEAD
        return max(1, int(self.batch_bytes(runtime.backend) / pair))
