"""Undoing PNG's row filters. Its Paeth predictor has no branches, which is where the time goes."""

import numpy as np

from gpucomp.backends.jit import Scalar, kernel


@kernel
def unfilter(filtered: np.ndarray, channels: int, rows: np.ndarray) -> bool:
    """Fill the zeroed uint8 `rows` from the inflated stream. False if it names no known filter."""
    width = rows.shape[1]
    for y in range(len(rows)):
        kind, errors = filtered[y * (width + 1)], filtered[y * (width + 1) + 1 :]
        # The row above the first is zeros, as the first still is wherever it is read.
        row, above = rows[y], rows[max(y - 1, 0)]
        if kind > 4:
            return False
        if kind in (0, 2):
            for x in range(width):
                row[x] = errors[x] + (above[x] if kind else 0)
            continue
        for channel in range(channels):
            west: Scalar = 0
            corner: Scalar = 0
            for column in range(width // channels):
                at = np.uint64(column * channels + channel)
                north = np.int64(above[at])
                if kind == 4:
                    low, high, pivot = min(west, north), max(west, north), 3 * corner - west - north
                    west = high if pivot <= low else (low if high <= pivot else corner)
                elif kind == 3:
                    west = (west + north) >> 1
                west, corner = (west + errors[at]) & 255, north
                row[at] = west
    return True
