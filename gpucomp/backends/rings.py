"""What a ring of eight neighbours shows around the pixels of a grid, whichever way it is turned.

It runs on the CPU threads that decode, whichever the backend.
"""

import numpy as np
from numpy import float32, uint8

from gpucomp.backends.context.signature import ARC_LENGTH
from gpucomp.backends.jit import Scalar, helper, inline, kernel

#: The symbols of `measure`: two arc lengths of ten values each, and one bit.
PATTERNS = 10 * 10 * 2
#: A dark spot, a bright spot, an edge, a line, and a junction.
RESPONSES = 5

_ANGLES = np.arange(8) * np.pi / 4
_SINUSOIDS = [wave(turns * _ANGLES) for turns in (1, 2, 3) for wave in (np.cos, np.sin)]
_WAVES = np.array([np.ones(8), *_SINUSOIDS], float32) / 8


@kernel
def measure(
    image: np.ndarray,
    ring: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    roots: np.ndarray,
    patterns: np.ndarray,
    products: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Look at the ring around each pixel of a float32 image that lies on `rows` and `columns`.

    Args:
        ring: (8, 2) the neighbours' offsets, in order round it. The border repeats outwards.
        roots: (`RESPONSES`, pixels) receives the root of each response's size, less its mean.
        patterns: (`PATTERNS`,) zeros, to which each pattern's count is added.
        products: (2, 3) receives, for edges and for lines, the sums of the products cos², sin² and
            cos · sin of their Fourier terms.
        moments: (`RESPONSES`, 2) receives the sums of the roots and of their fourth powers.
    """
    centres, around = np.empty(roots.shape[1], float32), np.empty((8, roots.shape[1]), float32)
    _sample(image, rows, columns, np.zeros(2, np.int64), centres)
    for neighbour in range(8):
        _sample(image, rows, columns, ring[neighbour], around[neighbour])
    _count_patterns(centres, around, patterns)
    _respond(centres, around, roots, products)
    for response in range(RESPONSES):
        _centre(roots[response], moments[response])


@helper
def _sample(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, offset: np.ndarray, out: np.ndarray
) -> None:
    across = np.empty(len(columns), np.uint32)  # Unsigned, which spares a test at each use.
    for x in range(len(columns)):
        across[x] = min(max(columns[x] + offset[1], 0), image.shape[1] - 1)
    for y in range(len(rows)):
        row, line = image[min(max(rows[y] + offset[0], 0), len(image) - 1)], out[y * len(across) :]
        for x in range(len(across)):
            line[x] = row[across[x]]


@helper
def _count_patterns(centres: np.ndarray, around: np.ndarray, counts: np.ndarray) -> None:
    """Completed local binary patterns (Guo, Zhang and Zhang 2010).

    A symbol says which neighbours are brighter, which differ by more than is usual in the picture,
    and whether the centre is brighter than the picture.
    """
    count, usual, total_grey = len(centres), float32(0), 0.0
    for at in range(count):
        total_grey += centres[at]  # In float64, so that no pixel of a blank is above its mean.
    for at in range(count):
        for neighbour in range(8):
            usual += abs(around[neighbour, at] - centres[at])
    usual, grey = usual / float32(8 * count), float32(total_grey / count)
    brighter, further = np.empty(count, uint8), np.empty(count, uint8)
    for at in range(count):
        signs = sizes = uint8(0)
        for neighbour in range(8):
            difference = around[neighbour, at] - centres[at]
            signs = uint8(signs | (difference > 0) << neighbour)
            sizes = uint8(sizes | (abs(difference) > usual) << neighbour)
        brighter[at], further[at] = signs, sizes
    for at in range(count):
        arcs = ARC_LENGTH[brighter[at]] * 10 + ARC_LENGTH[further[at]]
        counts[uint8(arcs * 2 + (centres[at] > grey))] += 1


@helper
def _respond(
    centres: np.ndarray, around: np.ndarray, roots: np.ndarray, products: np.ndarray
) -> None:
    """The sizes of a ring's first four Fourier terms. Turning it changes only their phases."""
    for at in range(len(centres)):
        mean = _term(0, centres, around, at)
        root = np.sqrt(abs(mean))
        roots[0, at], roots[1, at] = root * float32(mean > 0), root * float32(mean < 0)
    for turns in range(1, 4):
        sizes, along, across, both = roots[1 + turns], float32(0), float32(0), float32(0)
        for at in range(len(centres)):
            cosine = _term(2 * turns - 1, centres, around, at)
            sine = _term(2 * turns, centres, around, at)
            sizes[at] = np.sqrt(np.sqrt(cosine * cosine + sine * sine))
            along += cosine * cosine
            across += sine * sine
            both += cosine * sine
        if turns < 3:
            products[turns - 1, 0], products[turns - 1, 1] = along, across
            products[turns - 1, 2] = both


@inline
def _term(wave: int, centres: np.ndarray, around: np.ndarray, at: int) -> Scalar:
    total = float32(0)
    for neighbour in range(8):
        total += _WAVES[wave, neighbour] * (around[neighbour, at] - centres[at])
    return total


@helper
def _centre(values: np.ndarray, moments: np.ndarray) -> None:
    first = fourth = float32(0)
    for at in range(len(values)):
        square = values[at] * values[at]
        first += values[at]
        fourth += square * square
    moments[0], moments[1] = first, fourth
    mean = first / float32(len(values))
    for at in range(len(values)):
        values[at] -= mean
