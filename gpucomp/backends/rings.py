"""What a ring of eight neighbours shows around the pixels of a grid, whichever way it is turned.

It runs on the CPU threads that decode, whichever the backend.
"""

import numpy as np

from gpucomp.backends.context.signature import ARC_LENGTH
from gpucomp.backends.jit import helper, kernel

#: The symbols of `measure`: two arc lengths of ten values each, and one bit.
PATTERNS = 10 * 10 * 2
#: A dark spot, a bright spot, an edge, a line, and a junction.
RESPONSES = 5

_ANGLES = np.arange(8) * np.pi / 4
_SINUSOIDS = [wave(turns * _ANGLES) for turns in (1, 2, 3) for wave in (np.cos, np.sin)]
_WAVES = np.array([np.ones(8), *_SINUSOIDS], np.float32) / 8


@kernel
def measure(
    padded: np.ndarray, radius: int, diagonal: int, step: int, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Look at the ring around every `step`th pixel of a float32 image, `padded` by `radius`.

    Args:
        roots: (`RESPONSES`, pixels), which receives the square root of each response's size.

    Returns:
        The counts of the patterns; and for edges and for lines, the sums of the products
        cos², sin² and cos · sin of their Fourier terms.
    """
    centres, differences = _sample(padded, radius, diagonal, step, roots.shape[1])
    return _count_patterns(centres, differences), _respond(differences, roots)


@helper
def _sample(
    padded: np.ndarray, r: int, d: int, step: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The centres, and (8, pixels) how much brighter each neighbour is, clockwise from the west."""
    centres, differences = np.empty(count, np.float32), np.empty((8, count), np.float32)
    at = 0
    for y in range(r, padded.shape[0] - r, step):
        for x in range(r, padded.shape[1] - r, step):
            centres[at] = centre = padded[y, x]
            differences[0, at] = padded[y, x - r] - centre
            differences[1, at] = padded[y - d, x - d] - centre
            differences[2, at] = padded[y - r, x] - centre
            differences[3, at] = padded[y - d, x + d] - centre
            differences[4, at] = padded[y, x + r] - centre
            differences[5, at] = padded[y + d, x + d] - centre
            differences[6, at] = padded[y + r, x] - centre
            differences[7, at] = padded[y + d, x - d] - centre
            at += 1
    return centres, differences


@helper
def _count_patterns(centres: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Completed local binary patterns (Guo, Zhang and Zhang 2010).

    A symbol says which neighbours are brighter, which differ by more than is usual in the picture,
    and whether the centre is brighter than the picture.
    """
    count, total_difference, total_grey = len(centres), 0.0, 0.0
    for at in range(count):
        total_grey += centres[at]
    for neighbour in range(8):
        for at in range(count):
            total_difference += abs(differences[neighbour, at])
    usual, grey = np.float32(total_difference / (8 * count)), np.float32(total_grey / count)
    brighter, further = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
    for neighbour in range(8):
        for at in range(count):
            brighter[at] |= (differences[neighbour, at] > 0) << neighbour
            further[at] |= (abs(differences[neighbour, at]) > usual) << neighbour
    counts = np.zeros(PATTERNS, np.int64)
    for at in range(count):
        arcs = ARC_LENGTH[brighter[at]] * 10 + ARC_LENGTH[further[at]]
        counts[arcs * 2 + (centres[at] > grey)] += 1
    return counts


@helper
def _respond(differences: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The sizes of a ring's first four Fourier terms. Turning it changes only their phases."""
    terms = np.empty((7, differences.shape[1]), np.float32)
    for term in range(7):
        for at in range(terms.shape[1]):
            total = np.float32(0)
            for neighbour in range(8):
                total += _WAVES[term, neighbour] * differences[neighbour, at]
            terms[term, at] = total
    products = np.empty((2, 3))
    for at in range(terms.shape[1]):
        roots[0, at] = np.sqrt(max(terms[0, at], np.float32(0)))
        roots[1, at] = np.sqrt(max(-terms[0, at], np.float32(0)))
    for turns in range(1, 4):
        cosines, sines, sizes = terms[2 * turns - 1], terms[2 * turns], roots[1 + turns]
        along = across = both = np.float32(0)
        for at in range(len(sizes)):
            cosine, sine = cosines[at], sines[at]
            sizes[at] = np.sqrt(np.sqrt(cosine * cosine + sine * sine))
            along += cosine * cosine
            across += sine * sine
            both += cosine * sine
        if turns < 3:
            products[turns - 1, 0], products[turns - 1, 1] = along, across
            products[turns - 1, 2] = both
    return products
