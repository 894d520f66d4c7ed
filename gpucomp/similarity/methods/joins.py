"""Joining two items so that a compressor sees each part of one near the same part of the other."""

from itertools import zip_longest

import numpy as np

#: How far back deflate can refer. The other compressors see further, and are given the same joins.
WINDOW = 32768 - 262
_PIECE = 8192


def is_plain(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the join of two byte strings is just `a` and then `b`."""
    return a.ndim == 1 and (a.size <= WINDOW or b.size <= _PIECE)


def join(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The bytes of `a` and `b`, each exactly once, with `a` on the left.

    Images go side by side, row by row, and the taller one's last rows follow alone. Where a row
    of `a`, or a file, is too long for the window, the two alternate in pieces.

    >>> join(np.array([[1, 2], [3, 4]], np.uint8), np.array([[9]], np.uint8)).tolist()
    [1, 2, 9, 3, 4]
    """
    left, right = (item.reshape(len(item), -1) if item.ndim > 1 else item[None] for item in (a, b))
    shared = min(len(left), len(right))
    if left.shape[1] <= WINDOW or is_plain(a, b):
        columns = [left[:shared], right[:shared]]
    else:
        pieces = (
            np.split(side[:shared], range(_PIECE, side.shape[1], _PIECE), 1)
            for side in (left, right)
        )
        columns = [piece for pair in zip_longest(*pieces) for piece in pair if piece is not None]
    joined = np.concatenate(columns, axis=1).ravel()
    if len(left) == len(right):
        return joined
    return np.concatenate([joined, left[shared:].ravel(), right[shared:].ravel()])
