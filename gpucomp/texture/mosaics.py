"""Scenes with known classes, pieced together from photographs, for the demo and benchmarks."""

from collections.abc import Sequence

import numpy as np


def mosaic(
    photographs: Sequence[np.ndarray], side: int, pieces: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A square image of irregular pieces, and for each pixel its photograph's number, from 1.

    The photographs are all grey or all colour, and are mirrored where a piece needs more.

    >>> image, truth = mosaic([np.zeros((9, 9), np.uint8), np.ones((9, 9), np.uint8)], 32, 4)
    >>> bool((image + 1 == truth).all())
    True
    """
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[:side, :side]
    y, x = y + side / 40 * np.sin(x * 25 / side), x + side / 40 * np.sin(y * 19 / side)
    least, nearest = np.full((side, side), np.inf), np.zeros((side, side), np.intp)
    for piece, (row, column) in enumerate(rng.uniform(0, side, (pieces, 2))):
        distance = (y - row) ** 2 + (x - column) ** 2
        nearest[distance < least], least = piece, np.minimum(least, distance)
    truth = (nearest % len(photographs) + 1).astype(np.uint8)
    image = np.empty((side, side, *photographs[0].shape[2:]), np.uint8)
    for number, photograph in enumerate(photographs, 1):
        padding = [(0, max(0, side - extent)) for extent in photograph.shape[:2]]
        whole = np.pad(photograph, [*padding, (0, 0)][: photograph.ndim], mode="symmetric")
        image[truth == number] = whole[:side, :side][truth == number]
    return image, truth
