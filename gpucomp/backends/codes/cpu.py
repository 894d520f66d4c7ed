"""Hamming distances by counting bits, which a CPU does several times as fast as the product."""

import numpy as np

from gpucomp.backends.codes import SHIFT, Codes
from gpucomp.backends.jit import kernel
from gpucomp.backends.simd import popcount

_FAR = np.int32(0x7FFFFFFF)


@kernel
def _nearest(halves: np.ndarray, words: np.ndarray, out: np.ndarray) -> None:
    keys = np.empty(len(words), np.int32)
    for row in range(len(halves)):
        half = halves[row]
        for word in range(len(words)):
            keys[word] = (popcount(half ^ words[word]) << SHIFT) | word
        floor = np.int32(0)
        for place in range(out.shape[1]):
            # Keys below the floor wrap round to the top, so no lane needs a test.
            least = np.uint32(_FAR)
            for word in range(len(words)):
                least = min(least, np.uint32(keys[word] - floor))
            out[row, place] = least + floor
            floor = np.int32(out[row, place] + 1)


@kernel
def _match(codes: np.ndarray, query: np.ndarray, out: np.ndarray) -> None:
    """Both are by half and then by code."""
    firsts, seconds, plain, mirrored = codes[0], codes[1], out[0], out[1]
    for index in range(query.shape[1]):
        first, second = query[0, index], query[1, index]
        for row in range(len(firsts)):
            invariant, flipped = popcount(firsts[row] ^ first), popcount(seconds[row] ^ second)
            plain[row] = min(plain[row], np.int32(((invariant + flipped) << SHIFT) | index))
            mirrored[row] = min(
                mirrored[row], np.int32(((invariant + 64 - flipped) << SHIFT) | index)
            )


class CpuCodes(Codes):
    def nearest(self, halves: np.ndarray, words: np.ndarray, k: int) -> np.ndarray:
        keys = np.empty((len(halves), k), np.int32)
        halves, words = np.array(halves), np.array(words)
        self.backend.split(lambda a, b: _nearest(halves[a:b], words, keys[a:b]), len(keys), 4096)
        return keys

    def match(self, codes: np.ndarray, query: np.ndarray) -> np.ndarray:
        keys = np.full((2, len(codes)), _FAR)
        _match(codes.T.copy(), query.T.copy(), keys)
        return keys
